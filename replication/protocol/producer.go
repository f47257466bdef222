package protocol

import (
	"errors"

	"github.com/ebb/ebb/internal/logstate"
	"github.com/ebb/ebb/internal/record"
)

// checkProducer is the log's check, except that on a recreated topic a producer
// may carry on the sequence that it had on the deleted one. It needs the lock.
func (r *Replica) checkProducer(b record.Batch) (logstate.Duplicate, error) {
	first, err := r.log.CheckProducer(b)
	if !errors.Is(err, logstate.ErrOutOfOrder) || r.log.Bounds().End > 0 {
		return first, err
	}
	if t := r.set.State().TopicByID(r.part.ID.Topic); t != nil && t.Heritage.Recreated {
		return first, nil
	}
	return first, err
}

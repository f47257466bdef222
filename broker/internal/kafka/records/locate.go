package records

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/ebb/ebb/broker/internal/kafka/lookup"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/replication"
)

// maxConcurrentHolds is how many partitions of one request wait for their leadership at once.
const maxConcurrentHolds = 256

// located is one partition of a request that reads. Either reader or err is set.
type located struct {
	id    ids.Partition // set if the partition exists
	epoch ids.Epoch     // that the client knows
	shift lookup.EpochShift
	// held says that the error may pass in a moment.
	held   bool
	reader *replication.Reader
	err    error
}

// locate does not wait for the partition. awaitLeaders does, for all of the request together.
func (f *finder) locate(ctx context.Context, ref lookup.Topic, index, epoch int32) located {
	t, p, err := f.partition(ctx, ref, index)
	if err != nil {
		return located{err: err}
	}
	at := located{id: p.ID, shift: lookup.ShiftOf(t)}
	var former bool
	at.epoch, former = at.shift.Own(epoch)
	if former {
		at.err = replication.ErrFencedEpoch
		return at
	}
	at.reader, at.err = f.replicas.Reader(f.expired, f.arrived, at.id, at.epoch)
	at.held = at.err != nil
	return at
}

// awaitLeaders waits for the held ones of n partitions side by side, and only briefly if others could be answered.
func (f *finder) awaitLeaders(ctx context.Context, n int, part func(int) *located) {
	var held []*located
	patience := maxHold
	for i := range n {
		if at := part(i); at.held {
			held = append(held, at)
		} else if at.err == nil {
			patience = maxHoldOfOthers
		}
	}
	if len(held) == 0 {
		return
	}
	deadline := time.Now().Add(patience)
	var all errgroup.Group
	all.SetLimit(maxConcurrentHolds)
	for _, at := range held {
		all.Go(func() error {
			f.awaitLeader(ctx, at, deadline)
			return nil
		})
	}
	_ = all.Wait() // each has put its error in its part
}

func (f *finder) awaitLeader(ctx context.Context, at *located, deadline time.Time) {
	ctx, cancel := context.WithTimeout(ctx, f.stalls.patience(at.id, time.Until(deadline)))
	defer cancel()
	at.reader, at.err = f.replicas.Reader(ctx, f.arrived, at.id, at.epoch)
	if at.err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		f.stalls.note(at.id)
	}
}

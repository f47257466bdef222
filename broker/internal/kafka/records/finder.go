package records

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/kafka/access"
	"github.com/ebb/ebb/broker/internal/kafka/lookup"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/replication"
)

// finder finds the partitions of one request. A client may know more than
// this node does, so before it first calls something unknown or forbidden it catches up.
type finder struct {
	*Partitions
	caller   access.Caller
	op       kmsg.ACLOperation
	state    *metadata.State
	caughtUp bool
	arrived  time.Time
	// allowed is the latest topic that passed, since its partitions come together.
	allowed *metadata.Topic
}

// finder returns one for a request that has just arrived, and needs op on its topics.
func (ps *Partitions) finder(caller access.Caller, op kmsg.ACLOperation) finder {
	return finder{Partitions: ps, caller: caller, op: op, state: ps.metadata.State(), arrived: time.Now()}
}

func (f *finder) partition(ctx context.Context, ref lookup.Topic, index int32) (*metadata.Topic, *metadata.Partition, error) {
	t, p, err := f.inState(ref, index)
	if err == nil || f.caughtUp {
		return t, p, err
	}
	f.state = f.metadata.Fresh(ctx)
	f.caughtUp = true
	return f.inState(ref, index)
}

func (f *finder) inState(ref lookup.Topic, index int32) (*metadata.Topic, *metadata.Partition, error) {
	t, p, err := ref.PartitionIn(f.state, index)
	if err == nil && t.Restoring != "" {
		t, p, err = nil, nil, replication.ErrRestoring
	}
	passedBefore := err == nil && t == f.allowed
	if f.caller.Open() || passedBefore {
		return t, p, err
	}
	var denied error
	f.allowed, denied = f.caller.TopicFor(f.op, f.state, ref)
	if denied != nil {
		return nil, nil, denied
	}
	return t, p, err
}

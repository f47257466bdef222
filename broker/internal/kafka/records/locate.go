package kafka

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/replication"
)

// located is one partition of a request that reads. Either reader or err is set.
type located struct {
	id    ids.Partition // set if the partition exists
	epoch ids.Epoch     // that the client knows
	shift epochShift
	// held says that the error may pass in a moment.
	held   bool
	reader *replication.Reader
	err    error
}

// locate does not wait for the partition. awaitLeaders does, for all of the request together.
func (l *lookup) locate(ctx context.Context, ref topicRef, index, epoch int32) located {
	t, p, err := l.partition(ctx, ref, index)
	if err != nil {
		return located{err: err}
	}
	at := located{id: p.ID, shift: shiftOf(t)}
	var former bool
	at.epoch, former = at.shift.own(epoch)
	if former {
		at.err = replication.ErrFencedEpoch
		return at
	}
	at.reader, at.err = l.s.cfg.Replicas.Reader(l.s.expired, l.arrived, at.id, at.epoch)
	at.held = at.err != nil
	return at
}

// awaitLeaders waits for the held ones of n partitions side by side, and only briefly if others could be answered.
func (l *lookup) awaitLeaders(ctx context.Context, n int, part func(int) *located) {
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
			ctx, cancel := context.WithTimeout(ctx, l.s.stalls.patience(at.id, time.Until(deadline)))
			defer cancel()
			at.reader, at.err = l.s.cfg.Replicas.Reader(ctx, l.arrived, at.id, at.epoch)
			if at.err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
				l.s.stalls.note(at.id)
			}
			return nil
		})
	}
	_ = all.Wait() // each has put its error in its part
}

const (
	// stallFor outlasts a client's longest pause between two tries.
	stallFor = 2 * time.Second
	// glance is all that a stalled partition is waited for. It leaves time to look at the metadata.
	glance = 5 * time.Millisecond
)

// stalls remembers the partitions that a request has just waited for in vain,
// so that the client's retries do not each hold up its other partitions again.
type stalls struct {
	mu    sync.Mutex
	noted map[ids.Partition]time.Time
	swept time.Time
}

func (s *stalls) note(id ids.Partition) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	if s.noted == nil {
		s.noted = map[ids.Partition]time.Time{}
	}
	if now.Sub(s.swept) > stallFor {
		maps.DeleteFunc(s.noted, func(_ ids.Partition, at time.Time) bool { return now.Sub(at) > stallFor })
		s.swept = now
	}
	// A glance that fails is no news, so now and then a request waits in full again.
	if _, stalled := s.noted[id]; !stalled {
		s.noted[id] = now
	}
}

// patience returns how long to wait for a partition.
func (s *stalls) patience(id ids.Partition, usual time.Duration) time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Since(s.noted[id]) < stallFor {
		return min(glance, usual)
	}
	delete(s.noted, id)
	return usual
}

package httpapi

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/peer"
	"github.com/ebb/ebb/replication"
	"github.com/ebb/ebb/replication/tier"
)

const askExpiries peer.Method[[]retention, []expiry] = "expiries"

// retention is limits to try on a partition. A negative limit is none.
type retention struct {
	Partition ids.Partition `json:"partition"`
	MaxAge    time.Duration `json:"max_age"`
	MaxBytes  int64         `json:"max_bytes"`
}

// expiry is what those limits would delete.
type expiry struct {
	Partition ids.Partition `json:"partition"`
	Bytes     int64         `json:"bytes,omitempty"`
	Records   int64         `json:"records,omitempty"`
}

// localExpiries answers for the partitions that this node leads. It leaves out those that it cannot answer for in time.
func (s *server) localExpiries(ctx context.Context, asked []retention) ([]expiry, error) {
	ctx, cancel := context.WithTimeout(ctx, gatherFor*3/4)
	defer cancel()
	state := s.Metadata.State()
	var store *tier.Store
	open := sync.OnceValues(func() (_ *tier.Store, err error) {
		store, err = tier.Open(state.Settings.Store, state.ID)
		return store, err
	})
	arrived := time.Now()
	var answer []expiry
	for _, limits := range asked {
		e, err := s.localExpiry(ctx, arrived, limits, open)
		if err == nil {
			answer = append(answer, e)
		}
	}
	if store != nil {
		store.Close()
	}
	return answer, nil
}

// localExpiry asks the log and the shared store what retention itself asks them.
func (s *server) localExpiry(ctx context.Context, arrived time.Time, r retention, open func() (*tier.Store, error)) (expiry, error) {
	reader, err := s.Replicas.Reader(ctx, arrived, r.Partition, ids.NoEpoch)
	if err != nil {
		return expiry{}, err
	}
	offsets, err := reader.KnownOffsets()
	replica, log := s.Replicas.Replica(r.Partition)
	if err != nil || replica == nil {
		return expiry{}, errors.Join(err, replication.ErrNotLeader)
	}
	p := replica.Status().Partition
	start := log.Expired(arrived, r.MaxAge, r.MaxBytes)
	notUploaded := log.BytesFrom(p.Uploaded())
	if len(p.Objects()) > 0 {
		store, err := open()
		if err != nil {
			return expiry{}, err
		}
		inStore, err := store.Expired(ctx, p, tier.Retention{Reached: arrived, MaxAge: r.MaxAge, MaxBytes: r.MaxBytes}, notUploaded)
		if err != nil {
			return expiry{}, err
		}
		// The disk has a say only once all uploads have expired.
		if inStore < p.Uploaded() || inStore > start {
			start = inStore
		}
	}
	onDisk := max(notUploaded-log.BytesFrom(start), 0)
	return expiry{
		Partition: r.Partition,
		Bytes:     bytesBetween(p.Objects(), offsets.Start, start) + onDisk,
		Records:   max(int64(start-offsets.Start), 0),
	}, nil
}

// bytesBetween takes the records of an object to be of one size.
func bytesBetween(objects []metadata.Object, from, next ids.Offset) int64 {
	var sum float64
	for _, o := range objects {
		if overlap := min(next, o.Next) - max(from, o.From); overlap > 0 {
			sum += float64(o.Bytes) * float64(overlap) / float64(o.Next-o.From)
		}
	}
	return int64(sum)
}

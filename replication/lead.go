package replication

import (
	"context"
	"errors"
	"time"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/replication/protocol"
	"github.com/ebb/ebb/storage"
)

const (
	// syncFor bounds the look at the controller that a request gets before it is
	// turned away: the client may have had its metadata from a node that is ahead.
	syncFor = 200 * time.Millisecond
	// syncGap is how long one look holds, so that a request for many partitions takes few.
	syncGap = 5 * time.Millisecond
	// handedFor is how long after a handover requests are turned away without that look. A leadership does not come back
	// so soon, unless its successor fails, or says beforehand that it hands over in turn.
	handedFor = 2 * time.Second
	// recheck is how often a held request asks whether it is still held.
	recheck = 50 * time.Millisecond
)

// leadership is a replica during one tenure as leader.
type leadership struct {
	replica *protocol.Replica
	tenure  *protocol.Tenure
	log     *storage.Log
}

// Reader returns the reader of a partition that this node leads, for a request that names an epoch or NoEpoch.
//
// A request that comes a moment before the leadership does is held, and so is one for a leadership that has yet
// to be confirmed. All partitions of a request give the same time of arrival, and so share one confirmation.
func (m *Manager) Reader(ctx context.Context, arrived time.Time, id ids.Partition, epoch ids.Epoch) (*Reader, error) {
	led, err := m.confirmedLead(ctx, arrived, id, epoch)
	if err != nil {
		return nil, err
	}
	return m.leadersReader(led), nil
}

// Writer returns the writer of a partition that this node leads. It waits as Reader does.
func (m *Manager) Writer(ctx context.Context, arrived time.Time, id ids.Partition) (*Writer, error) {
	led, err := m.confirmedLead(ctx, arrived, id, ids.NoEpoch)
	if err != nil {
		return nil, err
	}
	return &Writer{manager: m, leadership: led}, nil
}

// InTouch reports whether the quorum vouches for this node's metadata, for a request that arrived at a moment. If it does, a
// ReadSet has heard of every leadership that was lost. If not, only Reader can tell which still stand.
func (m *Manager) InTouch(ctx context.Context, arrived time.Time) bool {
	return m.lease.awaitQuorum(ctx, arrived, protocol.LeaseFor)
}

// HandedOver returns when this node's last tenure of a partition ended, if that was lately and by a handover.
func (m *Manager) HandedOver(id ids.Partition) (time.Time, bool) { return m.set.HandedOver(id) }

// AllHanded lists those partitions, for the node's next process.
func (m *Manager) AllHanded() []protocol.Handed { return m.set.AllHanded() }

func (m *Manager) leadersReader(led leadership) *Reader {
	return &Reader{replica: led.replica, log: led.log, horizon: led.tenure, shared: m.shared, crowd: &m.crowd}
}

func (m *Manager) confirmedLead(ctx context.Context, arrived time.Time, id ids.Partition, epoch ids.Epoch) (leadership, error) {
	led, err := m.awaitLead(ctx, id, epoch)
	if err != nil {
		return leadership{}, err
	}
	return led, m.lease.confirm(ctx, led.tenure, arrived)
}

func (m *Manager) awaitLead(ctx context.Context, id ids.Partition, epoch ids.Epoch) (leadership, error) {
	led, err := m.lead(id, epoch)
	synced := false
	for err != nil && ctx.Err() == nil {
		changed := m.cfg.Metadata.Changed()
		m.CatchUp()
		led, err = m.lead(id, epoch)
		switch {
		case errors.Is(err, protocol.ErrHeld):
			select {
			case <-changed:
			case <-time.After(recheck):
			case <-ctx.Done():
			}
		case err == nil, synced, errors.Is(err, ErrFencedEpoch):
			return led, err
		case errors.Is(err, ErrNotLeader) && m.justHandedOver(id):
			return led, err
		default:
			m.sync(ctx)
			synced = true
		}
	}
	if errors.Is(err, protocol.ErrHeld) {
		return leadership{}, ErrNotLeader
	}
	return led, err
}

func (m *Manager) lead(id ids.Partition, epoch ids.Epoch) (leadership, error) {
	r, log := m.Replica(id)
	if r == nil {
		return leadership{}, ErrNotLeader
	}
	tenure, err := r.Lead(epoch)
	return leadership{replica: r, tenure: tenure, log: log}, err
}

// justHandedOver reports whether a client that asks for a partition here is behind this node, and not ahead of it.
func (m *Manager) justHandedOver(id ids.Partition) bool {
	at, handed := m.set.HandedOver(id)
	return handed && time.Since(at) < handedFor
}

// sync fetches the controller's metadata, unless that has just been done.
func (m *Manager) sync(ctx context.Context) {
	if time.Since(*m.synced.Load()) < syncGap || m.cfg.Metadata.Leader() == ids.NoNode {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, syncFor)
	defer cancel()
	_ = m.cfg.Metadata.Sync(ctx) // If it fails, the request is judged by what this node knows.
	m.synced.Store(new(time.Now()))
}

package transfer

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/ebb/ebb/internal/heartbeat"
	"github.com/ebb/ebb/internal/peer"
	"github.com/ebb/ebb/storage"
)

const (
	// A pull is silent once no byte has come for its patience. That starts at firstPatience and
	// doubles whenever a pull is given up, so that a source that is merely slow to begin gets its time.
	firstPatience, lastPatience = 2 * time.Second, time.Minute
	// deadAfter is how many times its patience a pull gets when there is no other source to try.
	deadAfter = 10
	// longPull is the age from which a pull's bytes count as progress before they are stored.
	longPull = 250 * time.Millisecond
)

// pull is one request for history while it is under way. It is judged only by
// the bytes that arrive, so a chunk of any size can cross a link of any speed.
type pull struct {
	order    heartbeat.Order
	patience time.Duration
	// giveUp ends the pull, with the reason.
	giveUp context.CancelCauseFunc

	// The worker sets these as it goes: its own disk has room for a chunk, and it has a connection.
	admitted atomic.Bool
	conn     atomic.Pointer[peer.Conn]

	// These describe the chunk that is awaited, as of the latest observe. They need the Copier's lock.
	began   time.Time
	arrived int64
	heardAt time.Time
}

// admit waits until the disk has room for a chunk.
func (p *pull) admit(ctx context.Context, log *storage.Log) error {
	p.admitted.Store(false)
	err := log.Admit(ctx)
	p.admitted.Store(err == nil)
	return err
}

// beginChunk needs the Copier's lock.
func (p *pull) beginChunk(now time.Time) {
	p.began = now
	p.heardAt = now
	p.arrived = 0
}

// observe notes how much of the answer has come. It needs the Copier's lock, as do silent, dead and trickling.
func (p *pull) observe() {
	conn := p.conn.Load()
	if conn == nil {
		return
	}
	if arrival, ok := conn.Arriving(); ok {
		p.arrived = arrival.Bytes
		p.heardAt = arrival.Latest
	}
}

func (p *pull) silent(now time.Time) bool { return now.Sub(p.heardAt) > p.patience }

func (p *pull) dead(now time.Time) bool { return now.Sub(p.heardAt) > deadAfter*p.patience }

// trickling reports whether a chunk is taking its time, and coming.
func (p *pull) trickling(now time.Time) bool {
	return p.arrived > 0 && now.Sub(p.began) > longPull && !p.silent(now)
}

// silence says whom a silent pull is waiting for.
func (p *pull) silence() error {
	if !p.admitted.Load() {
		return errDiskBehind
	}
	return fmt.Errorf("nothing comes from node %d", p.order.Source)
}

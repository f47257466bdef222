package backup

import (
	"context"
	"fmt"
	"iter"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/ebb/ebb/internal/units"
	"github.com/ebb/ebb/replication/tier"
)

const (
	// workers is how many logs are copied side by side. Each holds one object in memory.
	workers = 4
	// minPortion keeps the blocks of a slow backup from being tiny.
	minPortion = 16 << 10
	// tellEvery is how often a long copy says how far it has come.
	tellEvery = 10 * time.Second
)

// pace counts the bytes that all workers move, and holds them to a rate.
type pace struct {
	limiter *rate.Limiter
	moved   atomic.Int64
	note    func(string)
	telling rate.Sometimes
}

// newPace takes bytes a second. Without a positive rate there is no limit.
func newPace(bytesPerSecond int64, note func(string)) *pace {
	p := &pace{limiter: rate.NewLimiter(rate.Inf, tier.BlockBytes), note: note, telling: rate.Sometimes{Interval: tellEvery}}
	if bytesPerSecond > 0 {
		p.limiter = rate.NewLimiter(rate.Limit(bytesPerSecond), int(min(max(bytesPerSecond/10, minPortion), tier.BlockBytes)))
	}
	p.telling.Do(func() {}) // The first turn is at once.
	return p
}

// portion is how much to move at a time.
func (p *pace) portion() int { return p.limiter.Burst() }

// spend waits until so many bytes are due.
func (p *pace) spend(ctx context.Context, bytes int) error {
	moved := p.moved.Add(int64(bytes))
	p.telling.Do(func() { p.note(fmt.Sprintf("%s so far.", units.Size(moved))) })
	for ; bytes > 0; bytes -= p.portion() {
		if err := p.limiter.WaitN(ctx, min(bytes, p.portion())); err != nil {
			return err
		}
	}
	return nil
}

// eachPart works on several logs at a time, and stops at the first error.
func eachPart(ctx context.Context, parts iter.Seq[Part], work func(context.Context, Part) error) error {
	group, working := errgroup.WithContext(ctx)
	group.SetLimit(workers)
	for p := range parts {
		group.Go(func() error {
			if err := working.Err(); err != nil {
				return err
			}
			return work(working, p)
		})
	}
	return group.Wait()
}

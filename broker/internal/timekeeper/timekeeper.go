// Package timekeeper does the input and output for a node's clock.Clock: it asks other nodes for their time,
// keeps the clock's memory in the data directory, and reports skew. Which time counts is for package clock to say.
package timekeeper

import (
	"context"
	"log/slog"
	"path/filepath"
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/ebb/ebb/internal/clock"
	"github.com/ebb/ebb/internal/dbguard"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/peer"
	"github.com/ebb/ebb/internal/problem"
	"github.com/ebb/ebb/internal/quorum"
)

const (
	// tickEvery is how often a node looks at its wall clock.
	tickEvery = time.Second
	// askEvery is how long a witness's answer is enough while the node's own clock seems sound.
	askEvery = 5 * time.Second
	// saveEvery bounds the uptime that a crash turns into downtime.
	saveEvery = time.Minute
	// skewNotice is the key of the notice that the clock is wrong.
	skewNotice = "clock"
)

const readClock peer.Method[struct{}, clock.Reading] = "read-clock"

// Keeper looks after one node's clock.
type Keeper struct {
	Node      ids.Node
	FS        vfs.FS
	DataDir   string
	Clock     *clock.Clock
	Metadata  *quorum.Node
	Transport *peer.Transport
	Notices   *problem.Notices
	Logger    *slog.Logger
}

// Run holds the node's clock against those of its witnesses, and answers their questions, until ctx ends.
func (k *Keeper) Run(ctx context.Context) {
	readClock.Handle(k.Transport, func(context.Context, struct{}) (clock.Reading, error) { return k.Clock.Read(), nil })
	defer k.save()
	ticker := time.NewTicker(tickEvery)
	defer ticker.Stop()
	heard := map[ids.Node]time.Time{}
	var saved time.Time
	for ctx.Err() == nil {
		witnesses := clock.Witnesses(k.Metadata.State(), k.Node)
		k.ask(ctx, witnesses, heard)
		skew := k.Clock.Tick(witnesses)
		if skew.Verdict == clock.Sound {
			k.Notices.Withdraw(skewNotice)
		} else {
			k.Notices.Post(skewNotice, problem.Notice{Cause: skewCause(k.Node, skew)})
			clear(heard)
		}
		if time.Since(saved) >= saveEvery {
			k.save()
			saved = time.Now()
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
		}
	}
}

// ask asks the witnesses that are up and were not heard lately. One that
// does not answer just has no vote.
func (k *Keeper) ask(ctx context.Context, witnesses []ids.Node, heard map[ids.Node]time.Time) {
	ctx, cancel := context.WithTimeout(ctx, clock.SlowestAnswer)
	defer cancel()
	state := k.Metadata.State()
	answered := make([]bool, len(witnesses))
	var wg sync.WaitGroup
	for i, node := range witnesses {
		if !state.Node(node).Up || time.Since(heard[node]) < askEvery {
			continue
		}
		wg.Go(func() {
			err := k.Clock.Ask(node, func() (clock.Reading, error) {
				return readClock.Call(ctx, k.Transport, node, struct{}{})
			})
			answered[i] = err == nil
		})
	}
	wg.Wait()
	for i, node := range witnesses {
		if answered[i] {
			heard[node] = time.Now()
		}
	}
}

// save may fail, as on a full disk. An older memory only makes the next process more careful.
func (k *Keeper) save() {
	if err := dbguard.WriteJSON(k.FS, filepath.Join(k.DataDir, memoryFile), k.Clock.Memory()); err != nil {
		k.Logger.Debug("cannot note the time in the data directory", "error", err)
	}
}

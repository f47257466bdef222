package timekeeper

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"path/filepath"
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/clock"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/peer"
	"github.com/ebb/ebb/internal/problem"
	"github.com/ebb/ebb/internal/quorum"
	"github.com/ebb/ebb/internal/units"
)

const (
	// clockFile holds a clock.Memory.
	clockFile = "clock.json"
	// clockTick is how often a node looks at its wall clock.
	clockTick = time.Second
	// askClockEvery is how long a witness's answer is enough while the node's own clock seems sound.
	askClockEvery = 5 * time.Second
	// saveClockEvery bounds the uptime that a crash turns into downtime.
	saveClockEvery = time.Minute
	skewNotice     = "clock"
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

// Open starts from what the last run remembered. A memory that cannot be
// read is replaced by one that vouches for no time before this run.
func Open(fsys vfs.FS, dataDir string, wall func() time.Time, logger *slog.Logger) *clock.Clock {
	past, err := loadClock(fsys, dataDir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		logger.Warn("cannot read when this node last ran; until another node confirms its clock, age counts from now", "error", err)
		past = clock.Memory{Last: time.Unix(0, 0)}
	}
	return clock.New(wall, past)
}

func loadClock(fsys vfs.FS, dataDir string) (past clock.Memory, err error) {
	file, err := fsys.Open(filepath.Join(dataDir, clockFile))
	if err != nil {
		return past, err
	}
	defer file.Close()
	text, err := io.ReadAll(file)
	if err != nil {
		return past, err
	}
	err = json.Unmarshal(text, &past)
	return past, err
}

// saveClock may fail, as on a full disk: an older memory only makes the next run more careful.
func (k *Keeper) saveClock() {
	if err := k.writeClock(); err != nil {
		k.Logger.Debug("cannot note the time in the data directory", "error", err)
	}
}

func (k *Keeper) writeClock() error {
	text, err := json.Marshal(k.Clock.Memory())
	if err != nil {
		return err
	}
	path := filepath.Join(k.DataDir, clockFile)
	file, err := k.FS.Create(path+".new", vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	_, err = file.Write(text)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	return k.FS.Rename(path+".new", path)
}

// Run holds the node's clock against those of its witnesses until ctx ends.
func (k *Keeper) Run(ctx context.Context) {
	readClock.Handle(k.Transport, func(context.Context, struct{}) (clock.Reading, error) { return k.Clock.Read(), nil })
	defer k.saveClock()
	ticker := time.NewTicker(clockTick)
	defer ticker.Stop()
	heard := map[ids.Node]time.Time{}
	var saved time.Time
	for ctx.Err() == nil {
		witnesses := clock.Witnesses(k.Metadata.State(), k.Node)
		k.askClocks(ctx, witnesses, heard)
		skew := k.Clock.Tick(witnesses)
		if skew.Verdict == clock.Sound {
			k.Notices.Withdraw(skewNotice)
		} else {
			k.Notices.Post(skewNotice, problem.Notice{Cause: skewCause(k.Node, skew)})
			clear(heard)
		}
		if time.Since(saved) >= saveClockEvery {
			k.saveClock()
			saved = time.Now()
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
		}
	}
}

// askClocks asks the witnesses that are up and were not heard lately. One that
// does not answer, as an older release does not, just has no vote.
func (k *Keeper) askClocks(ctx context.Context, witnesses []ids.Node, heard map[ids.Node]time.Time) {
	ctx, cancel := context.WithTimeout(ctx, clock.SlowestAnswer)
	defer cancel()
	state := k.Metadata.State()
	answered := make([]bool, len(witnesses))
	var wg sync.WaitGroup
	for i, node := range witnesses {
		if !state.Node(node).Up || time.Since(heard[node]) < askClockEvery {
			continue
		}
		wg.Go(func() {
			err := k.Clock.Ask(node, func() (clock.Reading, error) { return readClock.Call(ctx, k.Transport, node, struct{}{}) })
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

func skewCause(self ids.Node, skew clock.Skew) problem.Cause {
	by, relation := units.Duration(skew.Ahead.Abs().Round(time.Second)), "ahead of"
	if skew.Ahead < 0 {
		relation = "behind"
	}
	cause := problem.Cause{Code: api.ClockSkew, Remedy: fmt.Sprintf("set the clock of node %d, as with NTP", self)}
	switch skew.Verdict {
	case clock.Outvoted:
		cause.What = fmt.Sprintf("the clock of node %d is %v %s the other nodes'; retention goes by theirs", self, by, relation)
	case clock.Jumped:
		cause.What = fmt.Sprintf("the clock of node %d has jumped, and is %v %s where it was; retention does not count the jump", self, by, relation)
		cause.Remedy += fmt.Sprintf("; if it is right now, this ends within %v", units.Duration(clock.Probation))
	default:
		cause.What = fmt.Sprintf("the clock of node %d is %v %s that of node %d, and no majority says which is right; retention goes by the earlier",
			self, by, relation, skew.Other)
		cause.Remedy = fmt.Sprintf("check the clocks of nodes %d and %d, and set them, as with NTP", self, skew.Other)
	}
	return cause
}

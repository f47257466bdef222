package stop

import (
	"fmt"
	"time"

	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/problem"
	"github.com/ebb/ebb/internal/units"
)

// quietWait is how long a stop may wait before it says what for, and how often it then makes sure of the quorum.
const quietWait = time.Second

// Wait is something that a stopping node waits for.
type Wait struct {
	what       string
	remedy     string
	partitions []ids.Partition
	// progress changes for as long as the wait may come to an end.
	progress progress
	// untimed is true of a job that is not blocked. The controller watches its bytes.
	untimed bool
}

type progress struct{ left, synced int64 }

// What completes the sentence "the node waits for".
func (w *Wait) What() string { return w.what }

func (w *Wait) notice(self ids.Node, limit time.Duration) *problem.Notice {
	cause := problem.Cause{
		Code:   api.Stopping,
		What:   fmt.Sprintf("node %d was told to stop, and waits for %s", self, w.what),
		Remedy: fmt.Sprintf("%s; it gives up after %s without progress, or at a second signal", w.remedy, units.Duration(limit)),
	}
	if len(w.partitions) > Named {
		cause.What += fmt.Sprintf("; %d are left, of which some are listed", len(w.partitions))
	}
	return &problem.Notice{Cause: cause, Partitions: w.partitions[:min(len(w.partitions), Named)]}
}

// Patience follows the waits of one stage.
type Patience struct {
	last  progress
	moved time.Time // This is when the progress last changed.
	told  time.Time // This is when the quorum last answered after a notice.
}

// NewPatience returns the patience of a stage that begins now.
func NewPatience(now time.Time) *Patience { return &Patience{moved: now, told: now} }

// Verdict says how to go on with a wait.
type Verdict struct {
	// GiveUp says that the wait has made no progress for longer than Limit. The stage is then over.
	GiveUp bool
	Limit  time.Duration
	// Notice, if set, is to be posted. The node must then make sure of the quorum, and call Told.
	Notice *problem.Notice
}

// Judge takes the latest wait of the stage.
func (p *Patience) Judge(v View, wait *Wait) Verdict {
	if wait.untimed || wait.progress != p.last {
		p.last = wait.progress
		p.moved = v.Now
	}
	// By then a replica that holds things up has been fenced or dropped, and others have had a moment to go on.
	verdict := Verdict{Limit: v.State.Settings.ReplicaLagTime + 2*QuorumWait}
	switch {
	case v.Now.Sub(p.moved) > verdict.Limit:
		verdict.GiveUp = true
	case v.Now.Sub(p.told) > quietWait:
		verdict.Notice = wait.notice(v.Self.Node, verdict.Limit)
	}
	return verdict
}

// Told says that a notice is posted and that the quorum has answered.
func (p *Patience) Told(now time.Time) { p.told = now }

package broker

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/await"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/problem"
	"github.com/ebb/ebb/internal/units"
)

const (
	// quietWait is how long a stop may wait before it says what for, and how often it then makes sure of the quorum.
	quietWait = time.Second
	// stopNotice is the key of that notice.
	stopNotice = "stopping"
)

// pending is something that a stopping node waits for.
type pending struct {
	what, remedy string
	partitions   []ids.Partition
	// progress changes for as long as the wait may come to an end.
	progress progress
	// untimed is true of a job that is not blocked. The controller watches its bytes.
	untimed bool
}

type progress struct{ left, synced int64 }

func (n *incarnation) pendingJob(what string, job api.Job) *pending {
	p := &pending{what: what, remedy: "wait, or raise the rate of the job", progress: progress{left: job.BytesLeft}}
	another := func(j *metadata.Job) bool { return j.Active() && (api.JobKind(j.Kind) != job.Kind || j.Node != n.process.Node) }
	awaitsItsTurn := job.State == api.JobQueued && slices.ContainsFunc(n.member.Quorum.State().Jobs, another)
	p.untimed = job.State == api.JobRunning || awaitsItsTurn
	if len(job.Blockers) > 0 {
		p.what, p.remedy = what+": "+job.Blockers[0].Message, job.Blockers[0].Remedy
	}
	return p
}

// await polls until nothing is pending, or what is has stood still for too long. It fails when there is no quorum.
func (n *incarnation) await(ctx context.Context, period time.Duration, look func() *pending) error {
	defer n.notices.Withdraw(stopNotice)
	var last progress
	moved, told := time.Now(), time.Now()
	for p := look(); p != nil; p = look() {
		if p.untimed || p.progress != last {
			last, moved = p.progress, time.Now()
		}
		// By then a replica that holds things up has been fenced or dropped, and others have had a moment to go on.
		limit := n.member.Quorum.State().Settings.ReplicaLagTime + 2*quorumWait
		if time.Since(moved) > limit {
			n.log.Warn("giving up a wait that makes no progress", "for", p.what, "after", limit)
			return nil
		}
		if time.Since(told) > quietWait {
			n.notices.Post(stopNotice, p.notice(n.process.Node, limit))
			if err := n.hearQuorum(ctx); err != nil {
				return err
			}
			told = time.Now()
		}
		if !await.Pause(ctx, period) {
			return ctx.Err()
		}
	}
	return nil
}

// hearQuorum takes an answer for proof, since a learner goes on believing in a controller that has died.
// While there seems to be one, it gets a second chance.
func (n *incarnation) hearQuorum(ctx context.Context) error {
	read := func() error {
		ctx, cancel := context.WithTimeout(ctx, quorumWait)
		defer cancel()
		return n.member.Quorum.Sync(ctx)
	}
	err := read()
	if err != nil && n.member.Quorum.Leader() != ids.NoNode {
		return read()
	}
	return err
}

func (p *pending) notice(self ids.Node, limit time.Duration) problem.Notice {
	cause := problem.Cause{
		Code:   api.Stopping,
		What:   fmt.Sprintf("node %d was told to stop, and waits for %s", self, p.what),
		Remedy: fmt.Sprintf("%s; it gives up after %s without progress, or at a second signal", p.remedy, units.Duration(limit)),
	}
	if len(p.partitions) > named {
		cause.What += fmt.Sprintf("; %d are left, of which some are listed", len(p.partitions))
	}
	return problem.Notice{Cause: cause, Partitions: p.partitions[:min(len(p.partitions), named)]}
}

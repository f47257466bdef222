package stop

import (
	"slices"

	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/metadata"
)

// These complete the sentence "the node waits for".
const (
	awaitedDrain  = "its drain"
	awaitedRescue = "a copy of the partitions whose only current copy it holds"
)

// Drain returns the wait for the node's drain. It is nil if the drain has ended, or cannot go on without an operator.
func (v View) Drain(job api.Job) *Wait {
	over := slices.Contains([]api.JobState{api.JobDone, api.JobCancelled, api.JobPaused, api.JobScheduled}, job.State)
	if over || hopeless(job) || !v.HasCompany() {
		return nil
	}
	return v.waitForJob(awaitedDrain, job)
}

// Rescue returns the wait for the node's rescue, or else the reason why no copy can be made.
func (v View) Rescue(job api.Job) (*Wait, *api.Problem) {
	// Releases may wait for replicas that are down, but by then another copy leads.
	job.Blockers = slices.DeleteFunc(slices.Clone(job.Blockers), func(p api.Problem) bool { return p.Code == api.ReplicaDown })
	if len(job.Blockers) > 0 && hopeless(job) {
		return nil, &job.Blockers[0]
	}
	return v.waitForJob(awaitedRescue, job), nil
}

// hopeless reports whether a job waits for a receiver, or a sound copy, that there is not.
func hopeless(job api.Job) bool {
	blockedForGood := job.State == api.JobBlocked && !slices.ContainsFunc(job.Blockers, mayPass)
	return job.State == api.JobRefused || blockedForGood
}

// mayPass reports whether a blocker is worth waiting out.
func mayPass(blocker api.Problem) bool {
	return !slices.Contains([]api.ProblemCode{api.NoReceiver, api.NoSpace, api.Rack, api.NoQuorum, api.DataLost}, blocker.Code)
}

func (v View) waitForJob(what string, job api.Job) *Wait {
	ahead := func(other *metadata.Job) bool {
		same := api.JobKind(other.Kind) == job.Kind && other.Node == v.Self.Node
		return other.Active() && !same
	}
	awaitsItsTurn := job.State == api.JobQueued && slices.ContainsFunc(v.State.Jobs, ahead)
	wait := &Wait{
		what:     what,
		remedy:   "wait, or raise the rate of the job",
		progress: progress{left: job.BytesLeft},
		untimed:  job.State == api.JobRunning || awaitsItsTurn,
	}
	if len(job.Blockers) > 0 {
		wait.what += ": " + job.Blockers[0].Message
		wait.remedy = job.Blockers[0].Remedy
	}
	return wait
}

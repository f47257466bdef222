package membership

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/ebb/ebb/broker/internal/controller"
	"github.com/ebb/ebb/broker/internal/membership/stop"
	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/await"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/peer"
	"github.com/ebb/ebb/internal/problem"
	"github.com/ebb/ebb/internal/quorum"
	"github.com/ebb/ebb/replication"
	"github.com/ebb/ebb/replication/protocol"
	"github.com/ebb/ebb/storage"
)

const (
	// These say how often a stopping node looks at its handover, at the replicas that are catching up, and at its drain.
	handoverPoll = 20 * time.Millisecond
	reliefPoll   = 100 * time.Millisecond
	drainPoll    = 200 * time.Millisecond
	// progressWait is how long it waits for such a replica to say how far it has come.
	progressWait = time.Second
	// stopNotice is the key of the notice that says what it waits for.
	stopNotice = "stopping"
)

// Clients are those of Kafka's protocol that are connected to the node.
type Clients interface {
	// SendClientsOn comes after the handover, and Linger after the farewell. Each returns when it has waited long enough.
	SendClientsOn(context.Context)
	Linger(context.Context)
}

// Stopper takes a node out of its cluster. It asks, proposes and waits as package stop decides.
type Stopper struct {
	Process metadata.Process
	// Drain says that the node is to be emptied first.
	Drain      bool
	Metadata   *quorum.Node
	Transport  *peer.Transport
	Controller *controller.Controller
	Replicas   *replication.Manager
	Storage    *storage.Engine
	Clients    Clients
	Notices    *problem.Notices
	Logger     *slog.Logger
}

// Stop hands over what it can, and logs what stays behind. It returns early if the
// node's life ends, and with an error if ctx does. The node must be closed afterwards.
func (s *Stopper) Stop(ctx, life context.Context) error {
	waiting, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(life, cancel)()
	s.Logger.Info("stopping")
	err := s.leave(waiting)

	behind := s.view().LeftBehind()
	named := behind[:min(len(behind), stop.Named)]
	switch {
	case ctx.Err() != nil:
		s.Logger.Warn("stopping before all has moved", "reason", err, "still_leading", len(behind), "partitions", named)
		return cutShort(ctx, err, len(behind))
	case len(behind) > 0:
		s.Logger.Info("nobody can take over; these partitions wait for a replica to return",
			"count", len(behind), "partitions", named, "quorum", err == nil)
	default:
		s.Logger.Info("all has been handed over")
	}
	return nil
}

// cutShort is the error of a stop whose context has ended. last is what its last stage returned.
func cutShort(ctx context.Context, last error, led int) error {
	err := fmt.Errorf("the stop was cut short with %d partitions still led here: %w", led, context.Cause(ctx))
	if last == nil || errors.Is(last, ctx.Err()) {
		return err
	}
	return fmt.Errorf("%w; %w", err, last)
}

func (s *Stopper) view() stop.View {
	return stop.View{Self: s.Process, State: s.Metadata.State(), Controller: s.Metadata.Leader(), Now: time.Now()}
}

// leave goes through the stages of a stop. It returns an error if there is no quorum, or ctx has ended.
func (s *Stopper) leave(ctx context.Context) error {
	if !s.view().HasCompany() {
		return nil
	}
	if s.Drain {
		if err := s.drain(ctx); err != nil {
			return err
		}
	}
	if err := s.propose(ctx, s.view().Announcement()); err != nil {
		return err
	}
	announced := s.view()
	if err := s.awaitOthers(ctx, announced.Now); err != nil {
		return err
	}
	usage := s.Storage.Usage()
	farewell := s.view().Farewell(metadata.Figures{Bytes: usage.Bytes, Free: usage.Free, Capacity: usage.Capacity})
	if farewell == nil {
		return nil
	}
	err := s.propose(ctx, *farewell)
	s.Clients.Linger(ctx)
	return err
}

// drain empties the node. If that cannot be done, a handover still follows.
func (s *Stopper) drain(ctx context.Context) error {
	jobs, err := s.Controller.Submit(ctx, controller.Request{Kind: metadata.KindDrain, Nodes: metadata.Nodes{s.Process.Node}, OnStop: true})
	if err != nil {
		return err
	}
	job := jobs[0]
	err = s.await(ctx, drainPoll, func() *stop.Wait {
		if job.State != api.JobRefused {
			job = s.job(ctx, metadata.KindDrain)
		}
		return s.view().Drain(job)
	})
	for _, blocker := range job.Blockers {
		s.Logger.Warn("the node is not emptied", "reason", blocker.Message, "remedy", blocker.Remedy)
	}
	return err
}

// awaitOthers waits until the other nodes can do without this one, as a leader and as a current copy. In between
// it sends the clients on.
func (s *Stopper) awaitOthers(ctx context.Context, announced time.Time) error {
	handOver := func() *stop.Wait { return s.handOver(ctx, announced) }
	if err := s.await(ctx, handoverPoll, handOver); err != nil {
		return err
	}
	kept := len(s.view().Led())
	if s.view().HasCompany() {
		s.Clients.SendClientsOn(ctx)
	}
	heard := map[ids.Node]protocol.Progress{}
	relieved := func() *stop.Wait { return s.relieved(ctx, announced, heard) }
	wait := relieved()
	if wait != nil {
		s.Logger.Info("waiting before the stop", "for", wait.What())
		if err := s.await(ctx, reliefPoll, relieved); err != nil {
			return err
		}
	}
	// A leadership comes back if the node that took it has failed meanwhile.
	cameBack := len(s.view().Led()) > kept
	if wait == nil && !cameBack {
		return nil
	}
	return s.await(ctx, handoverPoll, handOver)
}

// relieved asks the nodes that are catching up for their progress, notes the answers in heard, and returns what to wait for.
func (s *Stopper) relieved(ctx context.Context, announced time.Time, heard map[ids.Node]protocol.Progress) *stop.Wait {
	view := s.view()
	view.Returning = view.MayReturn().That(func(n ids.Node) bool {
		asking, cancel := context.WithTimeout(ctx, progressWait)
		defer cancel()
		return view.TooEarlyToTell(announced) || s.Transport.Listens(asking, n)
	})
	for _, relief := range view.Reliefs() {
		asking, cancel := context.WithTimeout(ctx, progressWait)
		answer, err := s.Replicas.ProgressOf(asking, relief.Node, relief.Partitions)
		cancel()
		// A node that is starting, out of reach or of an older release does not answer, and so shows no progress.
		if err == nil {
			heard[relief.Node] = answer
		}
	}
	return view.Relieved(heard)
}

// handOver takes one step of the handover, and returns what to wait for before the next.
func (s *Stopper) handOver(ctx context.Context, announced time.Time) *stop.Wait {
	view := s.view()
	var led []stop.Standing
	for r := range s.Replicas.All() {
		if view.Leads(r.ID()) {
			heirs := r.Heirs()
			led = append(led, stop.Standing{Partition: r.ID(), Full: heirs.Full, Synced: heirs.Synced})
		}
	}
	step := view.Handover(announced, led)
	switch {
	case step.Declare != nil:
		s.Logger.Info("moving away the partitions whose only current copy is here")
		err := s.propose(ctx, *step.Declare)
		if err != nil && step.OverIfRefused {
			return nil
		}
	case step.AskRescue:
		job := s.job(ctx, metadata.KindRescue)
		wait, obstacle := s.view().Rescue(job)
		if obstacle != nil {
			s.Logger.Warn("no copy can be made", "reason", obstacle.Message, "remedy", obstacle.Remedy)
		}
		return wait
	}
	return step.Wait
}

// job describes a job of this node. After an error the job is in no state, so it counts as neither over nor hopeless.
func (s *Stopper) job(ctx context.Context, kind metadata.JobKind) api.Job {
	job, _ := s.Controller.Job(ctx, kind, s.Process.Node)
	return job
}

// await polls until there is nothing to wait for, or the wait has stood still for too long. It fails when there is no quorum.
func (s *Stopper) await(ctx context.Context, period time.Duration, look func() *stop.Wait) error {
	defer s.Notices.Withdraw(stopNotice)
	patience := stop.NewPatience(time.Now())
	for {
		wait := look()
		if wait == nil {
			return nil
		}
		verdict := patience.Judge(s.view(), wait)
		if verdict.GiveUp {
			s.Logger.Warn("giving up a wait that makes no progress", "for", wait.What(), "after", verdict.Limit)
			return nil
		}
		if verdict.Notice != nil {
			s.Notices.Post(stopNotice, *verdict.Notice)
			if err := s.hearQuorum(ctx); err != nil {
				return err
			}
			patience.Told(time.Now())
		}
		if !await.Pause(ctx, period) {
			return fmt.Errorf("the node was waiting for %s", wait.What())
		}
	}
}

// hearQuorum takes only an answer for proof, since a learner goes on believing in a controller that has died.
// While there seems to be a controller, it gets a second chance.
func (s *Stopper) hearQuorum(ctx context.Context) error {
	read := func() error {
		ctx, cancel := context.WithTimeout(ctx, stop.QuorumWait)
		defer cancel()
		return s.Metadata.Sync(ctx)
	}
	err := read()
	if err != nil && s.Metadata.Leader() != ids.NoNode {
		return read()
	}
	return err
}

func (s *Stopper) propose(ctx context.Context, command metadata.Command) error {
	ctx, cancel := context.WithTimeout(ctx, stop.QuorumWait)
	defer cancel()
	_, err := s.Metadata.Propose(ctx, command)
	return err
}

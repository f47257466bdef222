package quorum

import (
	"errors"
	"fmt"
	"slices"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
)

const (
	// resendTicks is how long a request waits before it is taken for lost.
	resendTicks = 5
	// A proposal waits a tick longer for so many bytes, so that its copies do not clog a slow link that is still carrying it.
	bytesPerTick = 16 << 10
	// maxProposals bounds what piles up while there is no quorum. It is far above
	// what a node's loops and clients have open at one time. Reads take none of these places.
	maxProposals = 4096
)

var (
	// ErrNoQuorum says that a request got no answer. A proposal may still take effect.
	ErrNoQuorum = errors.New("no answer from the metadata quorum")
	// ErrNotLeader says that the term of a decision is over. It is an ErrNoQuorum:
	// a decision that was appended in time may still take effect.
	ErrNotLeader = fmt.Errorf("%w: this node no longer leads it", ErrNoQuorum)

	errTooManyProposals = fmt.Errorf("%w: %d proposals are waiting already", ErrNoQuorum, maxProposals)
	errFellBehind       = fmt.Errorf("%w: this node fell too far behind to learn the outcome", ErrNoQuorum)
)

// Outcome ends a request. The state that it speaks of is already applied here.
type Outcome struct {
	ID     RequestID
	Result metadata.Result
	Err    error
}

// request is a proposal that has no outcome yet.
type request struct {
	id       RequestID
	proposal *envelope

	sent     bool
	sentTo   reign
	resendAt uint64
}

// reign is one leader's term.
type reign struct {
	leader ids.Member
	term   uint64
}

// Propose has a command applied at most once, whoever leads now or later.
func (c *Core) Propose(id RequestID, command metadata.Command) {
	c.begin(&request{id: id, proposal: &envelope{ID: id, Command: command}})
}

// Decide is Propose for a command that is void unless this member appends it as the leader of term.
func (c *Core) Decide(id RequestID, term uint64, command metadata.Command) {
	if term == 0 {
		c.effects.Outcomes = append(c.effects.Outcomes, Outcome{ID: id, Err: ErrNotLeader})
		return
	}
	c.begin(&request{id: id, proposal: &envelope{ID: id, Term: term, Command: command}})
}

func (c *Core) begin(r *request) {
	if len(c.requests) >= maxProposals {
		c.effects.Outcomes = append(c.effects.Outcomes, Outcome{ID: r.id, Err: errTooManyProposals})
		return
	}
	c.requests = append(c.requests, r)
}

// Abandon stops pursuing a request. It gets no Outcome.
func (c *Core) Abandon(id RequestID) {
	c.requests = slices.DeleteFunc(c.requests, func(r *request) bool { return r.id == id })
	c.abandonRead(id)
}

// settle ends the requests for which judge has an outcome.
func (c *Core) settle(judge func(*request) (Outcome, bool)) {
	c.requests = slices.DeleteFunc(c.requests, func(r *request) bool {
		outcome, done := judge(r)
		if done {
			outcome.ID = r.id
			c.effects.Outcomes = append(c.effects.Outcomes, outcome)
		}
		return done
	})
}

func (c *Core) finish(outcome Outcome) {
	c.settle(func(r *request) (Outcome, bool) { return outcome, r.id == outcome.ID })
}

// settleFromRing looks for the proposals that a snapshot has skipped over, from index known on.
func (c *Core) settleFromRing(known uint64) {
	c.settle(func(r *request) (Outcome, bool) {
		if !r.sent {
			return Outcome{}, false
		}
		if found, ok := c.machine.ring.find(r.id); ok {
			return found.outcome(), true
		}
		return Outcome{Err: errFellBehind}, known < c.machine.ring.Forgotten
	})
}

// resendSeats repeats changes of seats, which raft blanks while an earlier one is unapplied.
func (c *Core) resendSeats() {
	for _, r := range c.requests {
		if r.proposal.Command.Seat != nil {
			r.resendAt = c.now
		}
	}
}

// pursue sends what is new or seems lost, and ends what is hopeless.
func (c *Core) pursue() {
	status := c.raft.BasicStatus()
	now := reign{ids.Member(status.Lead), status.GetTerm()}
	// Until it has applied an entry of its own term, a sole voter would answer
	// reads from a commit index that a power cut may have set back.
	justElected := now.leader == c.self && c.machine.term != now.term
	ready := now.leader != 0 && c.machine.state != nil && !justElected
	if ready {
		c.pursueReads(now)
	}
	c.settle(func(r *request) (Outcome, bool) {
		termIsOver := r.proposal.Term != 0 && now != reign{c.self, r.proposal.Term}
		underWay := r.sentTo == now && c.now < r.resendAt
		switch {
		case termIsOver:
			return Outcome{Err: ErrNotLeader}, true
		case !ready || underWay:
			return Outcome{}, false
		}
		err := c.send(r, now)
		return Outcome{Err: err}, err != nil
	})
}

// send hands a proposal to raft, and sets when to repeat it.
func (c *Core) send(r *request, to reign) error {
	if err := c.vet(r.proposal.Command); err != nil {
		return err
	}
	wait := to.leader == c.self && c.mustWait(r.proposal.Command)
	if wait {
		return nil
	}
	r.sentTo = to
	r.resendAt = c.now + resendTicks
	r.proposal.After = c.machine.index
	entry, err := r.proposal.entry()
	if err != nil {
		return err
	}
	r.sent = true
	r.resendAt += uint64(len(entry.GetData()) / bytesPerTick)
	refusal := c.raft.Step(&pb.Message{Type: pb.MsgProp.Enum(), From: new(uint64(c.self)), Entries: []*pb.Entry{entry}})
	dropped := refusal != nil
	switch {
	case dropped:
		r.resendAt = c.now + 1
	case to.leader == c.self && r.proposal.Command.Seat == nil:
		// It is in the leader's log. Only a burst that outruns the ring can still void it.
		r.resendAt = c.now + stallTicks
	}
	return nil
}

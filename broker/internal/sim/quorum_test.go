package sim

import (
	"slices"
	"time"

	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/quorum"
)

// seat stands in for quorum.Node.
type seat struct {
	core *quorum.Core
	// stirred means that the core has had input since its effects were taken.
	stirred        bool
	queued, saving []quorum.Write
	unsynced       []quorum.Write // done, but a crash may lose them
	requests       []request

	// What the rest of the process has been shown.
	shown  *metadata.State
	leader ids.Member
	term   uint64 // 0 unless it leads
}

type request struct {
	id       quorum.RequestID
	deadline time.Duration
	done     func(quorum.Outcome)
}

func (p *process) takeSeat() {
	stored := p.metadata
	stored.Entries = slices.Clone(stored.Entries)
	var err error
	if p.core, err = quorum.NewCore(p.member, stored, p.logger()); err != nil {
		p.w.fail("the metadata log opens", "node %d: %v", p.id, err)
	}
	p.stirred = true
}

func (p *process) request(within time.Duration, done func(quorum.Outcome)) quorum.RequestID {
	id := quorum.RequestID(p.w.unique())
	p.requests, p.stirred = append(p.requests, request{id, p.w.now + within, done}), true
	return id
}

func (p *process) propose(c metadata.Command, within time.Duration, done func(quorum.Outcome)) {
	p.core.Propose(p.request(within, done), c)
}

// read checks that it is linearizable, too.
func (p *process) read(done func(quorum.Outcome)) {
	known := p.w.truth.Index
	p.core.Read(p.request(time.Second, func(o quorum.Outcome) {
		if o.Err == nil && p.core.State().Index < known {
			p.w.fail("a read sees all that was committed before it", "node %d read %d after %d", p.id, p.core.State().Index, known)
		}
		done(o)
	}))
}

func (p *process) finish(o quorum.Outcome) {
	if i := slices.IndexFunc(p.requests, func(r request) bool { return r.id == o.ID }); i >= 0 && !p.dead {
		done := p.requests[i].done
		p.requests = slices.Delete(p.requests, i, i+1)
		done(o)
	}
}

func (p *process) tickQuorum() {
	p.core.Tick()
	p.stirred = true
	for _, r := range slices.Clone(p.requests) {
		if r.deadline < p.w.now {
			p.core.Abandon(r.id)
			p.finish(quorum.Outcome{ID: r.id, Err: quorum.ErrNoQuorum})
		}
	}
}

func (p *process) pump() {
	p.stirred = false
	effects, err := p.core.Effects()
	if err != nil {
		p.w.fail("the quorum keeps running", "node %d: %v", p.id, err)
	}
	if !p.adoptLevel() {
		return
	}
	for _, m := range effects.Messages {
		p.sendRaft(m)
	}
	if p.queued = append(p.queued, effects.Writes...); p.saving == nil && p.queued != nil {
		p.saving, p.queued = p.queued, nil
		var delay time.Duration
		if slices.ContainsFunc(p.saving, func(w quorum.Write) bool { return w.Sync }) {
			delay = p.syncDelay()
		}
		p.w.after(delay, p, p.saved)
	}
	p.publish()
	for _, o := range effects.Outcomes {
		p.finish(o)
	}
}

func (p *process) publish() {
	state, leader, term := p.core.State(), p.core.Leader(), uint64(0)
	if leader == p.member {
		term, _ = p.core.Leading()
	}
	starts := !p.vetting && state != nil && state.IsLatest(p.run)
	if state == p.shown && leader == p.leader && term == p.term && !starts {
		return
	}
	if p.shown, p.leader, p.term = state, leader, term; term != 0 {
		p.w.noteController(p)
	}
	if starts {
		p.vet()
	}
	if p.set != nil {
		p.beats.hurry()
		p.steps.hurry()
	}
}

func (p *process) sendRaft(m *pb.Message) {
	w := p.w
	i := slices.IndexFunc(w.machines, func(to *machine) bool { return to.member == ids.Member(m.GetTo()) })
	if i < 0 {
		p.core.Sent(m, false)
		return
	}
	arrive := func(q *process) {
		if q.cannotParse(m) {
			return
		}
		if q.stirred = true; m.GetType() == pb.MsgProp {
			q.core.Step(proto.CloneOf(m)) // raft writes to a proposal
		} else {
			q.core.Step(m)
		}
	}
	to := w.machines[i].process
	if w.mishap() {
		w.stray(w.machines[i], arrive)
	}
	sent := w.call(p.machine, to, func() { arrive(to) })
	p.core.Sent(m, sent || to != nil && w.oneIn(2))
}

func (p *process) saved() {
	for _, write := range p.saving {
		if p.unsynced = append(p.unsynced, write); write.Sync {
			p.store(p.unsynced)
			p.unsynced = p.unsynced[:0]
		}
		p.core.Written(write)
		p.w.learn(p.core.State())
	}
	if state := p.core.State(); state != nil {
		p.voters = state.Voters
	}
	p.saving, p.stirred = nil, true
}

// loseWrites keeps only some of the writes that were not synced, from the first on.
func (p *process) loseWrites() {
	open := slices.Concat(p.unsynced, p.saving)
	p.store(open[:p.w.IntN(len(open)+1)])
}

func (m *machine) store(writes []quorum.Write) {
	s := &m.metadata
	for _, w := range writes {
		if w.Snapshot != nil {
			s.Snapshot = w.Snapshot
			s.Entries = slices.DeleteFunc(s.Entries, func(e *pb.Entry) bool {
				return !w.KeepTail || e.GetIndex() <= w.Snapshot.GetMetadata().GetIndex()
			})
		}
		if len(w.Entries) > 0 {
			s.Entries = append(s.Entries[:w.Entries[0].GetIndex()-s.Snapshot.GetMetadata().GetIndex()-1], w.Entries...)
			m.checkLog(len(w.Entries))
		}
		if w.HardState != nil {
			s.HardState = w.HardState
		}
	}
}

package sim

import (
	"slices"
	"time"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/quorum"
	"github.com/ebb/ebb/internal/release"
)

// disaster takes the quorum away, and has the operator start one node with
// --recover-quorum. That node may have been down or cut off for a while before.
// The nodes that were given up for lost often return afterwards.
func (w *world) disaster() {
	if !w.stormy {
		return
	}
	survivor := w.machine(w.anyNode())
	if !w.mayStrike() || survivor.gone || w.underWay {
		w.after(time.Second, nil, w.disaster)
		return
	}
	w.underWay = true
	lead := w.upTo(pick(w, 100*ms, 4000*ms, 12_000*ms))
	switch pick(w, "well", "down", "down", "cut off") {
	case "down":
		w.fault(survivor, "down until the quorum is lost")
		survivor.keepAway()
	case "cut off":
		w.fault(survivor, "cut off until the quorum is lost")
		w.cutOff(survivor, "cut off", w.now+lead)
	}
	if w.oneIn(2) {
		w.after(w.upTo(lead/2+1), nil, func() { w.moveAllAway(survivor) })
	}
	w.after(lead, nil, func() { w.loseQuorum(survivor) })
}

// moveAllAway gives each partition as many new nodes as it can, so that old metadata is as wrong as it can be.
func (w *world) moveAllAway(from *machine) {
	var usable metadata.Nodes
	for _, n := range w.truth.Staying() {
		if n.Up && n.ID != from.id {
			usable = append(usable, n.ID)
		}
	}
	order := metadata.JobSpec{Kind: metadata.KindReassign, Node: ids.NoNode}
	for _, p := range w.truth.Partitions() {
		if factor := len(p.Target()); factor <= len(usable) && p.Move == nil {
			to := usable.Without(p.Replicas...).With(usable...)[:factor]
			order.Moves = append(order.Moves, metadata.Retarget{Partition: p.ID, Was: p.Target(), To: to})
		}
	}
	if len(order.Moves) > 0 && w.stormy {
		w.command(metadata.Command{Declare: &metadata.Declare{Jobs: []metadata.JobSpec{order}, At: from.clock()}}, nil)
	}
}

func (m *machine) keepAway() {
	m.away = true
	m.crash(m.w.oneIn(2), 0)
}

func (w *world) loseQuorum(survivor *machine) {
	if !w.mayStrike() {
		w.endDisaster()
		return
	}
	w.fault(survivor, "the quorum is lost around it")
	all := w.oneIn(2)
	for _, m := range w.machines {
		if m != survivor && (all || slices.Contains(w.truth.Voters, m.member) || w.oneIn(3)) {
			m.keepAway()
		}
	}
	w.after(1500*ms, nil, func() {
		w.recoverOn(survivor)
		w.endDisaster()
	})
}

func (w *world) endDisaster() {
	w.underWay = false
	for _, m := range w.machines {
		if m.away {
			w.after(w.spell(), nil, func() {
				m.away = false
				m.start()
			})
		}
	}
}

// survey is what --recover-quorum learns from the nodes that answer.
type survey struct {
	newest   *metadata.State
	source   *machine
	outlived bool
	present  metadata.Nodes
	level    release.Level // the highest among them
}

// survey stands in for that of package join.
func (w *world) survey(survivor *machine) survey {
	var s survey
	for _, m := range slices.Concat([]*machine{survivor}, w.machines) {
		p := m.process
		var state *metadata.State
		switch {
		case m == survivor:
			core, err := quorum.NewCore(m.member, m.metadata, m.logger())
			w.must(err)
			state = core.State()
		case p != nil && !p.paused && w.connected(survivor, m):
			state = p.core.State()
		}
		if state == nil {
			continue
		}
		s.present = s.present.With(m.id)
		s.level = max(s.level, state.Level)
		outlived := p != nil && p.set != nil && !p.paused && p.core.State().Index == state.Index
		switch {
		case s.newest == nil || state.Index > s.newest.Index:
			s.newest, s.source, s.outlived = state, m, outlived
		case state.Index == s.newest.Index:
			s.outlived = s.outlived || outlived
		}
	}
	return s
}

func (w *world) recoverOn(survivor *machine) {
	unnoticed := func(m *machine) bool { return m.disk.restored }
	if !w.mayStrike() || survivor.gone || survivor.metadata.Snapshot == nil || w.anyRot() || slices.ContainsFunc(w.machines, unnoticed) {
		return
	}
	s := w.survey(survivor)
	if self := s.newest.NodeOf(survivor.member); self == nil || self.Removed || s.newest.Topic(keptTopic) == nil {
		return
	}
	var fetched *metadata.State
	if s.source != survivor {
		fetched = s.newest
	}
	stored, err := survivor.metadata.Recovered(survivor.member, fetched, s.outlived)
	w.must(err)
	core, err := quorum.NewCore(survivor.member, stored, survivor.logger())
	w.must(err)
	if self := core.State().NodeOf(survivor.member); self == nil || self.Removed {
		return
	}
	w.tell("operator: --recover-quorum on node %d, from #%d of node %d, outlived %t, answering %v",
		survivor.id, s.newest.Index, s.source.id, s.outlived, s.present)
	w.counts[recoveries]++

	// Each other node gives up its metadata when it meets the new quorum.
	w.generation++
	clear(w.terms)
	for _, m := range w.machines {
		m.crash(true, w.upTo(time.Second))
		m.backup = nil // The marks that would show its age may be lost.
		if m != survivor {
			m.retireMember()
		}
	}
	survivor.metadata, survivor.away = stored, false
	w.after(0, nil, survivor.start)
	w.learnRecovered(core.State(), s)
}

// learnRecovered takes in metadata that may be older than what was known.
func (w *world) learnRecovered(state *metadata.State, s survey) {
	old := w.truth
	for _, m := range w.machines {
		for _, l := range m.disk.logs {
			if upTo := min(l.end, l.ledger.end); upTo > 0 && !l.ledger.open && l.ledger.has(l.epochs.At(upTo-1), upTo-1) {
				l.inherited = upTo
			}
		}
	}
	w.truth = state
	w.checkRecoveredLevel(old, s)
	for _, p := range old.Partitions() {
		if _, known := state.Partition(p.ID); known == nil {
			l := w.ledger(p.ID)
			l.deleted, l.condemned = true, slices.Contains(state.Deleted, p.ID.Topic)
		}
	}
	for t, p := range state.Partitions() {
		w.tell("  recovered: %s", w.describe(p))
		l := w.ledger(p.ID)
		_, was := old.Partition(p.ID)
		l.deleted, l.doomed, l.lossEpoch = false, true, max(l.lossEpoch, p.LossEpoch)
		if was == nil {
			w.noteNew(t, p)
		}
		l.uploaded = max(l.uploaded, p.Uploaded())
		if was == nil || was.LossEpoch != p.LossEpoch || l.open || w.mayGoBack(p, s) {
			l.giveUp(p.Epoch)
		}
		l.recheck()
	}
}

// mayGoBack reports whether a recovery may cost a partition records. It must have said so beforehand.
func (w *world) mayGoBack(p *metadata.Partition, s survey) bool {
	l := w.ledger(p.ID)
	trusted := p.Complete().That(func(n ids.Node) bool { return !w.hasLost(n, p.ID) })
	switch whole := trusted.That(l.isOn); {
	case len(whole) == len(trusted):
		return false
	case len(whole) > 0 && p.Unproven && w.truth.Level.Has(release.WideRecovery):
		return false // The election must wait for that copy, after this recovery or an earlier one.
	case !s.outlived && !w.truth.Level.Has(release.WideRecovery) && !s.present.HasAll(p.Replicas):
		// Level 1 trusts an in-sync set that may be old. The partition is named, since one of its replicas is silent.
	case s.present.HasAll(p.Complete()):
		w.fail("--recover-quorum names each partition that may go back", "%s, and only %v have it all", w.describe(p), whole)
	}
	return true
}

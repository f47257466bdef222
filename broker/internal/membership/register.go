package membership

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/quorum"
)

// standingEvery is how often a node makes sure that the quorum still speaks to it.
const standingEvery = 2 * time.Second

// register returns when this run is registered, and the local state shows it.
func (m *Membership) register(ctx context.Context, self metadata.Register, admitted ids.Incarnation) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(m.alive, func() { cancel(m.Err()) })()

	askSightings.Handle(m.Transport, m.serveSightings)
	// The others may know this node only at an address that it has left.
	m.running.Go(func() { m.consult(ctx, 0) })
	m.Incarnation = admitted
	for {
		err := m.tryToRegister(ctx, self)
		if later, ok := errors.AsType[notYet](err); ok {
			if err = m.joiner.pause(ctx, string(later)); err == nil {
				continue
			}
		}
		if ended := m.Err(); ended != nil {
			return ended
		}
		return err
	}
}

func (m *Membership) tryToRegister(ctx context.Context, self metadata.Register) error {
	if err := m.sync(ctx); err != nil {
		return m.seekQuorum(ctx, self)
	}
	ledger := m.joiner.ledger
	if _, err := m.joiner.checkRecords(m.Quorum.State().Marks[ledger.Disk()]); err != nil {
		return err
	}
	// A run that was admitted with records that have gone back registers again, as wiped.
	self.Disk = ledger.Disk()
	if m.Incarnation != 0 && m.Quorum.State().Node(m.Node).Disk == self.Disk {
		return nil
	}
	m.Incarnation = 0
	register, err := m.vet(ctx, application{Register: self, Process: m.Transport.Self().Process})
	if err != nil {
		return err
	}
	// This has no timeout: a second proposal could be overtaken by the first, which would end the run.
	result, err := m.propose(ctx, register)
	if errors.Is(err, quorum.ErrNoQuorum) {
		return notYet("the metadata quorum to register this run")
	}
	m.Incarnation = result.Incarnation
	return err
}

func (m *Membership) sync(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	return m.Quorum.Sync(ctx)
}

// seekQuorum looks for why the quorum is silent: it may be elsewhere, or no longer count this member in.
func (m *Membership) seekQuorum(ctx context.Context, self metadata.Register) error {
	for _, a := range m.joiner.askList(ctx) {
		if a.Cluster == m.Cluster && a.Node != 0 && a.Node != m.Node {
			m.Transport.SawAddress(a.Node, a.PeerAddress)
		}
	}
	views, failures := m.consult(ctx, m.Incarnation)
	m.askAround(ctx, views, failures)
	var doubters []ids.Node
	for _, node := range slices.Sorted(maps.Keys(views)) {
		if view := views[node]; view != nil && (view.Member != self.Member || view.PeerAddress != self.PeerAddress) {
			doubters = append(doubters, node)
		}
	}
	if m.Incarnation == 0 && len(doubters) > 0 {
		admitted, err := apply(ctx, m.Transport, doubters[:1], self)
		if _, later := errors.AsType[notYet](err); err != nil && !later {
			return err
		}
		m.Incarnation = admitted.Incarnation
	}

	state := m.Quorum.State()
	if state == nil {
		return notYet("the controller to send the metadata")
	}
	return notYet(m.explainSilence(state, failures, len(views)))
}

// consult asks the other nodes what they know of this one, and ends the
// membership if that calls for it. It returns the views of those that answered,
// and why each of the others did not.
func (m *Membership) consult(ctx context.Context, run ids.Incarnation) (map[ids.Node]*metadata.Node, map[ids.Node]error) {
	type reply struct {
		view *metadata.Node
		err  error
	}
	others := slices.Collect(maps.Keys(m.joiner.who().Peers))
	others = slices.DeleteFunc(others, func(node ids.Node) bool { return node == m.Node })
	replies := inParallel(ctx, askTimeout, others, func(ctx context.Context, node ids.Node) reply {
		view, err := lookUp.Call(ctx, m.Transport, node, m.Node)
		return reply{view, err}
	})
	views, failures := map[ids.Node]*metadata.Node{}, map[ids.Node]error{}
	for i, r := range replies {
		if r.err != nil {
			failures[others[i]] = r.err
			continue
		}
		views[others[i]] = r.view
		m.judge(r.view, run)
	}
	return views, failures
}

// judge ends the membership if any committed view of this node says that the run is over. A run of 0 has yet to register.
func (m *Membership) judge(view *metadata.Node, run ids.Incarnation) {
	switch {
	case view == nil:
	case view.Removed:
		m.end(removed(m.Node))
	case run != 0 && view.Incarnation > run:
		m.end(fmt.Errorf("%w: node %d has started again at %s", ErrSuperseded, m.Node, view.Address))
	}
}

// watchStanding ends the membership when the run is over. The metadata says
// so, but a member that has lost its seat no longer receives it, and must ask.
func (m *Membership) watchStanding() {
	m.running.Go(func() {
		m.onChange(func(state *metadata.State) { m.judge(state.Node(m.Node), m.Incarnation) })
	})
	ticker := time.NewTicker(standingEvery)
	defer ticker.Stop()
	for leader := m.Quorum.Leader(); ; {
		select {
		case <-m.alive.Done():
			return
		case <-ticker.C:
		case <-m.Quorum.Changed():
			if m.Quorum.Leader() == leader {
				continue
			}
		}
		leader = m.Quorum.Leader()
		if !m.checkQuorum(m.alive) {
			m.consult(m.alive, m.Incarnation)
		}
	}
}

package membership

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/ebb/ebb/internal/await"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/quorum"
)

// register returns when this incarnation is registered, and the local state shows it.
func (m *Membership) register(ctx context.Context, self metadata.Register, admitted ids.Incarnation) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(m.alive, func() { cancel(m.Err()) })()

	askSightings.Handle(m.Transport, m.serveSightings)
	// The others may know this node only at an address that it has left.
	m.running.Go(func() { m.consult(ctx, 0) })
	m.Incarnation = admitted
	err := m.joiner.retry(ctx, func() error { return m.tryToRegister(ctx, self) })
	if ended := m.Err(); ended != nil {
		return ended
	}
	return err
}

func (m *Membership) tryToRegister(ctx context.Context, self metadata.Register) error {
	if err := m.sync(ctx); err != nil {
		return m.seekQuorum(ctx, self)
	}
	ledger := m.joiner.ledger
	if _, err := m.joiner.checkRecords(m.Quorum.State().Marks[ledger.Disk()]); err != nil {
		return err
	}
	// An incarnation that was admitted with records that have gone back registers again, as wiped.
	self.Disk = ledger.Disk()
	if m.Incarnation != 0 && m.Quorum.State().Node(m.Node).Disk == self.Disk {
		return nil
	}
	m.Incarnation = 0
	register, err := m.vet(ctx, application{Register: self, Process: m.Transport.Self().Process})
	if err != nil {
		return err
	}
	// This has no timeout: a second proposal could be overtaken by the first, which would end this incarnation.
	result, err := m.propose(ctx, register)
	if errors.Is(err, quorum.ErrNoQuorum) {
		return notYet("the metadata quorum to register this run")
	}
	m.Incarnation = result.Incarnation
	return err
}

// SayReady has clients told of this node. It tries until that is done, this incarnation is over, or ctx ends.
func (m *Membership) SayReady(ctx context.Context) {
	self := metadata.Process{Node: m.Node, Incarnation: m.Incarnation}
	_ = await.Until(ctx, func() error { // It fails only when the node ends.
		if state := m.Quorum.State(); !state.IsLatest(self) || !state.Node(m.Node).Starting {
			return nil
		}
		attempt, cancel := context.WithTimeout(ctx, askTimeout)
		defer cancel()
		_, err := m.Quorum.Propose(attempt, metadata.Command{Ready: &self})
		return err
	})
}

// SayListeners has clients told of this node's further listeners, and of no others. It tries as SayReady does.
func (m *Membership) SayListeners(ctx context.Context, listeners map[string]metadata.Listener) {
	listen := metadata.Listen{Process: metadata.Process{Node: m.Node, Incarnation: m.Incarnation}, Listeners: listeners}
	_ = await.Until(ctx, func() error { // It fails only when the node ends.
		if state := m.Quorum.State(); !state.IsLatest(listen.Process) || maps.Equal(state.Node(m.Node).Listeners, listeners) {
			return nil
		}
		attempt, cancel := context.WithTimeout(ctx, askTimeout)
		defer cancel()
		_, err := m.Quorum.Propose(attempt, metadata.Command{Listen: &listen})
		return err
	})
}

func (m *Membership) sync(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	return m.Quorum.Sync(ctx)
}

// seekQuorum looks for why the quorum is silent: it may be elsewhere, or no longer count this member in.
func (m *Membership) seekQuorum(ctx context.Context, self metadata.Register) error {
	for _, a := range m.joiner.askList(ctx) {
		otherMember := a.Cluster == m.Cluster && a.Node != 0 && a.Node != m.Node
		if otherMember {
			m.Transport.SawAddress(a.Node, a.PeerAddress)
		}
	}
	views, failures := m.consult(ctx, m.Incarnation)
	m.askAround(ctx, views, failures)
	// A doubter knows this node as another member or at another address, so it must be asked for admission.
	var doubters []ids.Node
	for _, node := range slices.Sorted(maps.Keys(views)) {
		view := views[node]
		if view == nil {
			continue
		}
		if view.Member != self.Member || view.PeerAddress != self.PeerAddress {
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

package membership

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
)

// standingEvery is how often a node makes sure that the quorum still speaks to it.
const standingEvery = 2 * time.Second

// consult asks the other nodes what they know of this one, and ends the
// membership if that calls for it. It returns the views of those that answered,
// and why each of the others did not.
func (m *Membership) consult(ctx context.Context, incarnation ids.Incarnation) (map[ids.Node]*metadata.Node, map[ids.Node]error) {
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
		m.judge(r.view, incarnation)
	}
	return views, failures
}

// judge ends the membership if any committed view of this node says that its incarnation is over.
// That is 0 while the node has yet to register.
func (m *Membership) judge(view *metadata.Node, incarnation ids.Incarnation) {
	switch {
	case view == nil:
	case view.Removed:
		m.end(removed(m.Node))
	case incarnation != 0 && view.Incarnation > incarnation:
		m.end(fmt.Errorf("%w: node %d has started again at %s", ErrSuperseded, m.Node, view.Address))
	}
}

// watchStanding ends the membership when the incarnation is over. The metadata
// says so, but a member that has lost its seat no longer receives it, and must ask.
func (m *Membership) watchStanding() {
	m.running.Go(func() {
		m.onChange(func(state *metadata.State) { m.judge(state.Node(m.Node), m.Incarnation) })
	})
	ticker := time.NewTicker(standingEvery)
	defer ticker.Stop()
	leader := m.Quorum.Leader()
	for {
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
		answers := m.checkQuorum(m.alive)
		if !answers {
			m.consult(m.alive, m.Incarnation)
		}
	}
}

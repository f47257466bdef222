package membership

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/peer"
	"github.com/ebb/ebb/internal/quorum"
)

var errClosed = errors.New("the membership was closed")

// Membership is one registered incarnation of a node. It keeps the transport serving,
// with the latest addresses, and the quorum running, until it is done.
type Membership struct {
	Cluster     string
	Node        ids.Node
	Incarnation ids.Incarnation
	Transport   *peer.Transport
	Quorum      *quorum.Node

	joiner     *Joiner
	port       *port
	alive      context.Context
	end        context.CancelCauseFunc
	running    sync.WaitGroup
	registered atomic.Bool
	// stored has the marks and voters of the metadata that was on the disk at the start.
	stored *metadata.State
	// foreign holds the first hello that ends the membership.
	foreign chan peer.Hello
}

func (j *Joiner) startMembership(port *port) (*Membership, error) {
	id := j.who()
	m := &Membership{Cluster: id.Cluster, Node: id.Node, joiner: j, stored: &metadata.State{}, foreign: make(chan peer.Hello, 1)}
	generation := j.log.Generation()
	m.Transport = j.transport(id.Node, generation, func(h peer.Hello) {
		rebuilt := h.Cluster == id.Cluster && h.Generation > generation
		// A founder that meets an older cluster may be one of its nodes that has lost its directory.
		foundedInError := id.Founder && h.Cluster < id.Cluster
		if rebuilt || foundedInError {
			select {
			case m.foreign <- h:
			default:
			}
		}
	})
	var err error
	m.Quorum, err = quorum.New(j.log, m.Transport, m.adoptLevel, j.logger)
	if err != nil {
		m.Transport.Close()
		return nil, err
	}
	for node, address := range id.Peers {
		m.Transport.SetAddress(node, address)
	}
	m.alive, m.end = context.WithCancelCause(context.Background())
	if state := m.Quorum.State(); state != nil {
		m.stored = &metadata.State{Marks: state.Marks, Voters: state.Voters}
		m.keepAddresses(state)
	}
	admit.Handle(m.Transport, m.serveAdmit)
	lookUp.Handle(m.Transport, m.serveLookUp)
	askMarks.Handle(m.Transport, m.serveMarks)
	askStanding.Handle(m.Transport, m.serveStanding)
	askMetadata.Handle(m.Transport, m.serveMetadata)
	m.turnAwayLevel1()

	m.running.Go(func() { m.end(m.Transport.Serve(m.alive, port.lease())) })
	m.running.Go(m.runQuorum)
	m.running.Go(m.watchForeign)
	m.running.Go(func() { m.onChange(m.keepAddresses) })
	return m, nil
}

// Done is closed when the membership has ended. The node must then stop taking writes.
func (m *Membership) Done() <-chan struct{} { return m.alive.Done() }

// Err says why the membership ended, or is nil if it has not, or if Close ended it.
func (m *Membership) Err() error {
	if err := context.Cause(m.alive); !errors.Is(err, errClosed) {
		return err
	}
	return nil
}

// Close stops the quorum and the transport, and waits for the transport's handlers.
func (m *Membership) Close() {
	m.end(errClosed)
	m.port.close()
	m.stop()
}

func (m *Membership) stop() {
	m.end(errClosed)
	m.Transport.Close()
	m.running.Wait()
	// A log serves one membership. The next Connect opens it afresh.
	if err := m.joiner.closeLog(); err != nil {
		m.joiner.logger.Warn("cannot close the metadata log", "error", err)
	}
}

func (m *Membership) runQuorum() {
	err := m.Quorum.Run(m.alive)
	if errors.Is(err, quorum.ErrDamaged) {
		err = m.joiner.retire(m.Transport.Self().Member, err, func(*identity) {})
	}
	m.end(err)
}

func (m *Membership) watchForeign() {
	select {
	case <-m.alive.Done():
	case h := <-m.foreign:
		if h.Cluster == m.Cluster {
			m.end(m.joiner.yield(m.Transport.Self().Member, h))
			return
		}
		m.end(fmt.Errorf("%w: this node founded cluster %s, "+
			"but node %d of the older cluster %q, at %q, expects its node %d at this address. "+
			"If the data directory was lost, start with an empty one, --id %[6]d and --join; otherwise use other ports",
			ErrForeign, m.Cluster, h.Node, h.Cluster, h.Address, h.To))
	}
}

// onChange shows the state to react, now and whenever a node in it has changed, until the membership ends.
func (m *Membership) onChange(react func(*metadata.State)) {
	var last []*metadata.Node
	for {
		changed := m.Quorum.Changed()
		if state := m.Quorum.State(); state != nil && !slices.Equal(state.Nodes, last) {
			last = state.Nodes
			react(state)
		}
		select {
		case <-m.alive.Done():
			return
		case <-changed:
		}
	}
}

// keepAddresses tells the transport where the other nodes are, and notes that in the identity.
func (m *Membership) keepAddresses(state *metadata.State) {
	for _, node := range state.Members() {
		m.Transport.SetAddress(node.ID, node.PeerAddress)
	}
	err := m.joiner.update(func(id *identity) {
		for _, node := range state.Nodes {
			if node.Removed || node.ID == m.Node {
				delete(id.Peers, node.ID)
			} else {
				id.Peers[node.ID] = node.PeerAddress
			}
		}
	})
	if err != nil {
		m.joiner.logger.Warn("cannot note the other nodes' addresses; if the metadata is lost here, rejoining may need --join",
			"error", err)
	}
}

package membership

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/peer"
	"github.com/ebb/ebb/internal/release"
)

const (
	// askStanding says how new a node's copy of the metadata is, and askMetadata returns it.
	askStanding peer.Method[struct{}, standing] = "join.standing"
	askMetadata peer.Method[struct{}, []byte]   = "join.metadata"

	// surveyTimeout is how long a recovery waits for a node. One that it misses may have the newest metadata.
	surveyTimeout = 5 * time.Second
	// listed is how many partitions the log names.
	listed = 100
)

// standing is what a recovery needs to know of one copy of the metadata.
type standing struct {
	Index uint64 `json:"index"`
	// Quorum means that the node has a working quorum.
	Quorum bool `json:"quorum,omitempty"`
	// Outlived means that the node was serving when the quorum fell silent. One
	// that was down by then may have missed any number of changes.
	Outlived bool `json:"outlived,omitempty"`
}

func (m *Membership) serveStanding(ctx context.Context, _ struct{}) (standing, error) {
	quorum := m.checkQuorum(ctx)
	state := m.Quorum.State()
	if state == nil {
		return standing{}, nil
	}
	return standing{Index: state.Index, Quorum: quorum, Outlived: m.joiner.outlived(state)}, nil
}

func (m *Membership) serveMetadata(context.Context, struct{}) ([]byte, error) {
	return m.Quorum.State().Encode(), nil
}

// checkQuorum reports whether the quorum answers. A node that has registered notes the outcome, for a recovery.
func (m *Membership) checkQuorum(ctx context.Context) bool {
	answers := m.sync(ctx) == nil
	if !m.registered.Load() || ctx.Err() != nil || m.alive.Err() != nil {
		return answers
	}
	var outlived uint64
	if !answers {
		outlived = m.Quorum.State().Index
	}
	if err := m.joiner.update(func(id *identity) { id.Outlived = outlived }); err != nil {
		m.joiner.logger.Warn("cannot note whether the quorum answers", "error", err)
	}
	return answers
}

// outlived reports whether this node was serving when the quorum fell silent, and has heard nothing from it since.
func (j *Joiner) outlived(state *metadata.State) bool { return j.who().Outlived >= state.Index }

// recover rebuilds the quorum from the newest metadata of this node and those that have said hello.
func (j *Joiner) recover(ctx context.Context, scout *peer.Transport, others []peer.Hello) error {
	type reply struct {
		standing
		err error
	}
	replies := inParallel(ctx, surveyTimeout, others, func(ctx context.Context, other peer.Hello) reply {
		s, err := askStanding.Call(ctx, scout, other.Node, struct{}{})
		return reply{s, err}
	})
	state := j.log.State()
	self := j.who().Node
	newest := standing{Index: state.Index, Outlived: j.outlived(state)}
	source := self
	present := map[ids.Member]bool{j.log.Member(): true}
	for i, r := range replies {
		switch {
		case r.err != nil:
			return cannotUse(others[i].Node, r.err)
		case r.Quorum:
			j.logger.Warn("--recover-quorum does nothing, because the quorum works", "says", others[i].Node)
			return nil
		case r.Index > newest.Index:
			newest = r.standing
			source = others[i].Node
		case r.Index == newest.Index:
			newest.Outlived = newest.Outlived || r.Outlived
		}
		present[others[i].Member] = true
	}
	var fetched *metadata.State // It stays nil if this node's own copy is the newest.
	if source != self {
		var err error
		fetched, err = j.fetchMetadata(ctx, scout, source)
		if err != nil {
			return cannotUse(source, err)
		}
		state = fetched
	}
	voters := slices.DeleteFunc(slices.Clone(state.Voters), func(m ids.Member) bool { return !present[m] })
	if 2*len(voters) > len(state.Voters) {
		j.logger.Warn("--recover-quorum does nothing, because most voters are there", "voters", len(state.Voters), "there", len(voters))
		return nil
	}
	j.logger.Warn("rebuilding the metadata quorum from the newest copy among the nodes that answer; later changes are lost",
		"from_node", source, "answering", len(present), "voters", len(state.Voters), "there", len(voters))
	j.warnOfRisk(state, present, newest.Outlived)
	return j.log.Recover(fetched, newest.Outlived)
}

func cannotUse(node ids.Node, err error) error {
	if peer.NotServed(err) {
		return fmt.Errorf("--recover-quorum: node %d may have newer metadata, but it is starting or runs an older ebb; "+
			"nothing has changed, so have it run this ebb, and try again", node)
	}
	return fmt.Errorf("--recover-quorum: node %d may have newer metadata, which this node cannot use (%w); "+
		"nothing has changed, so give the flag to node %[1]d instead", node, err)
}

func (j *Joiner) fetchMetadata(ctx context.Context, scout *peer.Transport, source ids.Node) (*metadata.State, error) {
	raw, err := askMetadata.Call(ctx, scout, source, struct{}{})
	if err != nil {
		return nil, err
	}
	state, err := metadata.Decode(raw)
	if err != nil {
		return nil, err
	}
	if self := state.NodeOf(j.log.Member()); self == nil || self.Removed {
		return nil, fmt.Errorf("node %d has been removed or replaced in it", j.who().Node)
	}
	return state, nil
}

// warnOfRisk names the partitions that have a copy on a node that does not answer.
func (j *Joiner) warnOfRisk(state *metadata.State, present map[ids.Member]bool, outlived bool) {
	silent := func(id ids.Node) bool { return !present[state.Node(id).Member] }
	var names []string
	for t, p := range state.Partitions() {
		if slices.ContainsFunc(p.Replicas, silent) {
			names = append(names, t.PartitionName(p.ID.Index))
		}
	}
	if len(names) == 0 {
		return
	}
	message := "these partitions have copies on nodes that do not answer, and go back if those nodes went on without the others"
	if !outlived && state.Level.Has(release.WideRecovery) {
		message = "no node that answers saw the quorum end, so these partitions could go back; " +
			"they stay offline until their other copies return, or until `ebb topic accept-loss`"
	}
	j.logger.Warn(message, "count", len(names), "partitions", names[:min(len(names), listed)])
}

package protocol

import (
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/release"
)

// Refer returns the follower from which a client in a rack should read an offset, or NoNode if it should stay here.
//
// It asks more of a follower than Follow does. A client that is sent back would otherwise be sent there again. It takes the lock.
func (t *Tenure) Refer(rack string, offset ids.Offset) ids.Node {
	r := t.r
	r.mu.Lock()
	defer r.mu.Unlock()
	state, b := r.set.State(), r.log.Bounds()
	elsewhere := rack != "" && rack != state.Node(r.self()).Rack
	readable := t.final == nil && b.Committed >= t.start && offset >= r.logStart(b) && offset <= b.Committed
	// Without the quorum a leader serves on the word of its witnesses, and its followers do not serve.
	followersServe := state.Level.Has(release.FollowerReads) && r.set.Vouched(r.set.cfg.Now(), LeaseFor)
	if !elsewhere || !readable || !followersServe {
		return ids.NoNode
	}
	var near []*tracked
	for _, f := range t.followers {
		n := state.Node(f.node)
		holds := f.streaming && f.start <= offset && f.durable >= b.Committed
		if n.Rack == rack && holds && t.takesReaders(n) {
			near = append(near, f)
		}
	}
	if len(near) == 0 {
		return ids.NoNode
	}
	chosen := near[int(r.id.Index)%len(near)]
	t.queue(chosen) // The high watermark should be there before the client is.
	return chosen.node
}

// takesReaders reports whether a follower is current, known to clients, and meant to stay. It needs the lock.
func (t *Tenure) takesReaders(n *metadata.Node) bool {
	p := t.r.part
	staysHere := p.Target().Has(n.ID) && !n.Leaving() && !n.Maintenance
	return p.ISR.Has(n.ID) && n.Serving() && !n.Starting && staysHere
}

// tellReaders sends the high watermark to the followers that have readers, who would otherwise wait for the next tick. It
// needs the lock.
func (t *Tenure) tellReaders() {
	for _, f := range t.followers {
		if f.hasReaders {
			t.queue(f)
		}
	}
}

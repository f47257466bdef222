package drain

import (
	"math"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
)

const (
	// headroom is the share of a receiver's space that moves leave free. Its space is what
	// it holds and what is free: other files on the same disk are not its to give up.
	headroom = 0.15
	// margin is a further share, which a move takes only for want of room elsewhere. So no move ends where a relief would begin.
	margin = 0.05
	// slight lets a small job into the headroom: all of it may take one part in so many of what is left.
	slight = 10
	// usualReserve is where a node that does not tell begins to refuse writes, unless its disk is small.
	usualReserve = 512 << 20
	// boundless is the room on a disk of unknown size.
	boundless = math.MaxInt64 / 4
)

// disk is a node's space, and what the moves that are known will do to it.
type disk struct {
	metadata.Figures
	// reserve is the free space at which the node begins to refuse writes.
	reserve int64
	full    bool
	// other is the part of Bytes that no move would copy.
	other int64
	// growth is what producers are expected to add soon.
	growth int64
	// incoming is what moves have yet to copy to it. outgoing is what they take away, with its growth.
	incoming, outgoing int64
}

func (v View) disk(n *metadata.Node) disk {
	heard := v.Board.Node(n.ID)
	d := disk{Figures: v.Board.Figures(n), reserve: heard.Reserve, full: heard.Full}
	if d.reserve == 0 {
		d.reserve = min(usualReserve, d.Capacity/10)
	}
	if heard.Incarnation == n.Incarnation {
		d.other = max(d.Bytes-heard.Held, 0)
	}
	return d
}

// disks describes every node's disk with its growth, and without any move.
func (v View) disks() map[ids.Node]disk {
	grows := map[ids.Node]int64{}
	for id, writes := range v.Board.Writes(v.Now) {
		if _, p := v.State.Partition(id); p != nil {
			for _, n := range p.Settled() {
				grows[n] += growth(writes)
			}
		}
	}
	disks := map[ids.Node]disk{}
	for _, n := range v.State.Nodes {
		d := v.disk(n)
		d.growth = grows[n.ID]
		disks[n.ID] = d
	}
	return disks
}

func (d disk) sized() bool { return d.Capacity > 0 && d.Capacity < boundless }

// space is 0 for a disk of unknown size.
func (d disk) space() int64 {
	if !d.sized() {
		return 0
	}
	return max(min(d.Bytes+d.Free, d.Capacity), 1)
}

// usualSpace is what a disk of unknown size is taken to have: the mean of the others.
func usualSpace(state *metadata.State, disks map[ids.Node]disk) int64 {
	var sum, count float64
	for _, n := range state.Staying() {
		if d := disks[n.ID]; d.sized() {
			sum += float64(d.space())
			count++
		}
	}
	return max(int64(sum/max(count, 1)), 1)
}

// keptFree is what moves leave free. It stays clear of the reserve, since producers go on writing.
func (d disk) keptFree() int64 {
	return max(int64(headroom*float64(d.space())), d.reserve+d.reserve/4)
}

// room is how much more the node can take with its headroom intact. It may be negative.
func (d disk) room() int64 {
	if !d.sized() {
		return boundless
	}
	return d.Free - d.incoming - d.keptFree()
}

// ease is the room that is left after the margin and the growth. A full node has less than none.
func (d disk) ease() int64 {
	ease := d.room() - int64(margin*float64(d.space())) - d.growth
	if d.full {
		return min(ease, -1)
	}
	return ease
}

// squeeze is the most that the node can take from a job that has had so many bytes before it. That is its
// room, or else too little to endanger it. A large job must not eat up a node's headroom in small bites.
func (d disk) squeeze(backlog int64) int64 {
	if d.full {
		return -1
	}
	return max(d.room(), (d.Free-d.reserve)/slight-d.incoming-backlog)
}

// filling reports whether the node has used up its headroom, or soon will.
func (d disk) filling() bool { return d.sized() && d.Free-d.growth < d.keptFree() }

// excess is what must still leave a node that is filling, for it to have its headroom and its margin.
func (d disk) excess() int64 {
	if !d.filling() {
		return 0
	}
	return max(-d.ease()-d.outgoing, 0)
}

// useAfter is the share of the disk that is in use once so many bytes have come, or 0 if its size is unknown.
func (d disk) useAfter(bytes int64) float64 {
	if !d.sized() {
		return 0
	}
	return float64(d.Capacity-d.Free+bytes) / float64(d.Capacity)
}

package drain

import (
	"math"

	"github.com/ebb/ebb/internal/metadata"
)

const (
	// headroom is the share of a receiver's space that moves leave free. Its space is what
	// it holds and what is free: other files on the same disk are not its to give up.
	headroom = 0.15
	// slight lets a small job into the headroom: all of it may take one part in so many of what is left.
	slight = 10
	// usualReserve is where a node that does not tell begins to refuse writes, unless its disk is small.
	usualReserve = 512 << 20
	// boundless is the room on a disk of unknown size.
	boundless = math.MaxInt64 / 4
)

// disk is a node's space, and what the moves that are known will add to it.
type disk struct {
	metadata.Figures
	// reserve is the free space at which the node begins to refuse writes.
	reserve  int64
	full     bool
	incoming int64
}

func (v View) disk(n *metadata.Node) disk {
	heard := v.Board.Node(n.ID)
	d := disk{Figures: v.Board.Figures(n), reserve: heard.Reserve, full: heard.Full}
	if d.reserve == 0 {
		d.reserve = min(usualReserve, d.Capacity/10)
	}
	return d
}

func (d disk) sized() bool { return d.Capacity > 0 }

// keptFree is what moves leave free. It stays clear of the reserve, since producers go on writing.
func (d disk) keptFree() int64 {
	share := int64(headroom * float64(min(d.Bytes+d.Free, d.Capacity)))
	return max(share, d.reserve+d.reserve/4)
}

// room is how much more the node can take with its headroom intact. It may be negative.
func (d disk) room() int64 {
	if !d.sized() {
		return boundless
	}
	return d.Free - d.incoming - d.keptFree()
}

func (d disk) fits(bytes int64) bool { return !d.full && bytes <= d.room() }

// hardlyNotices reports whether a job's bytes, with those on their way, are too few to endanger the node, however full it is.
func (d disk) hardlyNotices(bytes int64) bool {
	return !d.full && d.incoming+bytes <= (d.Free-d.reserve)/slight
}

// useAfter is the share of the disk that is in use once so many bytes have come, or 0 if its size is unknown.
func (d disk) useAfter(bytes int64) float64 {
	if !d.sized() {
		return 0
	}
	return float64(d.Capacity-d.Free+bytes) / float64(d.Capacity)
}

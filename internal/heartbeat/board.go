package heartbeat

import (
	"time"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
)

// Quiet is the silence after which a node is not counted on, though it is not fenced yet.
const Quiet = 3 * time.Second

// Board is the latest that was heard from each node. The zero value is empty.
// It has no lock, and even Node may write to it.
type Board struct {
	nodes   map[ids.Node]*Heard
	traffic traffic
}

// Heard is the latest from one node.
type Heard struct {
	Report
	At time.Time
	// Gone is an incarnation whose process is known to have ended.
	Gone ids.Incarnation

	// Held is the sum of its Sizes. Its Figures may have more, such as history that is in the shared store too.
	Held int64

	// These take the place of the lists in the Report.
	sizes  map[ids.Partition]Size
	logs   map[ids.Partition]Log
	copies map[ids.Partition]Copy
}

// Node returns what was heard from a node, which is a zero report if nothing was.
func (b *Board) Node(id ids.Node) *Heard {
	if b.nodes == nil {
		b.nodes = map[ids.Node]*Heard{}
	}
	if b.nodes[id] == nil {
		b.nodes[id] = &Heard{sizes: map[ids.Partition]Size{}, logs: map[ids.Partition]Log{}, copies: map[ids.Partition]Copy{}}
	}
	return b.nodes[id]
}

// Hear takes a report in.
func (b *Board) Hear(now time.Time, r Report) {
	h := b.Node(r.Node)
	if r.Incarnation < h.Incarnation {
		return
	}
	if r.AllSizes {
		clear(h.sizes)
		h.Held = 0
	}
	b.traffic.hear(now, r)
	for _, size := range r.Sizes {
		h.Held += size.Bytes - h.sizes[size.Partition].Bytes
		h.sizes[size.Partition] = size
		if size.Bytes == 0 && size.Rate == 0 {
			delete(h.sizes, size.Partition)
		}
	}
	clear(h.logs)
	for _, log := range r.Logs {
		h.logs[log.Partition] = log
	}
	clear(h.copies)
	for _, c := range r.Copies {
		h.copies[c.Partition] = c
	}
	r.Sizes = nil
	r.Logs = nil
	r.Copies = nil
	h.Report = r
	h.At = now
	h.Gone = 0
}

// Alive reports whether a node is up and has just been heard from.
func (b *Board) Alive(now time.Time, n *metadata.Node) bool { return n.Up && b.Speaks(now, n) }

// Speaks reports whether a node has just been heard from, though it may be fenced.
func (b *Board) Speaks(now time.Time, n *metadata.Node) bool {
	h := b.Node(n.ID)
	return h.Incarnation == n.Incarnation && h.Gone != n.Incarnation && now.Sub(h.At) < Quiet
}

// Figures returns a node's latest figures, or else the last that the metadata kept.
func (b *Board) Figures(n *metadata.Node) metadata.Figures {
	if h := b.Node(n.ID); h.Incarnation == n.Incarnation || n.Last == (metadata.Figures{}) {
		return h.Figures
	}
	return n.Last
}

// Size returns the leader's figures for a partition, or without one the largest copy's.
func (b *Board) Size(p *metadata.Partition) Size {
	if p.Leader != ids.NoNode {
		if size, ok := b.Node(p.Leader).sizes[p.ID]; ok {
			return size
		}
	}
	var size Size
	for _, n := range p.Settled() {
		size.Bytes = max(size.Bytes, b.Node(n).Holds(p.ID))
	}
	return size
}

// Holds returns the bytes that the node has of a partition.
func (h *Heard) Holds(id ids.Partition) int64 { return h.sizes[id].Bytes }

// Log returns the node's log of a partition that has no leader.
func (h *Heard) Log(p *metadata.Partition) (Log, bool) {
	log, ok := h.logs[p.ID]
	return log, ok && log.Epoch == p.Epoch
}

// Copy returns the node's progress with a partition that it was ordered to copy.
func (h *Heard) Copy(id ids.Partition) (Copy, bool) {
	c, ok := h.copies[id]
	return c, ok
}

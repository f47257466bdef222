package segment

import (
	"iter"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/record"
)

// Content is what one table is to hold. It points to memory of its maker's.
type Content struct {
	Extent
	// The table is built from batches, unless it exists already as whole.
	batches []record.Batch
	whole   []byte
}

// Plan divides adjacent parts of a log into tables.
type Plan struct {
	// TableBytes is the most that a table is built from, unless that is one batch.
	TableBytes int64
	Contents   []Content
}

// AddBatches takes the batches of an extent. They join the last table while that has room.
func (p *Plan) AddBatches(e Extent, batches iter.Seq[record.Batch]) {
	if len(p.Contents) == 0 || p.last().whole != nil {
		p.begin(e.From)
	}
	for b := range batches {
		if held := p.last().Bytes; held > 0 && held+int64(len(b)) > p.TableBytes {
			p.begin(p.last().Next)
		}
		c := p.last()
		c.batches = append(c.batches, b)
		c.count(b)
		c.Next = b.NextOffset()
		c.Arrived = max(c.Arrived, e.Arrived)
	}
	c := p.last()
	c.Next = e.Next
	c.Arrived = max(c.Arrived, e.Arrived)
}

// AddTable takes a table that has been checked, and will be written as it is.
func (p *Plan) AddTable(e Extent, whole []byte) {
	p.Contents = append(p.Contents, Content{Extent: e, whole: whole})
}

func (p *Plan) begin(from ids.Offset) {
	p.Contents = append(p.Contents, Content{Extent: Extent{From: from, Next: from, MaxTime: record.NoTimestamp}})
}

func (p *Plan) last() *Content { return &p.Contents[len(p.Contents)-1] }

package backup

import (
	"context"
	"errors"
	"fmt"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/logstate"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/replication/tier"
)

const (
	// objectBytes is the size of an object, as in a shared store.
	objectBytes = 16 << 20
	// A compacted log is copied afresh once its copy is more than twice its size, and slackBytes on top.
	slackBytes = 1 << 20
	// maxRestarts bounds how often compaction may overtake one copy.
	maxRestarts = 5
)

var errDeleted = errors.New("the topic was deleted")

// copier brings the objects of one log up to one cut after another.
type copier struct {
	source Source
	store  *tier.Store
	pace   *pace
	note   func(string)

	// copied lists the objects. They end at next, or will once pending is uploaded.
	copied  metadata.Remote
	pending *tier.Segment
	next    ids.Offset
	// epoch and lastCRC are those of the batch before next, once a cut is reached.
	epoch   ids.Epoch
	lastCRC uint32
	// purge is that of the latest excerpt.
	purge Purge
	// intact means that compaction had taken nothing from what was read for the latest cut.
	intact bool
	// losses is that of the latest cut.
	losses  Losses
	deleted bool
}

// adopt takes an earlier backup's objects over, if they are worth it. It says why not if some are missing.
func (c *copier) adopt(ctx context.Context, earlier, now Part) error {
	outgrown := now.Topic.Compacted && earlier.bytes() > 2*now.OnDisk+slackBytes
	if outgrown || earlier.End <= now.Start {
		return nil
	}
	if missing := c.store.CheckPresent(ctx, earlier.partition()); missing != nil {
		c.noteAfresh(ctx, now, missing.Error())
		return ctx.Err()
	}
	c.copied = earlier.Remote
	c.next = earlier.End
	c.epoch = earlier.Epoch
	c.lastCRC = earlier.LastCRC
	c.intact = true
	return nil
}

func (c *copier) noteAfresh(ctx context.Context, p Part, why string) {
	if ctx.Err() == nil {
		c.note(fmt.Sprintf("Copying %s afresh: %s.", p, why))
	}
}

// resume drops what has been copied, unless the cut's log goes on from that.
func (c *copier) resume(ctx context.Context, p Part) error {
	if c.empty() || c.next <= p.Start {
		c.restart(p.Start)
		return nil
	}
	last, err := c.source.Read(ctx, Read{Partition: p.ID, From: c.next - 1, End: c.next, Epoch: c.epoch, MaxBytes: 1})
	if err != nil {
		return err
	}
	otherBatch := len(last.Batches) > 0 && last.Batches.First().Whole() && last.Batches.First().CRC() != c.lastCRC
	// What compaction had taken gave way to records beyond the copy, and a loss may have taken those.
	heirsLost := !c.intact && c.losses != p.Losses
	if last.Diverged || otherBatch || heirsLost || c.next > p.End {
		c.noteAfresh(ctx, p, "its log is no longer the one that was copied before")
		c.restart(p.Start)
	}
	c.startAt(p.Start)
	return nil
}

func (c *copier) empty() bool { return c.next == c.copied.Start }

// reach copies up to the end of a cut's log, and lists the objects there.
func (c *copier) reach(ctx context.Context, p Part) error {
	err := c.copy(ctx, p)
	if errors.Is(err, errDeleted) {
		c.deleted = true
		return nil
	}
	if err != nil {
		return fmt.Errorf("%s: %w", p, err)
	}
	c.epoch = p.Epoch
	p.Remote = c.copied
	p.End = c.next
	p.LastCRC = c.lastCRC
	return nil
}

func (c *copier) copy(ctx context.Context, p Part) error {
	if err := c.resume(ctx, p); err != nil {
		return err
	}
	c.intact = true
	c.losses = p.Losses
	for restarts := 0; c.next < p.End; {
		e, err := c.source.Read(ctx, Read{Partition: p.ID, From: c.next, End: p.End, Epoch: p.Epoch, MaxBytes: c.pace.portion()})
		switch {
		case err != nil:
			return err
		case e.Deleted:
			return errDeleted
		case e.Diverged:
			return errors.New("its log has lost records while it was being copied; back up again")
		case e.Start > c.next:
			c.startAt(e.Start)
		case c.fits(e.Purge):
			c.purge = e.Purge
			if err := c.add(ctx, p, e.Stretch); err != nil {
				return err
			}
		case restarts == maxRestarts:
			return errors.New("compaction keeps dropping tombstones that are yet to be copied; raise the rate, or delete.retention.ms")
		default:
			restarts++
			c.restart(e.Start)
		}
	}
	return c.upload(ctx, p)
}

// startAt drops what retention has taken from the log.
func (c *copier) startAt(start ids.Offset) {
	if start >= c.next {
		c.restart(start)
		return
	}
	c.copied = c.copied.From(start)
}

func (c *copier) restart(start ids.Offset) {
	c.copied = metadata.Remote{Start: start}
	c.pending = nil
	c.next = start
}

// fits reports whether the copy can go on from a log that has purged so far. It cannot if it may have a value whose tombstone
// is gone, or a transaction whose marker is. Each replica compacts by itself, so below its purge only the same leader will do.
func (c *copier) fits(purge Purge) bool {
	return c.empty() || purge.Below <= c.next || purge == c.purge
}

func (c *copier) add(ctx context.Context, p Part, s Stretch) error {
	if err := s.Batches.Verify(); err != nil {
		return fmt.Errorf("at offset %d: %w", c.next, err)
	}
	if s.From != c.next || s.Next <= s.From {
		return fmt.Errorf("the cluster has sent [%d, %d) for offset %d", s.From, s.Next, c.next)
	}
	for b := range s.Batches.All() {
		c.intact = c.intact && b.Whole() && b.BaseOffset() <= c.next
		c.next = b.NextOffset()
		c.lastCRC = b.CRC()
	}
	c.intact = c.intact && c.next == s.Next
	c.next = s.Next
	if c.pending == nil {
		c.pending = tier.NewSegment(0)
	}
	c.pending.Add(logstate.Decided{Chunk: logstate.Chunk{From: s.From, Next: s.Next, Batches: s.Batches, Arrived: s.Arrived}})
	if err := c.pace.spend(ctx, len(s.Batches)); err != nil {
		return err
	}
	if c.pending.Bytes() < objectBytes {
		return nil
	}
	return c.upload(ctx, p)
}

// upload lists no aborts in an object, as no client reads it. A restored log learns them from the markers.
func (c *copier) upload(ctx context.Context, p Part) error {
	if c.pending == nil {
		return nil
	}
	end := logstate.Checkpoint{Start: c.next, ProducersAt: c.next}
	object, err := c.store.Upload(ctx, &metadata.Partition{ID: p.ID, Remote: &c.copied}, c.pending, end)
	if err != nil {
		return fmt.Errorf("cannot write to the destination: %w", err)
	}
	c.copied = c.copied.With(object)
	c.pending = nil
	return nil
}

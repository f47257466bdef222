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

	// copied lists the objects. They end at next, or will once pending is uploaded.
	copied  metadata.Remote
	pending *tier.Segment
	next    ids.Offset
	lastCRC uint32
	// purge is that of the latest excerpt.
	purge Purge
	// intact means that compaction had taken nothing from what was read for the latest cut.
	intact  bool
	deleted bool
}

// adopt goes on from an earlier backup's objects, if they are all there and the log is still theirs. Otherwise it says why not.
func (c *copier) adopt(ctx context.Context, earlier, now Part) (whyNot string, _ error) {
	outgrown := now.Topic.Compacted && earlier.bytes() > 2*now.OnDisk+slackBytes
	if outgrown || len(earlier.Objects) == 0 || earlier.End <= now.Start {
		return "", nil
	}
	if err := c.store.CheckPresent(ctx, earlier.partition()); err != nil {
		return err.Error(), ctx.Err()
	}
	last, err := c.source.Read(ctx, Read{Partition: now.ID, From: earlier.End - 1, End: earlier.End, Epoch: earlier.Epoch, MaxBytes: 1})
	if err != nil {
		return "", err
	}
	otherBatch := len(last.Batches) > 0 && last.Batches.First().Whole() && last.Batches.First().CRC() != earlier.LastCRC
	if last.Diverged || otherBatch || earlier.Start > now.Start {
		return "its log is no longer the one in the last backup", nil
	}
	c.copied = earlier.Remote
	c.next = earlier.End
	c.lastCRC = earlier.LastCRC
	return "", nil
}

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
	p.Remote = c.copied
	p.End = c.next
	p.LastCRC = c.lastCRC
	return nil
}

func (c *copier) copy(ctx context.Context, p Part) error {
	c.intact = true
	c.startAt(p.Start)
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
	empty := c.next == c.copied.Start
	return empty || purge.Below <= c.next || purge == c.purge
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

package backup

import (
	"context"
	"fmt"
	"slices"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/logstate"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/replication/tier"
)

// This file has what is special about the catalogues in a cluster's shared store, whose objects others write and delete.

// keptInStore is how many catalogues a shared store holds.
const keptInStore = 3

// Uploaded returns a cut with the objects that the metadata lists. Partitions upload one by one, so that fails, with the
// name of one that is behind, until all have passed the cut.
func Uploaded(cut Catalogue, state *metadata.State) (*Catalogue, error) {
	c := &cut
	c.Shared = true
	c.Topics = slices.DeleteFunc(slices.Clone(c.Topics), func(t Topic) bool { return state.TopicByID(t.ID) == nil })
	for i, t := range c.Topics {
		c.Topics[i].Logs = slices.Clone(t.Logs)
		c.Topics[i].Local = !state.TopicByID(t.ID).Config.Remote
	}
	for p := range c.Parts() {
		_, now := state.Partition(p.ID)
		p.OnDisk = 0
		p.Objects = now.Objects()
		if now.Remote != nil {
			p.startAt(now.Remote.Start)
		}
		switch {
		case p.Start == p.End || now.Uploaded() >= p.End:
		case !p.Topic.Local:
			return nil, fmt.Errorf("%s is uploaded to offset %d of %d", p, now.Uploaded(), p.End)
		case len(p.Objects) > 0:
			p.End = max(now.Uploaded(), p.Start)
		default:
			p.startAt(p.End) // It comes back empty, and uses no offset twice.
		}
	}
	return c, nil
}

// Publish adds a catalogue to a cluster's shared store, and removes the oldest.
func Publish(ctx context.Context, store *tier.Store, c *Catalogue) error {
	if err := store.Recognize(ctx); err != nil {
		return err
	}
	before, err := slots(ctx, store)
	if err != nil {
		return err
	}
	number, err := reserve(ctx, store, before)
	if err != nil {
		return err
	}
	if err := commit(ctx, store, number, c); err != nil {
		return err
	}
	kept := 1
	for _, s := range before {
		if !s.begun && kept < keptInStore {
			kept++
		} else if err := s.remove(ctx, store); err != nil {
			return err
		}
	}
	return nil
}

// catchUp brings a log in line with the store: without the objects that have expired since the catalogue, and with those
// that were uploaded since. Beyond the cut it takes nothing of any transaction, whose other parts may be missing.
// It returns what is missing, though nothing is known to have deleted it. A deletion of records since the catalogue would look the same.
func catchUp(ctx context.Context, store *tier.Store, p Part, note func(string)) (gaps []string, _ error) {
	listedStart := p.Start
	vanished, err := store.Vanished(ctx, p.partition())
	if err != nil {
		return nil, err
	}
	p.startAt(vanished)
	if !p.Topic.Local {
		unlisted, err := store.Unlisted(ctx, p.partition(), nil)
		if err != nil {
			return nil, err
		}
		if beyond := p.extend(unlisted); beyond != ids.NoOffset {
			gaps = append(gaps, fmt.Sprintf("%s lacks the objects for offsets %d to %d, and so is restored without its later ones",
				p, p.partition().Uploaded(), beyond-1))
		}
	}
	switch {
	case p.Start == listedStart:
	case p.Topic.keepsAll():
		gaps = append(gaps, fmt.Sprintf("%s lacks the objects for offsets %d to %d, which its retention kept", p, listedStart, p.Start-1))
	default:
		note(fmt.Sprintf("%s starts at offset %d, not %d: the objects before that have expired or were removed.", p, p.Start, listedStart))
	}
	if p.Topic.Local {
		return gaps, nil
	}
	return gaps, p.endBeforeTransactions(ctx, store)
}

func (t *Topic) keepsAll() bool {
	return t.Retention[retentionSetting] == "-1" && t.Retention["retention.bytes"] == "-1"
}

// endBeforeTransactions raises the log's end to that of its objects, or to the first batch of a transaction before that.
func (p Part) endBeforeTransactions(ctx context.Context, store *tier.Store) error {
	for uploaded := p.partition().Uploaded(); p.End < uploaded; {
		chunk, err := store.Block(ctx, p.partition(), p.End, uploaded)
		if err != nil {
			return err
		}
		for b := range chunk.Batches.All() {
			if b.Transactional() {
				p.End = max(p.End, b.BaseOffset())
				return nil
			}
		}
		p.End = chunk.Next
	}
	return nil
}

// extend adds the objects that go on from the listed ones. An upload that never counted has committed records too, so they may overlap.
// If it stops at a hole, it returns where the objects beyond that begin, and otherwise NoOffset.
func (p Part) extend(unlisted []tier.Unlisted) (beyond ids.Offset) {
	epochs := logstate.Epochs{{Epoch: p.Epoch, Start: p.End - 1}}
	shared := p.End - 1
	for {
		next := p.partition().Uploaded()
		candidates := slices.DeleteFunc(slices.Clone(unlisted), func(u tier.Unlisted) bool {
			return u.Unreadable || u.Depth > 0 || u.Next <= next || epochs.Contradict(u.Epochs, shared)
		})
		if len(candidates) == 0 {
			return ids.NoOffset
		}
		first := slices.MinFunc(candidates, func(a, b tier.Unlisted) int { return int(a.From - b.From) })
		switch {
		case first.From <= next:
		case len(p.Objects) == 0:
			p.startAt(first.From)
		default:
			return first.From
		}
		p.Objects = append(slices.Clip(p.Objects), first.Object)
		epochs, shared = first.Epochs, first.Next-1
	}
}

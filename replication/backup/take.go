package backup

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/replication/tier"
)

// maxCuts bounds how often a backup takes a later cut because compaction has passed the last one.
const maxCuts = 20

// Options are those of a backup.
type Options struct {
	// Rate is in bytes a second. Without a positive one there is no limit.
	Rate int64
	// Keep, unless it is 0, is how many backups the destination holds afterwards.
	Keep int
	// Full uses no object of an earlier backup.
	Full bool
	// Note hears what the operator should know. It may be called from several goroutines.
	Note func(string)
}

// Taken describes a backup that has just been written.
type Taken struct {
	Summary
	// Copied is the size of the records that were new, and Removed has the earlier backups that have gone.
	Copied  int64 `json:"copied_bytes"`
	Removed []int `json:"removed"`
}

// Take writes a backup of a cluster.
func Take(ctx context.Context, source Source, to Place, options Options) (Taken, error) {
	// A cluster that refuses leaves no trace in the destination.
	first, err := source.Cut(ctx)
	if err != nil {
		return Taken{}, err
	}
	store, err := to.openDestination(ctx, first.Cluster)
	if err != nil {
		return Taken{}, err
	}
	defer store.Close()
	held, err := acquire(ctx, store)
	if err != nil {
		return Taken{}, err
	}
	defer held.release(ctx)
	var keeping sync.WaitGroup
	defer keeping.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	keeping.Go(func() { held.keep(ctx) })

	if err := to.claim(ctx, store, first.Cluster); err != nil {
		return Taken{}, err
	}
	t := &taker{Options: options, source: source, cluster: first.Cluster, store: store, lock: held}
	t.pace = newPace(options.Rate, options.Note)
	return t.take(ctx)
}

// taker is one backup, in a destination that it has locked.
type taker struct {
	Options
	source  Source
	cluster string
	store   *tier.Store
	lock    *lock
	pace    *pace
	// earlier has the logs of the last backup. A topic that is created again has another id, and so finds none there.
	earlier map[ids.Partition]Part
	copiers map[ids.Partition]*copier
}

func (t *taker) take(ctx context.Context) (Taken, error) {
	before, err := slots(ctx, t.store)
	if err != nil {
		return Taken{}, err
	}
	if err := t.findEarlier(ctx, before); err != nil {
		return Taken{}, err
	}
	number, err := reserve(ctx, t.store, before)
	if err != nil {
		return Taken{}, err
	}
	c, err := t.copyAll(ctx)
	if err == nil {
		err = t.lock.check(ctx)
	}
	if err == nil {
		err = commit(ctx, t.store, number, c)
	}
	if err != nil {
		return Taken{}, fmt.Errorf("backup %d is unfinished: %w", number, err)
	}
	taken := Taken{Summary: summarise(number, c), Copied: t.pace.moved.Load()}
	if len(c.Restoring) > 0 {
		t.Note(fmt.Sprintf("Leaving out the topics that are half restored, and keeping every earlier backup for them: %s.",
			strings.Join(c.Restoring, ", ")))
		t.Keep = 0
	}
	taken.Removed, err = t.prune(ctx)
	if err != nil {
		return taken, fmt.Errorf("backup %d is written, but what it replaces could not be removed: %w", number, err)
	}
	return taken, nil
}

func (t *taker) findEarlier(ctx context.Context, before []slot) error {
	t.earlier = map[ids.Partition]Part{}
	if t.Full {
		return nil
	}
	for _, s := range before {
		c, err := s.read(ctx, t.store)
		if _, useless := errors.AsType[Refusal](err); useless {
			continue
		}
		if err != nil {
			return err
		}
		for p := range c.Parts() {
			t.earlier[p.ID] = p
		}
		break
	}
	return nil
}

// copyAll returns a cut with all its objects.
//
// Compaction may drop a record in favour of one beyond the cut, and the backup would then have neither. What was read before a
// cut has given way only to records below it. So the compacted logs go first, and later cuts are taken until the
// stretch from one cut to the next is found untouched.
func (t *taker) copyAll(ctx context.Context) (*Catalogue, error) {
	t.copiers = map[ids.Partition]*copier{}
	for range maxCuts {
		c, err := t.source.Cut(ctx)
		if err != nil {
			return nil, err
		}
		if c.Cluster != t.cluster {
			return nil, fmt.Errorf("the nodes are now those of cluster %s", c.Cluster)
		}
		var compacted, others []Part
		for p := range c.Parts() {
			if p.Topic.Compacted {
				compacted = append(compacted, p)
			} else {
				others = append(others, p)
			}
		}
		if err := t.reach(ctx, compacted); err != nil {
			return nil, err
		}
		if slices.ContainsFunc(compacted, func(p Part) bool { return !t.copiers[p.ID].intact }) {
			continue
		}
		if err := t.reach(ctx, others); err != nil {
			return nil, err
		}
		t.dropDeleted(&c)
		return &c, nil
	}
	return nil, fmt.Errorf("compaction has overtaken it %d times; raise the rate, or min.compaction.lag.ms of the busiest compacted topics",
		maxCuts)
}

func (t *taker) reach(ctx context.Context, parts []Part) error {
	fresh := map[ids.Partition]bool{}
	for _, p := range parts {
		if t.copiers[p.ID] == nil {
			t.copiers[p.ID] = &copier{source: t.source, store: t.store, pace: t.pace, note: t.Note}
			fresh[p.ID] = true
		}
	}
	return eachPart(ctx, slices.Values(parts), func(ctx context.Context, p Part) error {
		c := t.copiers[p.ID]
		if earlier, known := t.earlier[p.ID]; known && fresh[p.ID] {
			if err := c.adopt(ctx, earlier, p); err != nil {
				return err
			}
		}
		return c.reach(ctx, p)
	})
}

func (t *taker) dropDeleted(c *Catalogue) {
	deleted := map[ids.Topic]bool{}
	for id, copier := range t.copiers {
		deleted[id.Topic] = deleted[id.Topic] || copier.deleted
	}
	c.Topics = slices.DeleteFunc(c.Topics, func(topic Topic) bool {
		if deleted[topic.ID] {
			t.Note(fmt.Sprintf("Leaving out %s, which was deleted meanwhile.", topic.Name))
		}
		return deleted[topic.ID]
	})
}

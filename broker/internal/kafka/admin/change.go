package admin

import (
	"cmp"
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"golang.org/x/sync/errgroup"

	"github.com/ebb/ebb/broker/internal/kafka/codes"
	"github.com/ebb/ebb/broker/internal/kafka/conn"
	"github.com/ebb/ebb/internal/metadata"
)

// change is one item of a request: a command, or why there is none.
type change struct {
	command metadata.Command
	err     error
	// moot marks an item that succeeds with nothing to do.
	moot bool
}

// commit proposes the changes that have no error yet, or only checks them, and notes each outcome.
func (c Cluster) commit(ctx context.Context, changes []change, validateOnly bool) {
	var sound []*change
	var commands []metadata.Command
	for i := range changes {
		item := &changes[i]
		if item.err == nil {
			item.err = ctx.Err()
		}
		if create := item.command.CreateTopic; create != nil {
			create.Heritage = c.Metadata.State().HeritageOf(create.Name)
		}
		if item.err != nil || item.moot {
			continue
		}
		// What would be refused anyway stays out of the log.
		item.err = c.Metadata.State().Check(item.command)
		if item.err == nil {
			sound = append(sound, item)
			commands = append(commands, item.command)
		}
	}
	var all errgroup.Group
	all.SetLimit(conn.MaxConcurrentChanges)
	for i, err := range c.Placer.Place(ctx, commands, validateOnly) {
		item := sound[i]
		item.err = cmp.Or(err, ctx.Err())
		if item.err != nil || validateOnly {
			continue
		}
		all.Go(func() error {
			_, item.err = c.Metadata.Propose(ctx, item.command)
			return nil
		})
	}
	_ = all.Wait() // each has put its error in its change
}

// commitOne is commit for a request that makes one change of all its items.
func (c Cluster) commitOne(ctx context.Context, one change) error {
	changes := []change{one}
	c.commit(ctx, changes, false)
	return changes[0].err
}

// refuseRepeats fails all changes whose subject is named more than once, as their sequence would be chance.
func refuseRepeats[K comparable](changes []change, subject func(i int) K) {
	count := map[K]int{}
	for i := range changes {
		count[subject(i)]++
	}
	for i := range changes {
		if count[subject(i)] > 1 {
			changes[i].err = namedTwice()
		}
	}
}

func namedTwice() error {
	return codes.Refuse(kerr.InvalidRequest, "the request names it more than once")
}

// costOfTrial is the memory of trying out topics of so many partitions at most. Each is tried on a copy of the state, one after another.
func costOfTrial(partitions int32) int {
	return conn.PerDescribed * int(min(partitions, metadata.MaxPartitions))
}

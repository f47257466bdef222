package kafka

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"golang.org/x/sync/errgroup"

	"github.com/ebb/ebb/internal/metadata"
)

// change is one item of an admin request: a command, or why there is none.
type change struct {
	command metadata.Command
	err     error
	// moot marks an item that succeeds with nothing to do.
	moot bool
}

// commit proposes the changes that have no error yet, or only checks them, and
// notes each outcome. The quorum takes proposals from any node, so no client
// is ever sent on to the controller.
func (srv *Server) commit(ctx context.Context, changes []change, validateOnly bool) {
	var all errgroup.Group
	all.SetLimit(maxConcurrentChanges)
	for i := range changes {
		c := &changes[i]
		if c.err == nil {
			c.err = ctx.Err()
		}
		if create := c.command.CreateTopic; create != nil {
			create.Heritage = srv.cfg.Metadata.State().HeritageOf(create.Name)
		}
		if c.err == nil && !c.moot {
			// What would be refused anyway stays out of the log.
			c.err = srv.cfg.Metadata.State().Check(c.command)
		}
		if c.err == nil && !c.moot && !validateOnly {
			all.Go(func() error {
				_, c.err = srv.cfg.Metadata.Propose(ctx, c.command)
				return nil
			})
		}
	}
	_ = all.Wait() // each has put its error in its change
}

// refuseRepeats fails all changes whose subject is named more than once, as their order would be chance.
func refuseRepeats[K comparable](changes []change, subject func(i int) K) {
	count := map[K]int{}
	for i := range changes {
		count[subject(i)]++
	}
	for i := range changes {
		if count[subject(i)] > 1 {
			changes[i].err = refuse(kerr.InvalidRequest, "the request names it more than once")
		}
	}
}

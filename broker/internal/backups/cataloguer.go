package backups

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/await"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/problem"
	"github.com/ebb/ebb/internal/release"
	"github.com/ebb/ebb/internal/units"
	"github.com/ebb/ebb/replication/backup"
)

const (
	// lookEvery is how often the controller looks whether a catalogue is due, or its uploads are done.
	lookEvery = time.Second
	// cutEvery is how often it takes a cut while the metadata stands still, which says nothing of groups' offsets.
	// It also waits so long after a failure, since each try holds markers back.
	cutEvery = 10 * time.Second
	// staleAfter is how long the catalogue may fail to advance before the status says so.
	staleAfter = 5 * time.Minute

	staleNotice     = "backups: catalogue"
	restoringNotice = "backups: restoring"
)

// Run does the controller's part, whenever this node is that, until ctx ends.
func (n *Node) Run(ctx context.Context) {
	var c *cataloguer
	await.Every(ctx, lookEvery, func() {
		state := n.cluster.Metadata.State()
		controls := n.cluster.Metadata.Leader() == n.Node && state.Level.Has(release.Backups)
		if controls {
			n.nameRestoring(state)
		} else {
			n.Notices.Withdraw(restoringNotice)
		}
		if !controls || state.Settings.Store.URL == "" {
			c = nil
			n.Notices.Withdraw(staleNotice)
			return
		}
		if c == nil || c.store != state.Settings.Store {
			c = &cataloguer{cluster: n.cluster, store: state.Settings.Store, current: time.Now()}
		}
		c.step(ctx, state)
		n.nameStale(c)
	})
}

func (n *Node) nameRestoring(state *metadata.State) {
	for _, t := range state.Topics {
		if t.Restoring != "" {
			n.Notices.Post(restoringNotice, problem.Notice{Cause: problem.Cause{
				Code:   api.WritesBlocked,
				What:   fmt.Sprintf("clients cannot use the topics that are being restored from %s, such as %s", t.Restoring, t.Name),
				Remedy: "if that `ebb restore` has ended, run it again, or delete those topics",
			}})
			return
		}
	}
	n.Notices.Withdraw(restoringNotice)
}

func (n *Node) nameStale(c *cataloguer) {
	if c.obstacle == nil || time.Since(c.current) < staleAfter {
		n.Notices.Withdraw(staleNotice)
		return
	}
	n.Notices.Post(staleNotice, problem.Notice{Cause: problem.Cause{
		Code: api.StoreDown,
		What: fmt.Sprintf("node %d has not renewed the catalogue in the shared store for over %s: %v",
			n.Node, units.Duration(staleAfter), c.obstacle),
		Remedy: "bring the partition back, end its oldest transaction, or mend the store; until then a rebuilt cluster would be as old",
	}})
}

// cataloguer takes a cut, waits until the uploads have passed it, and writes its catalogue into the shared store.
type cataloguer struct {
	cluster Cluster
	store   metadata.Store

	// cut is nil unless one waits for uploads. cutAt is when the last was tried, and cutIn the metadata before that.
	cut   *backup.Catalogue
	cutAt time.Time
	cutIn *metadata.State
	// published is the last catalogue, without its time. current is when the store was last found up to date.
	published *backup.Catalogue
	current   time.Time
	// obstacle is why the last step wrote no catalogue.
	obstacle error
}

func (c *cataloguer) step(ctx context.Context, state *metadata.State) {
	if c.cut == nil {
		prompted := c.obstacle == nil && differ(c.cutIn, state)
		if !prompted && time.Since(c.cutAt) < cutEvery {
			return
		}
		c.cutAt, c.cutIn = time.Now(), state
		cut, err := c.cluster.Cut(ctx)
		if err != nil {
			c.obstacle = err
			c.cutAt = time.Now()
			return
		}
		c.cut = &cut
	}
	c.obstacle = c.publish(ctx)
	if c.obstacle == nil {
		c.cut = nil
		c.current = time.Now()
	}
}

var (
	errLossAccepted = errors.New("a loss was accepted after the last cut")
	errStoreDown    = errors.New("the store fails")
)

func (c *cataloguer) publish(ctx context.Context) error {
	state := c.cluster.Metadata.State()
	if lossSince(c.cutIn, state) {
		c.cut = nil // A log may never reach its end again, or do so with other records.
		return errLossAccepted
	}
	catalogue, err := backup.Uploaded(*c.cut, state)
	if err != nil {
		return err
	}
	timeless := *catalogue
	timeless.Taken = time.Time{}
	if reflect.DeepEqual(&timeless, c.published) {
		return nil
	}
	access := c.cluster.Replicas.SharedStore()
	if access.Down() {
		return errStoreDown
	}
	store, err := access.Store()
	if err == nil {
		err = backup.Publish(ctx, store, catalogue)
	}
	if err == nil {
		c.published = &timeless
	}
	return err
}

// differ reports whether anything has changed that a catalogue holds. Topics change with each upload too.
func differ(before, now *metadata.State) bool {
	same := before != nil && slices.Equal(before.Topics, now.Topics) && maps.Equal(before.Chosen, now.Chosen) &&
		slices.Equal(before.Users, now.Users) && slices.Equal(before.ACLs, now.ACLs) && slices.Equal(before.Quotas, now.Quotas)
	return !same
}

func lossSince(before, now *metadata.State) bool {
	for id := range now.Changes(before) {
		_, was := before.Partition(id)
		_, is := now.Partition(id)
		if was != nil && is != nil && was.LossEpoch != is.LossEpoch {
			return true
		}
	}
	return false
}

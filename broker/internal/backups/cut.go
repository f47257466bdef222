package backups

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"time"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/peer"
	"github.com/ebb/ebb/replication/backup"
)

// releaseFor bounds the calls that let markers go on. A hold that is not released lapses.
const releaseFor = 2 * time.Second

var errCoordinatorMoved = errors.New("a coordinator of transactions has moved during the cut")

// Cut implements backup.Source. While it notes the offsets and the ends, no coordinator begins to mark a transaction, and
// none is in the middle of that. Producers and consumers go on.
func (c Cluster) Cut(ctx context.Context) (backup.Catalogue, error) {
	ctx, cancel := context.WithTimeout(ctx, leaderFor)
	defer cancel()
	before, err := c.fresh(ctx)
	if err != nil {
		return backup.Catalogue{}, err
	}
	// A cut that cannot succeed holds nobody up.
	if _, err := byLeader(before, before.Topics...); err != nil {
		return backup.Catalogue{}, err
	}
	holds := holdsFor(before)
	// No coordinator holds its markers back while another has one that is stuck.
	if _, err := askAll(ctx, c.Transport, askMarked, holds); err != nil {
		return backup.Catalogue{}, err
	}
	var cut backup.Catalogue
	_, err = askAll(ctx, c.Transport, askHold, holds)
	if err == nil {
		cut, err = c.note(ctx)
	}
	unbroken := c.release(ctx, holds)
	if err == nil {
		err = unbroken
	}
	if err != nil {
		return backup.Catalogue{}, err
	}
	// A successor was not asked to hold.
	after, err := c.fresh(ctx)
	if err == nil && !slices.Equal(coordinatorEpochs(before), coordinatorEpochs(after)) {
		err = errCoordinatorMoved
	}
	return cut, err
}

func coordinators(state *metadata.State) []*metadata.Partition {
	if t := state.Topic(metadata.TransactionsTopic); t != nil && t.Internal() {
		return t.Partitions
	}
	return nil
}

func holdsFor(state *metadata.State) map[ids.Node]hold {
	token := rand.Text()
	holds := map[ids.Node]hold{}
	for _, p := range coordinators(state) {
		holds[p.Leader] = hold{Token: token, Partitions: append(holds[p.Leader].Partitions, p.ID)}
	}
	return holds
}

func coordinatorEpochs(state *metadata.State) (epochs []ids.Epoch) {
	for _, p := range coordinators(state) {
		epochs = append(epochs, p.Epoch)
	}
	return epochs
}

func (c Cluster) release(ctx context.Context, holds map[ids.Node]hold) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), releaseFor)
	defer cancel()
	_, err := askAll(ctx, c.Transport, askRelease, holds)
	return err
}

// note is called while markers are held. It reads the metadata only then, so as to know every topic of a transaction that is marked.
func (c Cluster) note(ctx context.Context) (backup.Catalogue, error) {
	state, err := c.fresh(ctx)
	if err != nil {
		return backup.Catalogue{}, err
	}
	cut := backup.Describe(state, time.Now())
	logs := map[ids.Partition]*backup.Log{}
	for p := range cut.Parts() {
		logs[p.ID] = p.Log
	}
	var topics []*metadata.Topic
	for _, t := range cut.Topics {
		topics = append(topics, state.TopicByID(t.ID))
	}
	// The offsets come first. Whatever a consumer has written before it committed is then below the ends.
	commits, err := askLeaders(ctx, c, askCommits, state, state.Topic(metadata.OffsetsTopic))
	if err != nil {
		return backup.Catalogue{}, err
	}
	ends, err := askLeaders(ctx, c, askEnds, state, topics...)
	if err != nil {
		return backup.Catalogue{}, err
	}
	for _, e := range ends {
		*logs[e.Partition] = e.Log
	}
	slices.SortFunc(commits, func(a, b commit) int { return bytes.Compare(a.Group, b.Group) })
	for _, saved := range commits {
		if log := logs[saved.Partition]; log != nil {
			log.Commits = append(log.Commits, saved.Commit)
		}
	}
	return cut, nil
}

func askLeaders[A any](
	ctx context.Context, c Cluster, method peer.Method[[]ids.Partition, []A], state *metadata.State, topics ...*metadata.Topic,
) ([]A, error) {
	led, err := byLeader(state, topics...)
	if err != nil {
		return nil, err
	}
	return askAll(ctx, c.Transport, method, led)
}

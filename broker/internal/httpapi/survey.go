package httpapi

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/ebb/ebb/broker/internal/transactions"
	"github.com/ebb/ebb/internal/await"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/peer"
	"github.com/ebb/ebb/internal/release"
)

// A transaction hangs if a partition has it open, and no coordinator will send a marker for it. To abort any other in one partition
// would tear it. Partitions and coordinators cannot be asked at one instant, so a survey asks the partitions, then every coordinator,
// and then the partitions again. A coordinator forgets a transaction only once its markers are committed, so one that was open
// both times, and that no coordinator had in between, hangs.
//
// Kafka's APIs would not do for this, since they hide the ids that their caller may not describe.

const (
	askOpen       peer.Method[struct{}, []transactions.Open]               = "open-transactions"
	askUnfinished peer.Method[[]ids.Partition, []transactions.Description] = "unfinished-transactions"

	// handoverPause is the wait before leaders are asked again, of which one may have just handed over.
	handoverPause = 100 * time.Millisecond
)

// survey is what the cluster has of transactions.
type survey struct {
	state      *metadata.State
	unfinished []transactions.Description
	// open is what the partitions had at first, and hanging is part of that. Both have the oldest first.
	open, hanging []transactions.Open
	// allCoordinators and allPartitions mean that each has answered. Without the first, nothing is known to hang.
	allCoordinators, allPartitions bool
}

func (sv survey) complete() bool { return sv.allCoordinators && sv.allPartitions }

// transactionalState returns fresh metadata, if its level has transactions. Below that level no node may be asked about them.
func (s *server) transactionalState(ctx context.Context) (*metadata.State, error) {
	state, err := s.freshState(ctx)
	if err != nil {
		return nil, err
	}
	return state, state.Allow(release.Transactions)
}

// survey outlasts a handover.
func (s *server) survey(ctx context.Context) (survey, error) {
	for began := time.Now(); ; await.Pause(ctx, handoverPause) {
		sv, err := s.surveyOnce(ctx)
		if err != nil || sv.complete() || time.Since(began) > gatherFor/2 {
			return sv, err
		}
	}
}

func (s *server) surveyOnce(ctx context.Context) (sv survey, err error) {
	sv.state, err = s.transactionalState(ctx)
	if err != nil {
		return sv, err
	}
	sv.open, sv.allPartitions = s.gatherOpen(ctx, sv.state)
	// The transactions topic may be younger than the metadata that was read before.
	sv.state, err = s.freshState(ctx)
	if err != nil {
		return sv, err
	}
	sv.unfinished, sv.allCoordinators = s.gatherUnfinished(ctx, sv.state)
	suspects := unclaimed(sv.open, sv.unfinished)
	if !sv.allCoordinators || len(suspects) == 0 {
		return sv, nil
	}
	later, all := s.gatherOpen(ctx, sv.state)
	sv.allPartitions = sv.allPartitions && all
	sv.hanging = slices.DeleteFunc(later, func(o transactions.Open) bool { return !suspects[o] })
	return sv, nil
}

// unclaimed returns the open transactions that none of the unfinished ones has.
func unclaimed(open []transactions.Open, unfinished []transactions.Description) map[transactions.Open]bool {
	byPartition := map[ids.Partition][]*transactions.Description{}
	for i, d := range unfinished {
		for _, id := range d.Partitions {
			byPartition[id] = append(byPartition[id], &unfinished[i])
		}
	}
	found := map[transactions.Open]bool{}
	for _, o := range open {
		if !slices.ContainsFunc(byPartition[o.Partition], func(d *transactions.Description) bool { return d.MayEnd(o) }) {
			found[o] = true
		}
	}
	return found
}

// gatherOpen asks every leader, and reports whether each partition has one that has answered.
func (s *server) gatherOpen(ctx context.Context, state *metadata.State) (open []transactions.Open, all bool) {
	leaders := map[ids.Node]struct{}{}
	for _, p := range state.Partitions() {
		leaders[p.Leader] = struct{}{}
	}
	open, all = gatherLists(ctx, s.Transport, askOpen, leaders)
	slices.SortFunc(open, func(a, b transactions.Open) int {
		return cmp.Or(cmp.Compare(a.Began, b.Began), a.Partition.Compare(b.Partition), cmp.Compare(a.Producer, b.Producer))
	})
	return open, all
}

// gatherUnfinished names its partitions to each coordinator, so that none is missed while it moves.
func (s *server) gatherUnfinished(ctx context.Context, state *metadata.State) (unfinished []transactions.Description, all bool) {
	led := map[ids.Node][]ids.Partition{}
	for _, p := range coordinating(state) {
		led[p.Leader] = append(led[p.Leader], p.ID)
	}
	unfinished, all = gatherLists(ctx, s.Transport, askUnfinished, led)
	slices.SortFunc(unfinished, func(a, b transactions.Description) int { return cmp.Compare(a.ID, b.ID) })
	return unfinished, all
}

// coordinating returns the partitions of the transactions topic, of which there are none before the first transactional producer.
func coordinating(state *metadata.State) []*metadata.Partition {
	if t := state.Topic(metadata.TransactionsTopic); t != nil && t.Internal() {
		return t.Partitions
	}
	return nil
}

// gatherLists joins the answers of some leaders, and reports whether it has all. NoNode counts as one that does not answer.
func gatherLists[Q, A any](ctx context.Context, t *peer.Transport, method peer.Method[Q, []A], questions map[ids.Node]Q) ([]A, bool) {
	due := len(questions)
	delete(questions, ids.NoNode)
	answers := gather(ctx, t, method, questions)
	var joined []A
	for _, answer := range answers {
		joined = append(joined, answer...)
	}
	return joined, len(answers) == due
}

package membership

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/ebb/ebb/internal/await"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/peer"
)

// askMarks returns the marks that a node's copy of the metadata has for a disk:
// the one that it had on disk at its start, and the one that it has now.
const askMarks peer.Method[ids.Disk, []metadata.Mark] = "join.marks"

func (m *Membership) serveMarks(_ context.Context, disk ids.Disk) ([]metadata.Mark, error) {
	marks := []metadata.Mark{m.stored.Marks[disk]}
	if state := m.Quorum.State(); state != nil {
		marks = append(marks, state.Marks[disk])
	}
	return marks, nil
}

// checkRecords has the records count as wiped if they are behind a committed mark.
func (j *Joiner) checkRecords(committed metadata.Mark) (wentBack bool, err error) {
	own := j.ledger.Mark()
	wentBack, err = j.ledger.Check(committed)
	if wentBack {
		j.logger.Error("the records here have gone back in time, as after a restore from an older copy; "+
			"they are kept, but count as incomplete until they have caught up", "mark", own, "expected", committed)
	}
	return wentBack, err
}

// checkWithOthers asks other nodes for the mark of this node's disk, and returns those that
// do not answer. If the directory has gone back, its copy of the metadata has
// forgotten votes and entries too, and is retired unless it knew of the mark as it was stored.
func (j *Joiner) checkWithOthers(
	ctx context.Context, via *peer.Transport, others []ids.Node, stored *metadata.State,
) ([]ids.Node, error) {
	disk := j.ledger.Disk()
	type reply struct {
		marks []metadata.Mark
		err   error
	}
	replies := inParallel(ctx, askTimeout, others, func(ctx context.Context, other ids.Node) reply {
		marks, err := askMarks.Call(ctx, via, other, disk)
		return reply{marks, err}
	})
	var silent []ids.Node
	for i, r := range replies {
		if r.err != nil && !keepsNoMarks(r.err) {
			silent = append(silent, others[i])
		}
		for _, mark := range r.marks {
			wentBack, err := j.checkRecords(mark)
			switch {
			case err != nil:
				return nil, err
			case wentBack && stored.Marks[disk] >= mark:
				return nil, errRecordsWentBack
			case wentBack:
				member := via.Self().Member
				return nil, j.retire(member, errors.New("the data directory has gone back in time"), func(id *identity) {
					id.WasOnlyVoter = slices.Equal(stored.Voters, []ids.Member{member})
				})
			}
		}
	}
	return silent, nil
}

var errRecordsWentBack = fmt.Errorf("the records have gone back in time: %w", ErrRejoin)

// checkWithLatecomers asks every member once, whenever it turns up. A quorum
// that was restored together with this node cannot know that the node has gone back.
func (m *Membership) checkWithLatecomers() {
	var unasked []ids.Node
	for _, n := range m.Quorum.State().Members() {
		if n.ID != m.Node {
			unasked = append(unasked, n.ID)
		}
	}
	for len(unasked) > 0 {
		var err error
		unasked, err = m.joiner.checkWithOthers(m.alive, m.Transport, unasked, m.stored)
		if err != nil {
			m.end(err)
		}
		unasked = slices.DeleteFunc(unasked, func(id ids.Node) bool { return m.Quorum.State().Node(id).Removed })
		if !await.Pause(m.alive, askTimeout/2) {
			return
		}
	}
}

// markStart raises the disk's mark and commits it before the incarnation takes a write,
// so that every copy of the directory from before this start is behind.
func (m *Membership) markStart(ctx context.Context) error {
	ledger := m.joiner.ledger
	if err := ledger.Begin(m.Transport.Self().Generation, ids.Random[uint64]()); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, admitTimeout)
	defer cancel()
	// If the quorum has just gone, or the cluster's level has no marks, heartbeats bring the mark to a later controller.
	_, _ = m.Quorum.Propose(ctx, metadata.Command{Mark: metadata.Marks{ledger.Disk(): ledger.Mark()}})
	return nil
}

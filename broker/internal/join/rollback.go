package join

import (
	"context"
	"errors"

	"github.com/ebb/ebb/internal/cluster"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/peer"
)

// askMark returns the mark that a node's copy of the metadata has for a disk.
const askMark peer.Method[ids.Disk, cluster.Mark] = "join.mark"

func (m *Membership) serveMark(_ context.Context, disk ids.Disk) (cluster.Mark, error) {
	if state := m.Quorum.State(); state != nil {
		return state.Marks[disk], nil
	}
	return 0, nil
}

// checkRecords has the records count as wiped if they are behind a committed mark.
func (j *Joiner) checkRecords(committed cluster.Mark) (wentBack bool, err error) {
	own := j.ledger.Mark()
	wentBack, err = j.ledger.Check(committed)
	if wentBack {
		j.logger.Error("the records here have gone back in time, as after a restore from an older copy; "+
			"they are kept, but count as incomplete until they have caught up", "mark", own, "expected", committed)
	}
	return wentBack, err
}

// checkWithOthers asks for the store's mark before raft runs. If the directory
// has gone back, its copy of the metadata has forgotten votes and entries too.
func (j *Joiner) checkWithOthers(ctx context.Context, scout *peer.Transport, others []peer.Hello) error {
	disk := j.ledger.Disk()
	var committed cluster.Mark
	for _, mark := range inParallel(ctx, askTimeout, others, func(ctx context.Context, other peer.Hello) cluster.Mark {
		mark, _ := askMark.Call(ctx, scout, other.Node, disk) // The records are checked again when the run registers.
		return mark
	}) {
		committed = max(committed, mark)
	}
	wentBack, err := j.checkRecords(committed)
	metadataKnew := j.log.State() == nil || j.log.State().Marks[disk] > j.ledger.Mark()
	if err != nil || !wentBack || metadataKnew {
		return err
	}
	return j.retire(j.log.Member(), errors.New("the data directory has gone back in time"), func(*identity) {})
}

// markStart raises the store's mark and commits it before the run takes a write,
// so that every copy of the directory from before this start is behind.
func (m *Membership) markStart(ctx context.Context) error {
	ledger := m.joiner.ledger
	if err := ledger.Begin(m.Transport.Self().Generation); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, admitTimeout)
	defer cancel()
	// If the quorum has just gone, heartbeats bring the mark to the next controller.
	_, _ = m.Quorum.Propose(ctx, cluster.Command{Mark: cluster.Marks{ledger.Disk(): ledger.Mark()}})
	return nil
}

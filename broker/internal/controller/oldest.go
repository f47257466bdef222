package controller

import (
	"time"

	"github.com/ebb/ebb/broker/internal/coordinator/txn"
	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/drain"
	"github.com/ebb/ebb/internal/heartbeat"
	"github.com/ebb/ebb/internal/problem"
	"github.com/ebb/ebb/internal/units"
)

// overdueAfter is the age by which a coordinator has ended a transaction with any timeout, also through a failover.
const overdueAfter = txn.MaxTimeout + time.Minute

// addOldestTransaction takes the oldest of those that the nodes report. One that is overdue is a problem, but leaves the cluster healthy.
func addOldestTransaction(out *api.Status, v drain.View) {
	var oldest heartbeat.Transaction
	for _, n := range v.State.Members() {
		reported := v.Board.Node(n.ID).Oldest
		t := v.State.TopicByID(reported.Partition.Topic)
		if t == nil || !v.Board.Alive(v.Now, n) || reported.Age < oldest.Age {
			continue
		}
		oldest = reported
		out.OldestTransaction = &api.OldestTransaction{
			Partition:  t.PartitionName(oldest.Partition.Index),
			ProducerID: oldest.Producer,
			AgeSeconds: oldest.Age.Seconds(),
		}
	}
	if oldest.Age < overdueAfter {
		return
	}
	cause := problem.Cause{
		Code:   api.TransactionOverdue,
		Remedy: "if `ebb txn list` shows that it hangs, end it with `ebb txn abort`; otherwise mend what keeps its markers from being written",
	}
	cause.Say("a transaction of producer %d has been open for %s, which is longer than any timeout, and readers wait for it",
		oldest.Producer, problem.Figure(units.Duration(oldest.Age)))
	out.Problems = append(out.Problems, cause.Problem(out.OldestTransaction.Partition))
}

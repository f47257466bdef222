package httpapi_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/client"
	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/await"
)

func TestTheOldestTransactionIsSeenFromEveryNodeByItsArrival(t *testing.T) {
	t.Parallel()
	began := time.Now()
	nodes, c := startCluster(t, 3)
	fill(t, c, "orders", 3, 3, "billing")
	begin := func(id string) *kgo.Client {
		producer := must(kgo.NewClient(kgo.SeedBrokers(nodes[0].Addr()), kgo.TransactionalID(id), kgo.TransactionTimeout(10*time.Minute),
			kgo.RecordPartitioner(kgo.ManualPartitioner())))(t)
		t.Cleanup(producer.Close)
		check(t, producer.BeginTransaction())
		return producer
	}
	awaitOldest := func(want string) {
		t.Helper()
		for _, node := range nodes {
			await.Eventually(t, "the oldest transaction in "+want, func() bool {
				oldest := get[api.Status](t, node, "/v1/status").OldestTransaction
				return oldest == nil && want == "" || oldest != nil && oldest.Partition == want
			})
		}
	}

	// The first has only offsets, and the second a record that claims to be a year old.
	offsets := begin("offsets")
	commit := &kmsg.TxnOffsetCommitRequest{TransactionalID: "offsets", Group: "a", Generation: -1, Topics: []kmsg.TxnOffsetCommitRequestTopic{
		{Topic: "orders", Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{Offset: 1}}},
	}}
	var err error
	commit.ProducerID, commit.ProducerEpoch, err = offsets.ProducerID(t.Context())
	check(t, err)
	check(t, kerr.ErrorForCode(must(commit.RequestWith(t.Context(), offsets))(t).Topics[0].Partitions[0].ErrorCode))
	awaitOldest("__consumer_offsets/1")
	check(t, begin("records").ProduceSync(t.Context(), &kgo.Record{Topic: "orders", Partition: 2, Timestamp: began.AddDate(-1, 0, 0)}).FirstErr())
	for _, node := range nodes {
		var all api.Transactions
		await.Eventually(t, "every answer", func() bool {
			all = get[api.Transactions](t, node, "/v1/transactions")
			return !all.Incomplete
		})
		if len(all.Transactions) != 2 || len(all.Hanging) > 0 || fmt.Sprint(all.Transactions[1].Partitions) != "[orders/2]" {
			t.Errorf("the list is %+v", all)
		}
	}

	must(c.AbortTransaction(t.Context(), api.AbortRequest{ID: "offsets"}))(t)
	awaitOldest("orders/2")
	await.Eventually(t, "the age in the metrics", func() bool {
		age := scrape(t, nodes...).sum("ebb_oldest_transaction_age_seconds")
		return age > 0 && age < 2*time.Since(began).Seconds()
	})
	must(c.AbortTransaction(t.Context(), api.AbortRequest{ID: "records"}))(t)
	awaitOldest("")
	if _, err := c.SeekGroup(t.Context(), "a", client.SeekOptions{DryRun: true}); err == nil {
		t.Error("the aborted offset is committed")
	}
}

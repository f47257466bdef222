package scenario

import (
	"fmt"
	"slices"
	"time"

	"github.com/ebb/ebb/bench/internal/result"
	"github.com/ebb/ebb/bench/workload"
	"github.com/ebb/ebb/internal/await"
)

const (
	commitP50             = "commit p50"
	transactionPartitions = 12
	// One producer alone makes too few transactions for Kafka's compiler.
	warmingProducers = 16
)

func transactionScenarios() []Scenario {
	return []Scenario{{
		Name: "transactions", Title: "15 s of transactions back to back, each with a record for every one of 12 partitions.",
		Systems: anySystem(),
		Targets: []result.Target{atMostTimes(commitP50, 1, result.Kafka), atMostTimes(commitP50, 1./2, result.KafkaSync)},
		run:     transactions,
	}}
}

func transactions(t *trial) {
	d := t.deployForTransactions()
	topic := t.topic(d, transactionPartitions, 3)
	t.settle()
	load := t.transact(topic, 1)
	t.hold(2 * time.Second)
	meter := t.meter(d.processes)
	var commits, wholes *workload.Window
	took := timed(func() {
		wholes = watch(load.Whole, func() {
			commits = watch(load.Commit, func() { t.hold(15 * time.Second) })
		})
	})
	spent := meter.read()
	t.auditTransactions(load)

	t.percentile(commitP50, commits, 50)
	t.percentile("commit p99", commits, 99)
	t.percentile("transaction p50", wholes, 50)
	t.percentile("transaction p99", wholes, 99)
	count := float64(wholes.Count())
	t.record("transaction rate", count/took.Seconds(), "/s")
	if d.processes != nil {
		t.record("brokers' CPU per transaction", spent.cpu.Seconds()*1000/count, "ms")
	}
}

// transact starts producers that commit back to back, and waits for the first commit.
func (t *trial) transact(topic *workload.Topic, producers int) *workload.Transactions {
	script := workload.Script{Endings: []workload.Ending{workload.Commit}, Timeout: time.Minute}
	load := topic.Transact(t.ctx, nil, slices.Repeat([]workload.Script{script}, producers)...)
	t.onExit(load.Close)
	t.must(await.Until(t.ctx, func() error {
		if err := load.Err(); err != nil {
			return await.Never(err)
		}
		if load.Ended()[workload.Commit] == 0 {
			return fmt.Errorf("no transaction on %s has committed", topic.Name)
		}
		return nil
	}))
	return load
}

// auditTransactions fails on any error that a producer saw, too.
func (t *trial) auditTransactions(load *workload.Transactions) {
	_, err := load.Audit(t.ctx)
	t.must(err)
}

// deployForTransactions is deploy for three nodes, with a Kafka that is warm for transactions,
// and whose coordinators sync if its topics do.
func (t *trial) deployForTransactions() deployment {
	if system := t.sample.System; system != result.Kafka && system != result.KafkaSync {
		return t.deploy(3)
	}
	kafka := t.startKafka()
	if !t.warmForTransactions {
		t.warmForTransactions = true
		t.kafkaErr = kafka.CreateTransactionLog(t.ctx)
		t.warmWith("transactions", (*trial).exerciseTransactions)
	}
	return t.useKafkaForTransactions()
}

func (t *trial) useKafkaForTransactions() deployment {
	t.must(t.kafka.SyncTransactionLog(t.ctx, t.sample.System == result.KafkaSync))
	return t.useKafka(t.kafka, 3)
}

func (t *trial) exerciseTransactions(each time.Duration) {
	load := t.transact(t.topic(t.useKafkaForTransactions(), transactionPartitions, 3), warmingProducers)
	t.must(await.Sleep(t.ctx, 3*each))
	t.auditTransactions(load)
}

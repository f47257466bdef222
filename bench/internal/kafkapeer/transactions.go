package kafkapeer

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/ebb/ebb/bench/workload"
)

const transactionLog = "__transaction_state"

// CreateTransactionLog creates the coordinators' topic with the settings that Kafka would give it, but on
// the first three nodes alone. It must come before the first transaction.
func (c *Cluster) CreateTransactionLog(ctx context.Context) error {
	topic, err := workload.CreateTopic(ctx, c, workload.TopicSpec{
		Name:       transactionLog,
		Assignment: Spread(50, 3, 3),
		Configs: map[string]string{
			"cleanup.policy": "compact", "compression.type": "uncompressed", "min.insync.replicas": "2", "segment.bytes": "104857600",
		},
	})
	if err != nil {
		return err
	}
	topic.Close()
	return nil
}

// SyncTransactionLog sets whether the coordinators sync a decision before they answer.
func (c *Cluster) SyncTransactionLog(ctx context.Context, synced bool) error {
	change := kadm.AlterConfig{Op: kadm.DeleteConfig, Name: "flush.messages"}
	if synced {
		change.Op, change.Value = kadm.SetConfig, new("1")
	}
	answers, err := c.admin.AlterTopicConfigs(ctx, []kadm.AlterConfig{change}, transactionLog)
	for _, answer := range answers {
		err = errors.Join(err, answer.Err)
	}
	if err != nil {
		return fmt.Errorf("setting flush.messages of %s: %w", transactionLog, err)
	}
	return nil
}

package admin_test

import (
	"context"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker"
	"github.com/ebb/ebb/broker/internal/kafka/kafkatest"
	"github.com/ebb/ebb/client"
	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/await"
)

// kafkaDefaults is every topic setting of Kafka 4.4 that has a default, as its LogConfig gives them.
const kafkaDefaults = `cleanup.policy=delete compression.gzip.level=-1 compression.lz4.level=9 compression.type=producer
	compression.zstd.level=3 delete.retention.ms=86400000 errors.deadletterqueue.group.enable=false file.delete.delay.ms=60000
	flush.messages=9223372036854775807 flush.ms=9223372036854775807 follower.replication.throttled.replicas=
	index.interval.bytes=4096 leader.replication.throttled.replicas= local.retention.bytes=-2 local.retention.ms=-2
	max.compaction.lag.ms=9223372036854775807 max.decompressed.message.bytes=2147483639 max.message.bytes=1048588
	message.timestamp.after.max.ms=3600000 message.timestamp.before.max.ms=9223372036854775807 message.timestamp.type=CreateTime
	min.cleanable.dirty.ratio=0.5 min.compaction.lag.ms=0 min.insync.replicas=1 preallocate=false remote.copy.lag.bytes=-1
	remote.copy.lag.ms=0 remote.log.copy.disable=false remote.log.delete.on.disable=false remote.storage.enable=false
	retention.bytes=-1 retention.ms=604800000 segment.bytes=1073741824 segment.index.bytes=10485760 segment.jitter.ms=0
	segment.ms=604800000 unclean.leader.election.enable=false`

func settingsIn(text string) map[string]string {
	settings := map[string]string{}
	for pair := range strings.FieldsSeq(text) {
		name, value, _ := strings.Cut(pair, "=")
		settings[name] = value
	}
	return settings
}

func chosenSettings(c *kafkatest.Conn, name string) map[string]string {
	c.T.Helper()
	described := kafkatest.Ask[*kmsg.DescribeConfigsResponse](c, &kmsg.DescribeConfigsRequest{
		Version: 4, Resources: []kmsg.DescribeConfigsRequestResource{{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: name}},
	}).Resources[0]
	kafkatest.WantCode(c.T, "describe the settings", described.ErrorCode, nil)
	chosen := map[string]string{}
	for _, config := range described.Configs {
		if config.Source == kmsg.ConfigSourceDynamicTopicConfig {
			chosen[config.Name] = *config.Value
		}
	}
	return chosen
}

// syncSettings does as MirrorMaker 2 does: it sets what the source has chosen, and resets all else.
func syncSettings(c *kafkatest.Conn, name string, chosen map[string]string) int16 {
	c.T.Helper()
	resource := kmsg.IncrementalAlterConfigsRequestResource{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: name}
	for setting := range settingsIn(kafkaDefaults + " internal.segment.bytes=") {
		edit := kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: setting, Op: kmsg.IncrementalAlterConfigOpDelete}
		if value, set := chosen[setting]; set {
			edit.Op, edit.Value = kmsg.IncrementalAlterConfigOpSet, &value
		}
		resource.Configs = append(resource.Configs, edit)
	}
	req := &kmsg.IncrementalAlterConfigsRequest{Version: 1, Resources: []kmsg.IncrementalAlterConfigsRequestResource{resource}}
	return kafkatest.Ask[*kmsg.IncrementalAlterConfigsResponse](c, req).Resources[0].ErrorCode
}

func useFirst(c *kafkatest.Conn, name string) int16 {
	c.T.Helper()
	req := &kmsg.MetadataRequest{Version: 13, AllowAutoTopicCreation: true, Topics: []kmsg.MetadataRequestTopic{{Topic: &name}}}
	return kafkatest.Ask[*kmsg.MetadataResponse](c, req).Topics[0].ErrorCode
}

func createBadly(c *kafkatest.Conn, name string, validateOnly bool) {
	c.T.Helper()
	req := &kmsg.CreateTopicsRequest{Version: 7, ValidateOnly: validateOnly, Topics: []kmsg.CreateTopicsRequestTopic{{
		Topic: name, NumPartitions: 1, ReplicationFactor: 1,
		Configs: []kmsg.CreateTopicsRequestTopicConfig{{Name: "unclean.leader.election.enable", Value: new("true")}},
	}}}
	kafkatest.WantCode(c.T, "create", kafkatest.Ask[*kmsg.CreateTopicsResponse](c, req).Topics[0].ErrorCode, kerr.InvalidConfig)
}

func TestMirroredTopicHasItsSettings(t *testing.T) {
	c := kafkatest.StartNodes(t, 1)[0]
	c.Create("defaults", settingsIn(kafkaDefaults))
	kafkatest.WantCode(t, "set every default", syncSettings(c, "defaults", settingsIn(kafkaDefaults)), nil)

	source := settingsIn("cleanup.policy=compact retention.ms=-1 compression.type=lz4 compression.lz4.level=12")
	c.Create("copy", source)
	for _, next := range []string{"retention.ms=-1 compression.type=zstd", "cleanup.policy=compact", ""} {
		if got := chosenSettings(c, "copy"); !maps.Equal(got, source) {
			t.Fatalf("the copy has %v, and its source %v", got, source)
		}
		source = settingsIn(next)
		kafkatest.WantCode(t, "sync", syncSettings(c, "copy", source), nil)
	}
	for _, refused := range []string{"compression.type=rar", "compression.zstd.level=23", "remote.log.copy.disable=true"} {
		kafkatest.WantCode(t, refused, syncSettings(c, "copy", settingsIn(refused)), kerr.InvalidConfig)
	}
}

func TestMirroredTopicThatWasRefusedIsNotCreatedByFirstUse(t *testing.T) {
	nodes := kafkatest.StartNodes(t, 2)
	createBadly(nodes[0], "kept", false)
	for _, c := range nodes {
		kafkatest.WantCode(t, "first use after a refusal", useFirst(c, "kept"), kerr.UnknownTopicOrPartition)
	}
	admin, err := client.New(client.Config{Brokers: []string{nodes[0].Address}})
	if err != nil {
		t.Fatal(err)
	}
	defer admin.Close()
	await.Eventually(t, "the status to name the topic that clients wait for", func() bool {
		status, err := admin.Status(t.Context())
		return err == nil && slices.ContainsFunc(status.Problems, func(p api.Problem) bool {
			return p.Code == api.WritesBlocked && strings.Contains(p.Message, "wait for topic kept")
		})
	})
	createBadly(nodes[0], "tried", true)
	kafkatest.WantCode(t, "first use after a dry run", useFirst(nodes[1], "tried"), nil)

	nodes[1].Create("kept", nil)
	deleted := kafkatest.Ask[*kmsg.DeleteTopicsResponse](nodes[1], &kmsg.DeleteTopicsRequest{Version: 5, TopicNames: []string{"kept"}})
	kafkatest.WantCode(t, "delete", deleted.Topics[0].ErrorCode, nil)
	kafkatest.WantCode(t, "first use once a creation has succeeded", useFirst(nodes[0], "kept"), nil)
}

func TestMirroredTopicThatWasRefusedIsLogged(t *testing.T) {
	t.Parallel()
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	ctx, cancel := context.WithTimeout(t.Context(), kafkatest.Patience)
	defer cancel()
	node, err := broker.Start(ctx, broker.Config{DataDir: t.TempDir(), Listen: "127.0.0.1:0", Logger: slog.New(slog.NewTextHandler(log, nil))})
	if err != nil {
		t.Fatal(err)
	}
	defer node.Close()
	createBadly(kafkatest.Dial(t, node.Addr()), "kept", false)
	logged, err := os.ReadFile(log.Name())
	if err != nil || !strings.Contains(string(logged), "kept: ") || !strings.Contains(string(logged), "unclean.leader.election.enable") {
		t.Errorf("the log names neither the topic nor the cause (%v):\n%s", err, logged)
	}
}

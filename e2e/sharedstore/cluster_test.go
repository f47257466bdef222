// Package sharedstore tries shared storage on embedded nodes, as their clients see it.
package sharedstore

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ebb/ebb/broker"
	"github.com/ebb/ebb/client"
	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/await"
	"github.com/ebb/ebb/replication/tier/tiertest"
)

const (
	topic     = "history"
	valueSize = 1000
)

// site is a cluster with one partition that is written to.
type site struct {
	*testing.T
	*tiertest.S3
	ctx   context.Context
	nodes map[int32]*broker.Node
	dirs  map[int32]string
	ebb   *client.Client
	kafka *kgo.Client
	// born is the timestamp of offset 0. Each record is a millisecond later than the last.
	born time.Time
	end  int64
}

func newSite(t *testing.T, nodes int32) *site {
	ctx, cancel := context.WithTimeout(t.Context(), 90*time.Second)
	t.Cleanup(cancel)
	s := &site{T: t, S3: tiertest.NewS3(t), ctx: ctx, nodes: map[int32]*broker.Node{}, born: time.Now().Add(-time.Hour).Truncate(time.Second)}
	s.dirs = map[int32]string{}
	for id := range nodes {
		s.start(id + 1)
	}
	s.connect()
	await.Eventually(s, "a full quorum", func() bool {
		status, err := s.ebb.Status(ctx)
		return err == nil && len(slices.DeleteFunc(status.Nodes, func(n api.Node) bool { return !n.Voter })) >= int(min(nodes, 3)-1)|1
	})
	return s
}

func (s *site) connect() {
	var err error
	s.ebb, err = client.New(client.Config{Brokers: s.addresses()})
	s.must(err)
	s.Cleanup(s.ebb.Close)
	s.kafka = s.client()
}

func (s *site) addresses() (all []string) {
	for _, n := range s.nodes {
		all = append(all, n.Addr())
	}
	return all
}

func (s *site) start(id int32) {
	s.dirs[id] = s.TempDir()
	s.run(broker.Config{ID: id, Join: s.addresses()})
}

// recover rebuilds the quorum on a node that has crashed.
func (s *site) recover(id int32) {
	s.run(broker.Config{ID: id, RecoverQuorum: true})
	s.connect()
}

func (s *site) run(cfg broker.Config) {
	cfg.DataDir, cfg.Listen = s.dirs[cfg.ID], "127.0.0.1:0"
	cfg.Logger = slog.New(slog.NewTextHandler(s.Output(), &slog.HandlerOptions{Level: slog.LevelWarn}))
	n, err := broker.Start(s.ctx, cfg)
	s.must(err)
	s.nodes[cfg.ID] = n
	s.Cleanup(func() { s.crash(cfg.ID) })
}

func (s *site) crash(id int32) {
	if n := s.nodes[id]; n != nil {
		delete(s.nodes, id)
		s.must(n.Close())
	}
}

func (s *site) client(options ...kgo.Opt) *kgo.Client {
	c, err := kgo.NewClient(append(options, kgo.SeedBrokers(s.addresses()...), kgo.ProducerBatchCompression(kgo.NoCompression()),
		kgo.ProducerBatchMaxBytes(16<<10), kgo.UnknownTopicRetries(-1), kgo.RequestRetries(1000), kgo.MetadataMinAge(20*time.Millisecond),
		kgo.RetryBackoffFn(func(int) time.Duration { return 20 * time.Millisecond }))...)
	s.must(err)
	s.Cleanup(c.Close)
	return c
}

func (s *site) must(err error) {
	if s.Helper(); err != nil {
		s.Fatal(err)
	}
}

func (s *site) refused(err error, reason string) {
	if s.Helper(); err == nil || !strings.Contains(err.Error(), reason) {
		s.Fatalf("want a refusal with %q, got: %v", reason, err)
	}
}

func pairs(settings string) map[string]string {
	m := map[string]string{}
	for pair := range strings.FieldsSeq(settings) {
		key, value, _ := strings.Cut(pair, "=")
		m[key] = value
	}
	return m
}

func (s *site) configure(settings string) error {
	_, err := s.ebb.SetSettings(s.ctx, pairs(settings))
	return err
}

func (s *site) useS3() {
	s.must(s.configure("remote-store=" + s.Where.URL + " remote-store-endpoint=" + s.Where.Endpoint))
}

// shared has records leave the disks as soon as they can.
const shared = "remote.storage.enable=true segment.bytes=65536 segment.ms=100 local.retention.ms=1 "

func (s *site) create(replicas int, settings string) {
	s.must(s.ebb.CreateTopic(s.ctx, topic, client.TopicOptions{Partitions: 1, Replicas: replicas, Config: pairs(settings)}))
}

func (s *site) set(settings string) { s.must(s.ebb.SetTopicSettings(s.ctx, topic, pairs(settings))) }

func (s *site) partition() client.Partition {
	described, err := s.ebb.Topic(s.ctx, topic)
	s.must(err)
	return described.Partitions[0]
}

func value(offset int64) []byte { return fmt.Appendf(nil, "%*d", valueSize, offset) }

func (s *site) timeOf(offset int64) time.Time {
	return s.born.Add(time.Duration(offset) * time.Millisecond)
}

func (s *site) write(count int) {
	s.Helper()
	records := make([]*kgo.Record, count)
	for i := range records {
		records[i] = &kgo.Record{Topic: topic, Value: value(s.end), Timestamp: s.timeOf(s.end)}
		s.end++
	}
	s.must(s.kafka.ProduceSync(s.ctx, records...).FirstErr())
}

// read wants every record from an offset on, and no error that reaches the application.
func (s *site) read(from int64) {
	s.Helper()
	c := s.client(kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{topic: {0: kgo.NewOffset().At(from)}}), kgo.FetchMaxPartitionBytes(100_000))
	defer c.Close()
	for at := from; at < s.end; {
		fetches := c.PollFetches(s.ctx)
		s.must(fetches.Err())
		for _, r := range fetches.Records() {
			if r.Offset != at || !bytes.Equal(r.Value, value(at)) {
				s.Fatalf("offset %d holds %s, and %d was due", r.Offset, bytes.TrimSpace(r.Value), at)
			}
			at++
		}
	}
}

// listed returns the first offset at or after a time, or what ListOffsets means by a negative one.
func (s *site) listed(ms int64) (offset int64) {
	await.Eventually(s, "an offset", func() bool {
		offsets, err := kadm.NewClient(s.kafka).ListOffsetsAfterMilli(s.ctx, ms, topic)
		o, found := offsets.Lookup(topic, 0)
		offset = o.Offset
		return err == nil && found && o.Err == nil
	})
	return offset
}

func (s *site) metric(node int32, name string) float64 {
	response, err := http.Get("http://" + s.nodes[node].Addr() + "/metrics")
	s.must(err)
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	s.must(err)
	match := regexp.MustCompile(`(?m)^` + name + ` (.*)$`).FindSubmatch(page)
	if match == nil {
		s.Fatalf("there is no metric %s", name)
	}
	figure, err := strconv.ParseFloat(string(match[1]), 64)
	s.must(err)
	return figure
}

func (s *site) onDisk(node int32) int64 { return int64(s.metric(node, "ebb_storage_record_bytes")) }

// offloaded waits until the records are only in the store.
func (s *site) offloaded() {
	s.Helper()
	for id := range s.nodes {
		await.Eventually(s, fmt.Sprint("node ", id, " to drop its records"), func() bool { return s.onDisk(id) == 0 })
	}
}

func (s *site) objects() []string {
	return slices.DeleteFunc(s.Keys(), func(key string) bool { return !isObject(key) })
}

func isObject(path string) bool { return strings.Contains(path, "/0/0") }

func (s *site) storeIsBlamed() bool {
	status, err := s.ebb.Status(s.ctx)
	return err == nil && slices.ContainsFunc(status.Problems, func(p api.Problem) bool { return p.Code == api.StoreDown })
}

package broker

import (
	"archive/zip"
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"flag"
	"fmt"
	"math"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/ebb/ebb/client"
	"github.com/ebb/ebb/internal/await"
	"github.com/ebb/ebb/internal/peer"
	"github.com/ebb/ebb/internal/record"
)

var newFixture = flag.String("write-fixture", "", "write a data directory of this version to this new archive, such as testdata/format-2.zip")

// What every fixture holds. An archive is never rewritten, so these never change.
const (
	fixtureBatches  = 9 // of one record each in orders/0, from one idempotent producer
	fixtureLarge    = 5 // the first so many are in segments, the rest in the tail
	fixtureProducer = 7
	fixtureCommit   = 4
	fixtureTime     = 1_700_000_000_000
)

func fixtureValue(i int) []byte {
	if i < fixtureLarge {
		return bytes.Repeat(fmt.Appendf(nil, "large %d ", i), 17_000)
	}
	return fmt.Appendf(nil, "small %d", i)
}

// opened is a lone node on a data directory, with clients.
type opened struct {
	t     *testing.T
	ctx   context.Context
	node  *Node
	kafka *kgo.Client
	admin *client.Client
}

func openDirectory(t *testing.T, dir string) *opened { return openOn(t, vfs.Default, dir) }

func openOn(t *testing.T, fs vfs.FS, dir string) *opened {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(cancel)
	node, err := startOn(ctx, fs, quietConfig(dir))
	succeed(t, err)
	t.Cleanup(func() { succeed(t, node.Close()) })
	o := &opened{t: t, ctx: ctx, node: node}
	// In these, topics have names, and a commit can ask never to expire.
	versions := kversion.V3_9_0()
	versions.SetMaxKeyVersion(kmsg.OffsetCommit.Int16(), 4)
	o.kafka = newKafkaClient(t, kgo.SeedBrokers(o.node.Addr()), kgo.MaxVersions(versions))
	o.admin = newAdminClient(t, o.node.Addr())
	return o
}

func (o *opened) produce(topic string, batch record.Batch) int64 {
	request := kmsg.NewPtrProduceRequest()
	request.Topics = []kmsg.ProduceRequestTopic{{Topic: topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: batch}}}}
	response, err := request.RequestWith(o.ctx, o.kafka.Broker(1))
	succeed(o.t, err)
	succeed(o.t, kerr.ErrorForCode(response.Topics[0].Partitions[0].ErrorCode))
	return response.Topics[0].Partitions[0].BaseOffset
}

func (o *opened) order(i int) int64 {
	return o.produce("orders", record.BuildFrom(record.Producer{ID: fixtureProducer, Sequence: int32(i)},
		[]record.Record{{Value: fixtureValue(i), Timestamp: fixtureTime + int64(i)}}))
}

func (o *opened) read(topic string, end int64) (records []*kgo.Record) {
	reader, err := kgo.NewClient(kgo.SeedBrokers(o.node.Addr()), kgo.ConsumeTopics(topic))
	succeed(o.t, err)
	defer reader.Close()
	for len(records) == 0 || records[len(records)-1].Offset < end-1 {
		fetches := reader.PollFetches(o.ctx)
		succeed(o.t, fetches.Err())
		records = append(records, fetches.Records()...)
	}
	return records
}

// A key that was replaced, one that was deleted, and one that stays.
const fixtureCompacted = `2 a="3", 3 b="", 4 c="5", `

func (o *opened) compacted() (text string) {
	for _, r := range o.read("prices", 5) {
		text += fmt.Sprintf("%d %s=%q, ", r.Offset, r.Key, r.Value)
	}
	return text
}

func writeFixture(t *testing.T, path string) {
	dir := t.TempDir()
	o := openDirectory(t, dir)
	_, err := o.admin.SetSettings(o.ctx, map[string]string{"repair-after": "3h"})
	succeed(t, err)
	succeed(t, o.admin.CreateTopic(o.ctx, "orders", client.TopicOptions{Config: map[string]string{"retention.ms": "-1", "segment.bytes": "300000"}}))
	succeed(t, o.admin.CreateTopic(o.ctx, "prices", client.TopicOptions{Config: map[string]string{
		"cleanup.policy": "compact", "segment.ms": "100", "delete.retention.ms": "9000000000000",
	}}))
	for i := range fixtureBatches {
		o.order(i)
	}
	for i, key := range []string{"a", "b", "a", "b", "c"} {
		r := record.Record{Key: []byte(key), Value: fmt.Append(nil, i+1), Timestamp: fixtureTime}
		if i == 3 {
			r.Value = nil
		}
		o.produce("prices", record.Build([]record.Record{r}))
	}
	commit := kmsg.NewPtrOffsetCommitRequest()
	commit.Group, commit.RetentionTimeMillis = "readers", math.MaxInt64
	commit.Topics = []kmsg.OffsetCommitRequestTopic{{Topic: "orders", Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Offset: fixtureCommit}}}}
	_, err = commit.RequestWith(o.ctx, o.kafka)
	succeed(t, err)
	await.Eventually(t, "the compaction", func() bool { return o.compacted() == fixtureCompacted })
	succeed(t, o.node.Close())

	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	succeed(t, err)
	archive := zip.NewWriter(file)
	succeed(t, archive.AddFS(os.DirFS(dir)))
	succeed(t, archive.Close())
	succeed(t, file.Close())
}

func unpack(t *testing.T, path string) string {
	archive, err := zip.OpenReader(path)
	succeed(t, err)
	defer archive.Close()
	dir := t.TempDir()
	succeed(t, os.CopyFS(dir, archive))
	return dir
}

func TestEveryFormatEverWrittenOpensWhole(t *testing.T) {
	if *newFixture != "" {
		writeFixture(t, *newFixture)
	}
	paths, _ := filepath.Glob("testdata/format-*.zip")
	if len(paths) == 0 {
		t.Fatal("there is no fixture")
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) { checkFixture(t, unpack(t, path)) })
	}
}

func checkFixture(t *testing.T, dir string) {
	if segments, _ := filepath.Glob(filepath.Join(dir, "records/segments/*")); len(segments) < 3 {
		t.Errorf("the fixture has the segments %q", segments)
	}
	o := openDirectory(t, dir)
	o.checkContents()
	o.checkProducer()
}

// checkContents looks for all that a fixture holds, and changes nothing.
func (o *opened) checkContents() {
	t := o.t
	orders := o.read("orders", fixtureBatches)
	for i, r := range orders {
		if r.Offset != int64(i) || !bytes.Equal(r.Value, fixtureValue(i)) || r.Timestamp.UnixMilli() != fixtureTime+int64(i) {
			t.Errorf("record %d is %.20q at offset %d and time %v", i, r.Value, r.Offset, r.Timestamp)
		}
	}
	if got := o.compacted(); got != fixtureCompacted {
		t.Errorf("the compacted topic holds %s", got)
	}
	offsets, err := kadm.NewClient(o.kafka).FetchOffsets(o.ctx, "readers")
	if committed, _ := offsets.Lookup("orders", 0); err != nil || committed.At != fixtureCommit {
		t.Errorf("the group is at %+v, %v", committed, err)
	}
	state := o.node.latest.Load().member.Quorum.State()
	if state.Settings.RepairAfter != 3*time.Hour || state.Topic("orders").Config.SegmentBytes != 300000 {
		t.Errorf("the settings are %+v and %+v", state.Settings, state.Topic("orders").Config)
	}
}

// checkProducer sends two retries, one of a batch in a segment, and then the next batch.
func (o *opened) checkProducer() {
	for _, i := range []int{fixtureLarge - 1, fixtureBatches - 1, fixtureBatches} {
		if offset := o.order(i); offset != int64(i) {
			o.t.Errorf("the producer's batch %d gets offset %d", i, offset)
		}
	}
}

func TestADirectoryOfANewerFormatIsRefusedAndLeftAlone(t *testing.T) {
	replace := func(name, from, to string) func(*testing.T, string) {
		return func(t *testing.T, dir string) {
			text, err := os.ReadFile(filepath.Join(dir, name))
			succeed(t, err)
			succeed(t, os.WriteFile(filepath.Join(dir, name), bytes.Replace(text, []byte(from), []byte(to), 1), 0o644))
		}
	}
	for part, renew := range map[string]func(*testing.T, string){
		"identity": replace("identity.json", `"format": 1`, `"format": 99`),
		"records":  replace("records/FORMAT", "format 1", "format 99"),
		"metadata": func(t *testing.T, dir string) {
			db, err := pebble.Open(filepath.Join(dir, "metadata"), &pebble.Options{})
			succeed(t, err)
			succeed(t, db.Set([]byte("o"), []byte(`{"format":99}`), pebble.Sync))
			succeed(t, db.Close())
		},
	} {
		t.Run(part, func(t *testing.T) {
			dir := unpack(t, "testdata/format-1.zip")
			before, _ := os.ReadDir(dir)
			renew(t, dir)
			node, err := Start(t.Context(), quietConfig(dir))
			if err == nil {
				t.Fatal("it starts", node.Close())
			}
			if after, _ := os.ReadDir(dir); !strings.Contains(err.Error(), "newer") || !strings.Contains(err.Error(), "99") || len(after) != len(before) {
				t.Errorf("%v; the directory held %v and holds %v", err, before, after)
			}
		})
	}
}

func TestAPeerOfANewerVersionIsToldWhichToUpgrade(t *testing.T) {
	running := openDirectory(t, t.TempDir()).node.latest.Load()
	conn, err := net.Dial("tcp", running.cfg.PeerAdvertise)
	succeed(t, err)
	defer conn.Close()
	hello, err := json.Marshal(peer.Hello{Version: peer.Version + 1, Channel: peer.Raft, Cluster: running.member.Cluster, Node: 2, To: 1})
	succeed(t, err)
	_, err = conn.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(hello))), hello...))
	succeed(t, err)
	var answer bytes.Buffer
	_, err = answer.ReadFrom(conn)
	if err != nil || !strings.Contains(answer.String(), "upgrade the older one") {
		t.Errorf("the answer is %q, %v", &answer, err)
	}
}

package backups

import (
	"bytes"
	"errors"
	"flag"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/ebb/ebb/bench/testbed"
	"github.com/ebb/ebb/bench/workload"
	"github.com/ebb/ebb/client"
	"github.com/ebb/ebb/e2e/e2etest"
	"github.com/ebb/ebb/internal/await"
	"github.com/ebb/ebb/replication/backup"
	"github.com/ebb/ebb/replication/tier/tiertest"
)

var long = flag.Bool("long", false, "also run the tests for which `go test ./...` has no time")

const (
	compacted = "-c cleanup.policy=compact -c segment.ms=100 -c min.cleanable.dirty.ratio=0.01"
	// shared has records leave the disks as soon as they can.
	shared = "-c remote.storage.enable=true -c segment.ms=100 -c local.retention.ms=1"
)

// startTraffic starts the checked traffic on input, and the pipeline behind it.
func (s *site) startTraffic(settings map[string]string) (*workload.Traffic, *pipeline) {
	topic := e2etest.Topic(s.T, s.Cluster, workload.TopicSpec{Name: input, Partitions: 2, Configs: settings})
	traffic := e2etest.Traffic(s.T, topic, workload.Writes{Rate: 300, RecordSize: 200}, workload.Reads{})
	p := s.runPipeline()
	s.awaitCommits(p, 10)
	return traffic, p
}

func (s *site) endTraffic(traffic *workload.Traffic, p *pipeline) {
	p.stop()
	_, err := traffic.Finish(s.ctx)
	s.must(err)
}

// createTrimmed returns the records of a topic that starts at offset 777, within a batch.
func (s *site) createTrimmed(settings string) map[int32][]entry {
	s.ebb("topic create trimmed %s", settings)
	s.write("trimmed", 1000)
	deleted, err := s.admin.DeleteRecords(s.ctx, kadm.Offsets{"trimmed": {0: {At: 777}}})
	s.must(errors.Join(err, deleted.Error()))
	return s.read("trimmed")
}

func (s *site) addAccess() {
	s.must(s.Client().CreateUser(s.ctx, "shop", "a password of the shop", false))
	s.ebb("acl allow shop read --topic input")
	s.ebb("quota set shop --consume 3MiB/s")
	s.ebb("config set move-rate=7MiB/s")
}

func (s *site) checkAccess() {
	s.Helper()
	s.says(s.ebb("acl list shop"), "topic input")
	s.says(s.ebb("quota list"), "3 MiB/s")
	s.says(s.ebb("config list"), "7MiB/s")
	whoami := s.Command(s.ctx, "topic", "list", "--user", "shop")
	whoami.Env = append(whoami.Env, "EBB_PASSWORD=a password of the shop")
	if out, err := whoami.CombinedOutput(); err != nil || !bytes.Contains(out, []byte(input)) || bytes.Contains(out, []byte(receipts)) {
		s.Errorf("the restored user must see %s and no other topic: %v\n%s", input, err, out)
	}
}

func TestABackupUnderTrafficBuildsASmallerCluster(t *testing.T) {
	t.Parallel()
	old := start(t, testbed.Options{Nodes: 3, Secured: true})
	old.addAccess()
	old.ebb("topic create %s -p 3", receipts)
	old.ebb("topic create %s %s", latest, compacted)
	trimmed := old.createTrimmed("")
	old.leaveOpen("trimmed")
	traffic, p := old.startTraffic(nil)
	dest := filepath.Join(t.TempDir(), "backups")
	old.ebb("backup %s", dest)
	await.Eventually(t, "compaction", func() bool { return old.read(latest)[0][0].offset > 0 })

	// Every leadership of a node moves while the second backup runs.
	inputEnds, receiptEnds := old.ends(input), old.offsets(old.admin.ListCommittedOffsets, receipts)
	old.ebb("topic create bulk -p 3")
	old.write("bulk", 10_000)
	var output bytes.Buffer
	second := old.Command(old.ctx, "backup", dest, "--rate", "300KiB/s")
	second.Stdout, second.Stderr = &output, &output
	old.must(second.Start())
	await.Eventually(t, "the backup to begin", func() bool { return strings.Contains(old.ebb("backup list %s", dest), "\n2 ") })
	old.ebb("node maintenance on 1")
	if err := second.Wait(); err != nil {
		t.Fatalf("%v\n%s", err, &output)
	}
	old.endTraffic(traffic, p)
	lostInput, lostReceipts, bulk, bulkEnds := old.read(input), old.read(receipts), old.read("bulk"), old.ends("bulk")
	old.lose()

	s := start(t, testbed.Options{Nodes: 2, Secured: true})
	s.says(s.ebb("restore %s", dest), "Restored backup 2",
		"lowered from 3 to 2, with min.insync.replicas=1: bulk, input", "keep the passwords that they have in this cluster: admin")
	s.checkAccess()
	s.holdsPrefixOf(input, lostInput, inputEnds)
	s.holdsPrefixOf(receipts, lostReceipts, receiptEnds)
	s.holdsPrefixOf("bulk", bulk, bulkEnds)
	s.checkReceipts()
	s.checkLatest()
	s.holdsPrefixOf("trimmed", trimmed, map[int32]int64{0: 1000})
	s.says(s.ebb("txn list --json"), `"transactions":[]`)

	// The other node leads from here on, so it is the followers' copies that are read.
	s.ebb("node maintenance on 1")
	s.holdsPrefixOf("trimmed", trimmed, map[int32]int64{0: 1000})
	s.finishPipeline()
	s.checkLatest()
	s.must(s.WaitHealthy(s.ctx))
}

func TestALostClusterIsRebuiltFromItsSharedStore(t *testing.T) {
	t.Parallel()
	store := tiertest.NewS3(t)
	source := store.Where.URL + " --endpoint " + store.Where.Endpoint
	old := start(t, testbed.Options{Nodes: 3, Secured: true})
	old.ebb("config set remote-store=%s remote-store-endpoint=%s", store.Where.URL, store.Where.Endpoint)
	old.addAccess()
	old.ebb("topic create %s -p 3 %s", receipts, shared)
	old.ebb("topic create %s %s", latest, compacted)
	old.ebb("topic create plain %s", shared)
	old.ebb("topic create stuck %s", shared)
	trimmed := old.createTrimmed(shared)
	traffic, p := old.startTraffic(map[string]string{"remote.storage.enable": "true", "segment.ms": "300", "local.retention.ms": "1"})
	await.Eventually(t, "a catalogue with the group", func() bool {
		listed, err := old.Cluster.Run(old.ctx, strings.Fields("backup list --json "+source)...)
		return err == nil && strings.Contains(listed.Stdout, `"groups":1`)
	})

	// No later cut is ever uploaded, but the partitions go on, each by itself.
	old.leaveOpen("stuck")
	old.write("plain", 500)
	old.awaitCommits(p, 10)
	old.endTraffic(traffic, p)
	for _, topic := range []string{input, "plain"} {
		await.Eventually(t, "the disks to drop "+topic, func() bool {
			return maps.Equal(old.offsets(old.admin.ListLocalLogStartOffsets, topic), old.ends(topic))
		})
	}
	inputEnds, lostInput, lostReceipts, lostPlain := old.ends(input), old.read(input), old.read(receipts), old.read("plain")
	// A backup has the history that is only in the store too.
	backups := tiertest.NewS3(t).Where
	old.ebb("backup %s --endpoint %s", backups.URL, backups.Endpoint)
	old.lose()
	objects := store.Keys()

	s := start(t, testbed.Options{Nodes: 1, Secured: true})
	s.says(s.ebb("restore %s", source), "lowered from 3 to 1", "without the records that were only on disks: latest")
	s.checkAccess()
	s.holdsPrefixOf(input, lostInput, inputEnds)
	s.holdsPrefixOf("plain", lostPlain, map[int32]int64{0: 500})
	s.holdsPrefixOf("trimmed", trimmed, map[int32]int64{0: 1000})
	s.holdsPrefixOf(receipts, lostReceipts, nil)
	s.checkReceipts()
	s.finishPipeline()

	s.ebb("topic delete plain")
	s.ebb("restore %s --endpoint %s --topic plain", backups.URL, backups.Endpoint)
	await.Eventually(t, "the new cluster to upload", func() bool { return s.offsets(s.admin.ListLocalLogStartOffsets, "plain")[0] == 500 })
	s.holdsPrefixOf("plain", lostPlain, map[int32]int64{0: 500})
	now := store.Keys()
	if gone := slices.DeleteFunc(objects, func(key string) bool { return slices.Contains(now, key) }); len(gone) > 0 {
		t.Errorf("the rebuilt cluster has deleted %v", gone)
	}
}

func TestARestoreOutlastsTheLossOfALeader(t *testing.T) {
	if !*long {
		t.Skip("`make backups` runs it")
	}
	t.Parallel()
	s := start(t, testbed.Options{Nodes: 3})
	topic := e2etest.Topic(t, s.Cluster, workload.TopicSpec{Name: "orders", Partitions: 3})
	s.must(topic.Fill(s.ctx, workload.Writes{Records: 6000, BatchBytes: 50_000}))
	orders, ends, dest := s.read("orders"), s.ends("orders"), t.TempDir()
	s.ebb("backup %s --rate 10MiB/s", dest)
	s.ebb("topic delete orders")

	var output bytes.Buffer
	restore := s.Command(s.ctx, "restore", dest, "--topic", "orders", "--rate", "4MiB/s")
	restore.Stdout, restore.Stderr = &output, &output
	s.must(restore.Start())
	await.Eventually(t, "the restore to begin", func() bool { return strings.Contains(s.ebb("topic list"), "orders") })
	s.Node(1).Kill()
	if err := restore.Wait(); err != nil {
		t.Fatalf("%v\n%s", err, &output)
	}
	s.must(s.Node(1).Start(s.ctx))
	s.must(s.WaitHealthy(s.ctx))
	s.holdsPrefixOf("orders", orders, ends)
}

// Each transaction has one record and one marker in every partition, so a cut that tears one has ends which do not fit.
func TestNoCutTearsATransaction(t *testing.T) {
	t.Parallel()
	s := start(t, testbed.Options{Nodes: 3})
	topic := e2etest.Topic(t, s.Cluster, workload.TopicSpec{Name: "ledger", Partitions: 6})
	load := topic.Transact(s.ctx, nil, workload.Script{Endings: []workload.Ending{workload.Commit, workload.Abort}, Timeout: time.Minute})
	defer load.Close()
	for distinct := map[int64]bool{}; len(distinct) < 100; {
		cut, err := client.Transfer[backup.Catalogue](s.ctx, s.Client(), "/v1/backup/cut", struct{}{})
		s.must(err)
		logs := cut.Topics[0].Logs
		markers := logs[0].End / 2
		if slices.ContainsFunc(logs, func(l backup.Log) bool { return l.End/2 != markers }) {
			t.Fatalf("a cut has these ends: %+v", logs)
		}
		distinct[int64(markers)] = true
	}
	_, err := load.Audit(s.ctx)
	s.must(err)
}

package sharedstore

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/client"
	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/await"
	"github.com/ebb/ebb/replication/tier/tiertest"
)

func TestMain(m *testing.M) { tiertest.Main(m) }

// The cases mostly wait for the nodes' clocks, so all run at once, whatever the number of cores.
func TestSharedStorage(t *testing.T) {
	var cases sync.WaitGroup
	for _, c := range []struct {
		name  string
		nodes int32
		run   func(*site)
	}{
		{"settings", 2, (*site).settings},
		{"silent store", 2, (*site).silentStore},
		{"silent directory", 1, (*site).silentDirectory},
		{"history and failover", 3, (*site).historyAndFailover},
		{"drain", 2, (*site).drain},
		{"abort across the end of uploads", 2, (*site).abortAcrossTheEndOfUploads},
		{"deposed leader", 2, (*site).deposedLeader},
		{"retention and deletion", 1, (*site).retentionAndDeletion},
		{"turned off", 1, (*site).turnedOff},
		{"outage", 1, func(s *site) { s.outage(tiertest.SlowDown) }},
		{"hang", 1, func(s *site) { s.outage(hang) }},
		{"damage", 1, (*site).damage},
		{"old timestamps", 1, (*site).oldTimestamps},
		{"missed uploads", 3, (*site).missedUploads},
		{"uploads that do not fit", 3, (*site).uploadsThatDoNotFit},
		{"every copy lost", 3, (*site).everyCopyLost},
	} {
		cases.Go(func() { t.Run(c.name, func(t *testing.T) { c.run(newSite(t, c.nodes)) }) })
	}
	cases.Wait()
}

func hang(_ http.ResponseWriter, r *http.Request) bool {
	_, _ = io.Copy(io.Discard, r.Body) // or the server would not see the client leave
	<-r.Context().Done()
	return true
}

// The refusal comes before the client gives up on the node, and blames the store.
func (s *site) silentStore() {
	s.Inflict(hang)
	s.refused(s.configure("remote-store="+s.Where.URL+" remote-store-endpoint="+s.Where.Endpoint), "the shared store does not work")
}

// Opening a FIFO blocks as a dead mount does, whatever the context says.
func (s *site) silentDirectory() {
	metadata, err := kadm.NewClient(s.kafka).BrokerMetadata(s.ctx)
	s.must(err)
	dir := filepath.Join(s.TempDir(), "store")
	s.must(os.MkdirAll(filepath.Join(dir, metadata.Cluster), 0o750))
	s.must(syscall.Mkfifo(filepath.Join(dir, metadata.Cluster, "mark"), 0o600))
	refusal := s.configure("remote-store=file://" + dir)
	s.must(os.Rename(dir, dir+".away")) // so that the check, once set free, writes nothing
	s.must(os.WriteFile(filepath.Join(dir+".away", metadata.Cluster, "mark"), nil, 0o600))
	s.refused(refusal, "the shared store does not work: node 1: no answer")
}

func (s *site) settings() {
	create := func(settings string) error {
		return s.ebb.CreateTopic(s.ctx, topic, client.TopicOptions{Config: pairs(settings)})
	}
	s.refused(create(shared), "needs a shared store")
	s.refused(s.configure("remote-store=bucket/prefix"), "s3://bucket/prefix")
	s.refused(s.configure("remote-store-endpoint="+s.Where.Endpoint+"/bucket"), "the bucket goes into remote-store")
	s.refused(s.configure("remote-store=file://"+filepath.Join(s.TempDir(), "missing")), "cannot write")
	s.Inflict(func(w http.ResponseWriter, r *http.Request) bool {
		if r.Method == http.MethodGet && strings.Contains(r.URL.Path, "/probe/") {
			w.WriteHeader(http.StatusForbidden)
			return true
		}
		return false
	})
	s.refused(s.configure("remote-store="+s.Where.URL+" remote-store-endpoint="+s.Where.Endpoint), "cannot read")
	s.Inflict(nil)
	s.useS3()
	s.refused(create(shared+"cleanup.policy=compact"), "compacted topics stay on local disks")
	s.must(create(shared))
	s.refused(s.ebb.SetTopicSettings(s.ctx, topic, pairs("cleanup.policy=compact")), "compacted topics stay on local disks")
	s.refused(s.configure("remote-store=file://"+s.TempDir()), "uses it")
	s.refused(s.configure("remote-store-endpoint="+emptyService(s.T)), "mark")
}

// emptyService is the endpoint of a service that takes anything and holds nothing.
func emptyService(t *testing.T) string {
	other := tiertest.NewS3(t)
	other.Inflict(func(w http.ResponseWriter, r *http.Request) bool {
		if _, _ = io.Copy(io.Discard, r.Body); r.Method == http.MethodGet {
			w.WriteHeader(http.StatusNotFound)
		}
		return true
	})
	return other.Where.Endpoint
}

func (s *site) deleteRecords(below int64) {
	var offsets kadm.Offsets
	offsets.Add(kadm.Offset{Topic: topic, At: below})
	deleted, err := kadm.NewClient(s.kafka).DeleteRecords(s.ctx, offsets)
	s.must(err)
	s.must(deleted.Error())
}

func (s *site) wantListed(ms, want int64) {
	if s.Helper(); s.listed(ms) != want {
		s.Fatalf("time %d is at offset %d, want %d", ms, s.listed(ms), want)
	}
}

func (s *site) historyAndFailover() {
	s.create(3, "")
	s.write(1500)
	s.deleteRecords(105)
	s.wantListed(-4, 105)
	s.wantListed(-5, -1)
	s.wantListed(-6, -1)
	s.useS3()
	s.set(shared)
	await.Eventually(s, "uploads", func() bool { return len(s.objects()) > 0 })
	s.offloaded()
	// The local start, the last offset that is uploaded, and the first that is not.
	await.Eventually(s, "all to be only in the store", func() bool { return s.listed(-4) == 1500 })
	s.wantListed(-5, 1499)
	s.wantListed(-6, 1500)
	s.write(10)
	s.wantListed(-2, 105)
	s.read(105)
	s.wantListed(s.timeOf(777).UnixMilli(), 777)
	s.wantListed(s.timeOf(1505).UnixMilli(), 1505)
	s.wantListed(-3, 1509)

	s.deleteRecords(333)
	s.crash(s.partition().Leader)
	s.write(100)
	s.wantListed(-2, 333)
	s.wantListed(s.timeOf(0).UnixMilli(), 333)
	s.read(333)
}

// toCopy is what a drain of a node would copy.
func (s *site) toCopy(node int32) int64 {
	plan, err := s.ebb.Drain(s.ctx, node, api.JobOptions{DryRun: true})
	s.must(err)
	return plan.BytesTotal
}

func (s *site) drain() {
	s.must(s.configure("remote-store=file://" + s.TempDir()))
	s.create(1, "")
	s.write(2000)
	leaving := s.partition().Leader
	// Until a heartbeat has brought the size, 0 does not mean that all is uploaded.
	await.Eventually(s, "the records to be counted", func() bool { return s.toCopy(leaving) >= 2000*valueSize })
	s.set(shared + "local.retention.ms=-2")
	await.Eventually(s, "nothing to be left to copy", func() bool { return s.toCopy(leaving) == 0 })
	s.set("remote.storage.enable=false")
	s.write(50)
	await.Eventually(s, "the rest to be counted", func() bool { return s.toCopy(leaving) > 0 })
	if bytes := s.toCopy(leaving); bytes > 60*valueSize {
		s.Errorf("the dry run counts %d bytes for 50 records", bytes)
	}
	_, err := s.ebb.Drain(s.ctx, leaving, api.JobOptions{})
	s.must(err)
	if job, err := s.ebb.WaitDrain(s.ctx, leaving, nil); err != nil || !job.SafeToStop {
		s.Fatalf("%+v: %v", job, err)
	}
	s.crash(leaving)
	await.Eventually(s, "the receiver to hold only the rest", func() bool {
		held := s.onDisk(3 - leaving)
		return held >= 50*valueSize && held < 60*valueSize
	})
	s.write(10)
	s.read(0)
}

func (s *site) deposedLeader() {
	s.useS3()
	s.create(2, shared)
	var late atomic.Pointer[string]
	var readBack atomic.Bool
	release := make(chan struct{})
	s.Inflict(func(_ http.ResponseWriter, r *http.Request) bool {
		if r.Method == http.MethodPut && isObject(r.URL.Path) && late.CompareAndSwap(nil, new(filepath.Base(r.URL.Path))) {
			select {
			case <-release:
			case <-s.ctx.Done():
			}
		} else if name := late.Load(); name != nil && r.Method == http.MethodGet && filepath.Base(r.URL.Path) == *name {
			readBack.Store(true)
		}
		return false
	})
	stored := func() bool {
		return slices.ContainsFunc(s.objects(), func(key string) bool { return strings.HasSuffix(key, *late.Load()) })
	}
	s.write(30)
	await.Eventually(s, "an upload to be under way", func() bool { return late.Load() != nil })
	deposed := s.partition().Leader
	_, err := s.ebb.SetMaintenance(s.ctx, deposed, true)
	s.must(err)
	await.Eventually(s, "another leader", func() bool { return s.partition().Leader == 3-deposed })
	s.write(200)
	await.Eventually(s, "its uploads", func() bool { return s.onDisk(3-deposed) == 0 })
	close(release)
	await.Eventually(s, "the late upload to land", readBack.Load)
	s.offloaded()
	s.read(0)

	s.deleteRecords(1)
	await.Eventually(s, "the late upload to be collected", func() bool { return !stored() })
	s.read(1)
}

func (s *site) retentionAndDeletion() {
	s.useS3()
	s.create(1, shared)
	s.write(2000)
	await.Eventually(s, "uploads", func() bool { return len(s.objects()) > 1 })
	s.set("retention.bytes=300000")
	await.Eventually(s, "the start to rise", func() bool { return s.listed(-2) > 0 })
	await.Eventually(s, "expired objects to go", func() bool {
		return !slices.ContainsFunc(s.objects(), func(key string) bool { return strings.Contains(key, "/00000000000000000000-") })
	})
	start := s.listed(-2)
	if kept := (s.end - start) * valueSize; kept < 290_000 {
		s.Errorf("only %d bytes are kept", kept)
	}
	s.read(1710)
	s.must(s.ebb.DeleteTopic(s.ctx, topic))
	await.Eventually(s, "the topic's objects to go", func() bool { return len(s.objects()) == 0 })
}

func (s *site) turnedOff() {
	s.useS3()
	s.create(1, shared)
	s.write(100)
	await.Eventually(s, "uploads", func() bool { return len(s.objects()) > 0 })
	s.offloaded() // an object counts only once it is in the metadata
	s.set("remote.storage.enable=false")
	s.refused(s.configure("remote-store="), "uses it")
	s.read(0)
	s.set("retention.ms=500")
	await.Eventually(s, "all to expire", func() bool { return s.listed(-2) == s.end })
	s.must(s.configure("remote-store="))
	s.write(100)
	await.Eventually(s, "retention to go on without a store", func() bool { return s.listed(-2) == s.end })
}

// fetch returns the error code of one request.
func (s *site) fetch(offset int64) error {
	described, err := kadm.NewClient(s.kafka).ListTopics(s.ctx, topic)
	s.must(err)
	part := kmsg.NewFetchRequestTopicPartition()
	part.FetchOffset, part.PartitionMaxBytes = offset, 1000
	request := kmsg.NewPtrFetchRequest()
	request.Topics = []kmsg.FetchRequestTopic{{Topic: topic, TopicID: described[topic].ID, Partitions: []kmsg.FetchRequestTopicPartition{part}}}
	response, err := request.RequestWith(s.ctx, s.kafka.Broker(int(described[topic].Partitions[0].Leader)))
	s.must(err)
	return kerr.ErrorForCode(response.Topics[0].Partitions[0].ErrorCode)
}

func (s *site) outage(fault tiertest.Fault) {
	s.useS3()
	s.create(1, shared)
	s.write(100)
	await.Eventually(s, "uploads", func() bool { return len(s.objects()) > 0 })
	s.offloaded()
	healed, heal := context.WithCancel(s.ctx)
	defer heal()
	s.Inflict(func(w http.ResponseWriter, r *http.Request) bool {
		ctx, cancel := context.WithCancel(r.Context())
		defer cancel()
		defer context.AfterFunc(healed, cancel)()
		if fault(w, r.WithContext(ctx)); ctx.Err() != nil {
			panic(http.ErrAbortHandler) // a hung request ends with its connection
		}
		return true
	})
	s.write(100)
	if err := s.fetch(0); !kerr.IsRetriable(err) {
		s.Errorf("an old read gets: %v", err)
	}
	await.Eventually(s, "the status to blame the store", s.storeIsBlamed)
	if s.metric(1, "ebb_shared_store_failing") != 1 {
		s.Error("the metrics do not blame the store")
	}
	s.write(100)
	s.read(100)
	await.Eventually(s, "all that is not uploaded to be on the disk", func() bool { return s.onDisk(1) > 200*valueSize })
	s.Inflict(nil)
	heal()
	s.read(0)
	s.offloaded()
}

// One bad object must not stop the uploads.
func (s *site) damage() {
	dir := s.TempDir()
	s.must(s.configure("remote-store=file://" + dir))
	s.create(1, shared)
	s.write(100)
	s.offloaded()
	first, err := filepath.Glob(dir + "/*/*/0/00000000000000000000-*")
	s.must(err)
	sound, err := os.ReadFile(first[0])
	s.must(err)
	s.must(os.WriteFile(first[0], bytes.Replace(sound, []byte("   "), []byte(" x "), 1), 0o600))
	s.write(100)
	await.Eventually(s, "the status to blame the store", func() bool { return kerr.IsRetriable(s.fetch(0)) && s.storeIsBlamed() })
	s.write(100)
	await.Eventually(s, "uploads to go on", func() bool {
		if err := s.fetch(0); !kerr.IsRetriable(err) {
			s.Fatalf("a read of the damaged object gets: %v", err)
		}
		return s.onDisk(1) == 0
	})
	s.read(100)
	s.must(os.WriteFile(first[0], sound, 0o600))
	s.read(0)
}

func (s *site) everyCopyLost() {
	s.useS3()
	s.create(1, shared)
	s.write(200)
	await.Eventually(s, "uploads", func() bool { return len(s.objects()) > 0 })
	s.offloaded()
	gone := s.partition().Leader
	s.crash(gone)
	await.Eventually(s, "the node to be removed", func() bool {
		_, err := s.ebb.RemoveNode(s.ctx, gone, true)
		return err == nil
	})
	s.write(10)
	s.read(0)
}

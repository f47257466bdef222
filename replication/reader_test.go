package replication

import (
	"errors"
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/ebb/ebb/internal/await"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/record"
	"github.com/ebb/ebb/replication/protocol"
	"github.com/ebb/ebb/storage"
)

// lone is a node that leads the three partitions of a topic. It has no quorum, links or shared store.
type lone struct {
	*Manager
	t     *testing.T
	topic ids.Topic
}

func newLone(t *testing.T, settings map[string]string) *lone {
	n := &lone{Manager: &Manager{}, t: t, topic: ids.Topic{1}}
	logger := slog.New(slog.DiscardHandler)
	engine, err := storage.Open(storage.Options{FS: vfs.NewMem(), Dir: "records", Logger: logger, OnChange: n.Synced})
	n.must(err)
	t.Cleanup(func() { n.must(engine.Close()) })
	state := metadata.Found("test", metadata.Register{Node: 1, Member: 1, Disk: 1})
	n.cfg.Storage = engine
	n.set = protocol.NewSet(protocol.Config{
		Process: state.Node(1).Process(), Storage: logs{engine}, Now: time.Now, Logger: logger,
		OnSend: func(protocol.Link) {}, OnPropose: func() {},
	})
	n.set.Apply(state)
	n.commit(metadata.Command{Configure: &metadata.Configure{Set: map[string]string{"remote-store": "file:///unused"}}})
	create := metadata.CreateTopic{Name: "t", ID: n.topic, Assignment: []metadata.Nodes{{1}, {1}, {1}}, Settings: settings}
	n.commit(metadata.Command{CreateTopic: &create})
	return n
}

func (n *lone) must(err error) {
	n.t.Helper()
	if err != nil {
		n.t.Fatal(err)
	}
}

func (n *lone) commit(c metadata.Command) {
	n.t.Helper()
	state, _, err := n.State().Apply(n.State().Index+1, c)
	n.must(err)
	n.set.Apply(state)
}

func (n *lone) writer(index int32) *Writer {
	n.t.Helper()
	led, err := n.lead(ids.Partition{Topic: n.topic, Index: index}, ids.NoEpoch)
	n.must(err)
	return &Writer{manager: n.Manager, leadership: led}
}

// write returns once a record is committed.
func (n *lone) write(index int32) {
	n.t.Helper()
	write, err := n.writer(index).Produce(n.t.Context(), Produced{Batch: record.Build([]record.Record{{Value: []byte("v")}}), AcksAll: true})
	n.must(err)
	n.must(write.Wait(n.t.Context()))
}

func TestAReadSetSaysWhichReadersHaveNews(t *testing.T) {
	n := newLone(t, nil)
	set := NewReadSet()
	for index := range int32(3) {
		set.Add(n.writer(index).Reader())
	}
	want := func(when string, readers ...int) {
		t.Helper()
		woken := len(set.Woken()) > 0
		if woken {
			<-set.Woken()
		}
		if got := set.Changed(); !slices.Equal(got, readers) || woken != (len(readers) > 0) {
			t.Errorf("%s, readers %v have news and woken is %v; want %v", when, got, woken, readers)
		}
	}
	want("at first")
	n.write(2)
	n.write(0)
	n.write(2)
	want("after three writes", 0, 2)
	want("at a second look")
	n.write(2)
	want("after another write", 2)

	closed := NewReadSet()
	closed.Add(n.writer(1).Reader())
	closed.Close()
	n.Close()
	want("after the tenures have ended", 0, 1, 2)
	if got := closed.Changed(); len(got) > 0 {
		t.Errorf("a closed set has news of %v", got)
	}
}

func TestACrowdOfReadersIsWokenAfterItsProducer(t *testing.T) {
	n := newLone(t, nil)
	var sets []*ReadSet
	for range crowdSize {
		set := NewReadSet()
		defer set.Close()
		set.Add(n.writer(0).Reader())
		sets = append(sets, set)
	}
	// With a signal waiting already, no timer starts, so the test says when the head start ends.
	n.crowd.waiting = append(n.crowd.waiting, await.NewSignal())
	n.write(0)
	if slices.ContainsFunc(sets, func(s *ReadSet) bool { return len(s.Woken()) > 0 }) {
		t.Error("a reader was woken together with the producer")
	}
	n.crowd.wake()
	for range 2 {
		for _, set := range sets {
			<-set.Woken()
			if got := set.Changed(); len(got) != 1 {
				t.Fatalf("a reader has news of %v", got)
			}
		}
		n.write(0)
	}
}

func TestReadDoesNotWaitForTheSharedStore(t *testing.T) {
	n := newLone(t, map[string]string{"remote.storage.enable": "true"})
	n.write(0)
	n.write(0)
	w := n.writer(0)
	first := metadata.Object{Name: "o", Extent: metadata.Extent{From: 0, Next: 1}}
	n.commit(metadata.Command{Archive: &metadata.Archive{Partition: w.replica.ID(), Add: &first}})
	w.log.SetStart(1)

	if _, _, err := w.Reader().Read(nil, 0, 1<<10); !errors.Is(err, ErrOffloaded) {
		t.Errorf("the read of an offloaded record ends with %v", err)
	}
	if batches, _, err := w.Reader().Read(nil, 1, 1<<10); err != nil || len(batches) == 0 {
		t.Errorf("the read of a local record gives %d bytes and %v", len(batches), err)
	}
}

func TestAReplicaThatHasGoneDoesNotGetItsSuccessorsLog(t *testing.T) {
	n := newLone(t, nil)
	w := n.writer(0)
	n.cfg.Storage.Delete(w.replica.ID())
	if n.logOf(w.replica) != nil {
		t.Error("it has a log that was deleted")
	}
	n.cfg.Storage.Log(w.replica.ID())
	if n.logOf(w.replica) != nil {
		t.Error("it has the new log")
	}
}

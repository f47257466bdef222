package scenario

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/ebb/ebb/bench/internal/result"
	"github.com/ebb/ebb/bench/workload"
)

const (
	readSpeed   = "read speed"
	coldRead    = readSpeed + ", cold"
	cachedRead  = readSpeed + ", cached"
	deliveryP99 = "delivery p99"
)

// measureReads reads a topic from the disk, and then again from the page cache. It cannot empty the cache of an external cluster.
func (t *trial) measureReads(d deployment, topic *workload.Topic) {
	t.settle()
	if d.processes == nil {
		t.measureRead(d, topic)
		return
	}
	t.dropCache(d)
	t.part("cold", func(t *trial) { t.measureRead(d, topic) })
	t.part("cached", func(t *trial) { t.measureRead(d, topic) })
}

func (t *trial) measureRead(d deployment, topic *workload.Topic) {
	meter := t.meter(d.processes)
	began := time.Now()
	reader := t.consume(topic, workload.Reads{})
	t.must(reader.CatchUp(t.ctx))
	bytes := reader.Read() * kib
	t.recordSpeed(readSpeed, bytes, reader.LastRead().Sub(began))
	if d.processes != nil {
		t.record("brokers' CPU to read", meter.read().cpu.Seconds()/(float64(bytes)/gib), "s/GiB")
	}
	t.must(reader.Stop())
}

// dropCache takes the brokers' files, which must be synced, out of the page cache.
func (t *trial) dropCache(d deployment) {
	t.must(filepath.WalkDir(d.dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			err = evictFile(path)
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil // A running broker deletes files.
		}
		return err
	}))
}

func evictFile(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(evict(f), f.Close())
}

func tailScenarios() []Scenario {
	return []Scenario{{
		Name: "tail-readers", Title: "100 records a second while 100 consumers each read all of them at the tail.",
		Systems: []result.System{result.Ebb, result.Previous, result.Kafka},
		Targets: []result.Target{
			atMostTimes(brokersLoad, 1./3, result.Kafka),
			{Metric: p99During, Factor: 3, Of: p99Before},
			atMostTimes(deliveryP99, 1, result.Kafka),
			atMost(clientErrors, 0, ""),
		},
		run: tailReaders,
	}}
}

// tailReaders writes slowly, since each record costs a hundred fetches on the same cores.
func tailReaders(t *trial) {
	d := t.deploy(3)
	topic := t.topic(d, 24, 3)
	t.settle()
	traffic := t.traffic(topic, workload.Writes{Rate: 100})
	before := watch(traffic.Producer.Latency, func() { t.hold(15 * time.Second) })
	var readers []*workload.Consumer
	for range t.count(100) - 1 {
		readers = append(readers, t.consume(topic, workload.Reads{Tail: true}))
	}
	t.hold(2 * time.Second)
	meter := t.meter(d.processes)
	var during, delivered *workload.Window
	took := timed(func() {
		// The reader that came last is timed, since a broker may serve them in the sequence in which they came.
		delivered = watch(readers[len(readers)-1].Latency, func() {
			during = watch(traffic.Producer.Latency, func() { t.hold(15 * time.Second) })
		})
	})
	t.record(brokersLoad, meter.read().cpu.Seconds()/took.Seconds()*100, "% of a core")
	for _, reader := range readers {
		t.must(reader.CatchUp(t.ctx))
	}
	t.finish(traffic)
	for _, reader := range readers {
		t.must(reader.Stop())
	}
	t.percentile(p99Before, before, 99)
	t.percentile(p99During, during, 99)
	t.percentile("delivery p50", delivered, 50)
	t.percentile(deliveryP99, delivered, 99)
}

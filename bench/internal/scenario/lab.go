package scenario

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"strings"
	"syscall"
	"time"

	"github.com/ebb/ebb/bench/internal/kafkapeer"
	"github.com/ebb/ebb/bench/internal/result"
	"github.com/ebb/ebb/bench/workload"
	"github.com/ebb/ebb/internal/await"
)

// Lab is what the trials of one run share: the settings, and one warm Kafka.
// ebb needs next to no warming, so each trial gets a new cluster of it.
type Lab struct {
	// Binary is the ebb program, PreviousBinary an older one, and KafkaLibs the folder of Kafka's jars.
	Binary, PreviousBinary, KafkaLibs string
	// Brokers are the addresses of the external system.
	Brokers []string
	// Dir takes the clusters' data.
	Dir    string
	Scale  float64
	Warmup time.Duration
	Custom Custom
	// Progress gets a line for each step.
	Progress io.Writer

	kafka    *kafkapeer.Cluster
	kafkaErr error // a start that failed is not tried again
	// Kafka is warmed for each kind of work when that is first measured.
	warm, warmForTransactions bool
}

// Run runs a scenario once on a system.
func (l *Lab) Run(ctx context.Context, s Scenario, system result.System) result.Sample {
	ctx, cancel := context.WithTimeoutCause(ctx, l.Warmup+l.Custom.Duration+trialTimeout*time.Duration(max(1, l.Scale)), errors.New("the scenario timed out"))
	defer cancel()
	sample := result.Sample{System: system}
	if err := (&trial{Lab: l, ctx: ctx, sample: &sample}).attempt(s.run); err != nil {
		sample.Error = err.Error()
	}
	return sample
}

// StopKafka ends the warm cluster, if there is one.
func (l *Lab) StopKafka() error {
	if l.kafka == nil {
		return nil
	}
	defer func() { l.kafka = nil }()
	return l.kafka.Close()
}

// startKafka starts the shared cluster when it is first needed. It stays up and
// idle while ebb is measured: frozen, it would wake to expired sessions and elections.
func (t *trial) startKafka() *kafkapeer.Cluster {
	if t.kafka == nil && t.kafkaErr == nil {
		fmt.Fprintln(t.Progress, "  starting Kafka")
		t.kafka, t.kafkaErr = kafkapeer.Start(t.ctx, t.KafkaLibs, t.Dir, 4)
	}
	t.must(t.kafkaErr)
	return t.kafka
}

// warmKafka returns the shared cluster, once it is warm for all but transactions.
func (t *trial) warmKafka() *kafkapeer.Cluster {
	kafka := t.startKafka()
	if !t.warm {
		t.warm = true
		t.warmWith("writes, reads and reassignments", (*trial).exercise)
	}
	return kafka
}

// warmWith repeats an exercise for the time of the warm-up, every third time with syncs.
func (t *trial) warmWith(what string, exercise func(t *trial, each time.Duration)) {
	fmt.Fprintf(t.Progress, "  warming Kafka with %s for %v\n", what, t.Warmup)
	systems := []result.System{result.Kafka, result.Kafka, result.KafkaSync}
	for round, began := 0, time.Now(); t.kafkaErr == nil && time.Since(began) < t.Warmup; round++ {
		warming := &trial{Lab: t.Lab, ctx: t.ctx, sample: &result.Sample{System: systems[round%len(systems)]}}
		t.kafkaErr = warming.attempt(func(t *trial) { exercise(t, min(t.Warmup/24, 5*time.Second)) })
	}
	t.must(t.kafkaErr)
}

// exercise takes Kafka's compiler through each path that the scenarios time.
func (t *trial) exercise(each time.Duration) {
	d := t.useKafka(t.kafka, 4)
	topic := t.topic(d, 24, 3)
	for _, writes := range []workload.Writes{workload.Bulk(t.size(192 * mib)), {BatchBytes: 16 * kib, Records: t.size(96*mib) / kib}} {
		t.writeFor(topic, writes, each)
	}
	traffic := t.traffic(topic, workload.Writes{Rate: 2000})
	t.must(await.Sleep(t.ctx, 2*each))
	t.must(d.drain(topic, 0))
	t.finish(traffic)
}

// settle waits for what earlier steps left behind: dirty pages, and Kafka's
// deleting and compiling. A Kafka that never calms down is measured as it is.
func (t *trial) settle() {
	syscall.Sync()
	const look, calm = 500 * time.Millisecond, 100 * time.Millisecond
	for tries := 0; t.kafka != nil && tries < 20; tries++ {
		meter := t.meter(t.kafka.Processes())
		t.must(await.Sleep(t.ctx, look))
		if meter.read().cpu <= calm {
			return
		}
	}
}

// topicName does not clash with the topics of an external cluster.
func topicName() string { return "ebb-bench-" + strings.ToLower(rand.Text()[:8]) }

package scenario

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ebb/ebb/bench/internal/kafkapeer"
	"github.com/ebb/ebb/bench/internal/proc"
	"github.com/ebb/ebb/bench/internal/result"
	"github.com/ebb/ebb/bench/testbed"
	"github.com/ebb/ebb/bench/workload"
	"github.com/ebb/ebb/client/api"
)

// deployment is a running cluster of any system. What differs between the
// systems is all in this file.
type deployment struct {
	workload.Brokers
	// processes are those that serve the trial. An external cluster has none.
	processes []*proc.Process
	// dir holds their files.
	dir string
	// adapt, if set, fits a new topic to the system.
	adapt func(*workload.TopicSpec)
	// discard, if set, removes a topic from a cluster that outlives the trial.
	discard func(context.Context, *workload.Topic) error
	// drain empties the last node, at a rate in bytes a second or, for 0, at once.
	drain func(topic *workload.Topic, rate int64) error
}

// deploy returns a warm cluster of the trial's system.
func (t *trial) deploy(nodes int) deployment {
	switch t.sample.System {
	case result.External:
		return deployment{Brokers: workload.Seeds(t.Brokers), discard: func(ctx context.Context, topic *workload.Topic) error {
			return topic.Delete(ctx)
		}}
	case result.Ebb, result.Previous:
		d := t.useEbb(t.startEbb(testbed.Options{Nodes: nodes}))
		t.warmEbb(d, min(nodes, 3))
		return d
	}
	return t.useKafka(t.warmKafka(), nodes)
}

func (t *trial) warmEbb(d deployment, replicas int) {
	topic := t.topic(d, 24, replicas)
	t.must(topic.Fill(t.ctx, workload.Bulk(t.size(96*mib))))
	t.must(topic.Delete(t.ctx))
}

func (t *trial) startEbb(options testbed.Options) *testbed.Cluster {
	options.Binary, options.Dir = t.Binary, t.Dir
	if t.sample.System == result.Previous {
		options.Binary = t.PreviousBinary
	}
	c, err := testbed.Start(t.ctx, options)
	t.must(err)
	t.cleanups, t.logs = append(t.cleanups, c.Close), c.Logs
	return c
}

func (t *trial) useEbb(c *testbed.Cluster) deployment {
	return deployment{Brokers: c, processes: c.Processes(), dir: c.Dir, drain: func(_ *workload.Topic, rate int64) error {
		_, err := c.Node(int32(len(c.Nodes()))).Drain(t.ctx, pace(rate))
		return err
	}}
}

func pace(rate int64) api.JobOptions {
	if rate == 0 {
		return api.JobOptions{Rate: "unlimited"}
	}
	return api.JobOptions{Rate: fmt.Sprintf("%dB/s", rate)}
}

func (t *trial) useKafka(c *kafkapeer.Cluster, nodes int) deployment {
	return deployment{
		Brokers:   c,
		processes: c.Processes()[:nodes],
		dir:       c.Dir(),
		adapt: func(spec *workload.TopicSpec) {
			spec.Assignment = kafkapeer.Spread(spec.Partitions, spec.Replicas, nodes)
			// That is ebb's default.
			spec.Configs = map[string]string{"min.insync.replicas": fmt.Sprint(1 + spec.Replicas/3)}
			if t.sample.System == result.KafkaSync {
				spec.Configs["flush.messages"] = "1"
			}
		},
		discard: func(ctx context.Context, topic *workload.Topic) error {
			if errors.Is(t.ctx.Err(), context.Canceled) {
				return nil // The whole cluster is about to go.
			}
			if err := topic.Delete(ctx); err != nil {
				return err
			}
			return c.WaitDeleted(ctx, topic.Name)
		},
		drain: func(topic *workload.Topic, rate int64) error { return c.Drain(t.ctx, topic, rate) },
	}
}

// topic creates a topic that lasts as long as the trial.
func (t *trial) topic(d deployment, partitions, replicas int) *workload.Topic {
	spec := workload.TopicSpec{Name: topicName(), Partitions: partitions, Replicas: replicas}
	if d.adapt != nil {
		d.adapt(&spec)
	}
	topic, err := workload.CreateTopic(t.ctx, d, spec)
	t.must(err)
	t.cleanups = append(t.cleanups, func() error {
		defer topic.Close()
		if d.discard == nil {
			return nil
		}
		// An interrupted run must leave no topic behind either.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(t.ctx), 3*time.Minute)
		defer cancel()
		if err := d.discard(ctx, topic); err != nil {
			return fmt.Errorf("deleting topic %s: %w", topic.Name, err)
		}
		return nil
	})
	return topic
}

// single is a new one-node cluster, as stop and launch see it.
type single struct {
	deployment
	stop    func(context.Context) error
	launch  func() error
	running func() []*proc.Process
}

func (t *trial) deploySingle() single {
	if !t.sample.System.IsKafka() {
		c := t.startEbb(testbed.Options{Nodes: 1})
		return single{t.useEbb(c), c.Node(1).Stop, c.Node(1).Launch, c.Processes}
	}
	c, err := kafkapeer.Start(t.ctx, t.KafkaLibs, t.Dir, 1)
	t.must(err)
	t.cleanups = append(t.cleanups, c.Close)
	d := t.useKafka(c, 1)
	d.discard = nil
	return single{d, c.Stop, c.Launch, c.Processes}
}

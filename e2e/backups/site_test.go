package backups

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ebb/ebb/bench/testbed"
	"github.com/ebb/ebb/bench/workload"
	"github.com/ebb/ebb/e2e/e2etest"
	"github.com/ebb/ebb/internal/await"
	"github.com/ebb/ebb/replication/tier/tiertest"
)

func TestMain(m *testing.M) {
	tiertest.UseCredentials()
	e2etest.Main(m)
}

// site is a cluster under test.
type site struct {
	*testing.T
	*testbed.Cluster
	ctx   context.Context
	admin *kadm.Client
}

func start(t *testing.T, options testbed.Options) *site {
	s := &site{T: t, Cluster: e2etest.Start(t, options), ctx: e2etest.Context(t)}
	s.admin = kadm.NewClient(s.client())
	return s
}

func (s *site) must(err error) {
	s.Helper()
	e2etest.Must(s.T, err)
}

// ebb runs a command that must succeed, and returns all that it has printed.
func (s *site) ebb(format string, args ...any) string {
	s.Helper()
	result := e2etest.Run(s.T, s.Cluster, 0, strings.Fields(fmt.Sprintf(format, args...))...)
	return result.Stdout + result.Stderr
}

func (s *site) says(output string, wanted ...string) {
	s.Helper()
	for _, text := range wanted {
		if !strings.Contains(output, text) {
			s.Errorf("%q is missing from:\n%s", text, output)
		}
	}
}

func (s *site) client(options ...kgo.Opt) *kgo.Client {
	c, err := workload.NewClient(s.Cluster, options...)
	s.must(err)
	s.Cleanup(c.Close)
	return c
}

// lose ends every node, and deletes its data directory.
func (s *site) lose() {
	s.KillAll()
	for _, n := range s.Nodes() {
		s.must(os.RemoveAll(n.Dir))
	}
}

func (s *site) write(topic string, count int) {
	s.Helper()
	records := make([]*kgo.Record, count)
	for i := range records {
		records[i] = &kgo.Record{Topic: topic, Value: fmt.Appendf(nil, "%200d", i)}
	}
	s.must(s.client().ProduceSync(s.ctx, records...).FirstErr())
}

// leaveOpen writes a record in a transaction that never ends.
func (s *site) leaveOpen(topic string) {
	c := s.client(kgo.TransactionalID("open-"+topic), kgo.TransactionTimeout(15*time.Minute))
	s.must(c.BeginTransaction())
	s.must(c.ProduceSync(s.ctx, &kgo.Record{Topic: topic, Value: []byte("undecided")}).FirstErr())
}

// offsets asks until every partition answers.
func (s *site) offsets(list func(context.Context, ...string) (kadm.ListedOffsets, error), topic string) map[int32]int64 {
	s.Helper()
	offsets := map[int32]int64{}
	s.must(await.Until(s.ctx, func() error {
		listed, err := list(s.ctx, topic)
		if err != nil {
			return err
		}
		listed.Each(func(o kadm.ListedOffset) { offsets[o.Partition] = o.Offset })
		return listed.Error()
	}))
	return offsets
}

func (s *site) ends(topic string) map[int32]int64 { return s.offsets(s.admin.ListEndOffsets, topic) }

// entry is what a consumer sees of a record.
type entry struct {
	offset, timestamp int64
	key, value        string
}

// read returns each partition's committed records. It would wait for ever behind a transaction that hangs.
func (s *site) read(topic string) map[int32][]entry {
	s.Helper()
	ends := s.ends(topic)
	for partition, first := range s.offsets(s.admin.ListStartOffsets, topic) {
		if first == ends[partition] {
			delete(ends, partition)
		}
	}
	c := s.client(kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords())
	defer c.Close()
	read := map[int32][]entry{}
	for len(ends) > 0 {
		fetches := c.PollFetches(s.ctx)
		s.must(fetches.Err())
		for r := range fetches.RecordsAll() {
			if !r.Attrs.IsControl() {
				read[r.Partition] = append(read[r.Partition], entry{r.Offset, r.Timestamp.UnixMilli(), string(r.Key), string(r.Value)})
			}
			if r.Offset+1 >= ends[r.Partition] {
				delete(ends, r.Partition)
			}
		}
	}
	return read
}

// holdsPrefixOf wants the records of the lost cluster at their offsets, from the first on, and at least up to some ends.
func (s *site) holdsPrefixOf(topic string, lost map[int32][]entry, atLeast map[int32]int64) {
	s.Helper()
	restored := s.read(topic)
	for partition, all := range lost {
		got := restored[partition]
		if len(got) > len(all) || !slices.Equal(got, all[:len(got)]) {
			s.Errorf("the %d records of %s/%d are not the first of the %d that it had", len(got), topic, partition, len(all))
		} else if len(got) < len(all) && all[len(got)].offset < atLeast[partition] {
			s.Errorf("%s/%d lacks offset %d, and must reach %d", topic, partition, all[len(got)].offset, atLeast[partition])
		}
	}
}

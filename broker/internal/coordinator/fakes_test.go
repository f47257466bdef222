package coordinator

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/coordinator/group"
	"github.com/ebb/ebb/broker/internal/coordinator/shard"
	"github.com/ebb/ebb/internal/await"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/problem"
	"github.com/ebb/ebb/internal/record"
	"github.com/ebb/ebb/replication"
)

// site is the metadata and the logs that two coordinators share.
type site struct {
	t     *testing.T
	nodes map[ids.Node]*node

	mu      sync.Mutex
	state   *metadata.State
	logs    map[int32][]record.Record
	ended   chan struct{} // of the present tenure
	gate    chan struct{} // if set, loads and writes wait for it to close
	failure error         // if set, writes return it
	writes  int
	deposed bool // the tenure is over, and its leader has not heard
}

// node sees the site's metadata only once it syncs.
type node struct {
	*site
	*Coordinator
	view    *metadata.State
	changed chan struct{}
	notices *problem.Notices
	failed  chan error
}

func (*node) Stamp() time.Time { return time.Now() }

func (*node) Reached(time.Duration) time.Time { return time.Now() }

// newSite has the topic "a", and node 1 coordinating every group. It needs a synctest bubble.
func newSite(t *testing.T) *site {
	s := &site{
		t: t, nodes: map[ids.Node]*node{}, logs: map[int32][]record.Record{}, ended: make(chan struct{}),
		state: metadata.Found("test", metadata.Register{Node: 1, Member: 1, Disk: 1}),
	}
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	for id := ids.Node(1); id <= 2; id++ {
		logger := slog.New(slog.DiscardHandler)
		n := &node{site: s, view: s.state, changed: make(chan struct{}), notices: problem.NewNotices(logger), failed: make(chan error, 1)}
		n.Coordinator = newCoordinator(Config{
			Node: id, Metadata: n, Clock: n, Notices: n.notices, Fail: func(err error) { n.failed <- err }, Logger: logger,
		}, n.open)
		s.nodes[id] = n
		running.Go(func() { n.Run(t.Context()) })
	}
	if _, err := s.nodes[1].Propose(t.Context(), metadata.Command{CreateTopic: &metadata.CreateTopic{Name: "a", ID: ids.NewTopic()}}); err != nil {
		t.Fatal(err)
	}
	// The second node has not heard that the first has created the topic.
	for id := ids.Node(1); id <= 2; id++ {
		if _, err := s.nodes[id].Find(t.Context(), "g"); err != nil && id == 2 {
			t.Fatal(err)
		}
		s.elect(1)
	}
	s.nodes[1].catchUp()
	synctest.Wait() // for the tenures that the elections ended
	return s
}

// elect ends the tenure and names another leader, but tells no node.
func (s *site) elect(leader ids.Node) {
	s.mu.Lock()
	defer s.mu.Unlock()
	state := *s.state
	state.Topics = slices.Clone(state.Topics)
	at := slices.IndexFunc(state.Topics, (*metadata.Topic).Internal)
	topic := *state.Topics[at]
	topic.Partitions = slices.Clone(topic.Partitions)
	for i, p := range topic.Partitions {
		topic.Partitions[i] = &metadata.Partition{ID: p.ID, Replicas: p.Replicas, Leader: leader}
	}
	state.Topics[at], s.state = &topic, &state
	close(s.ended)
	s.ended = make(chan struct{})
}

func (s *site) block() (unblock func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	gate := make(chan struct{})
	s.gate = gate
	return func() { close(gate) }
}

func (s *site) fail(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failure = err
}

func (n *node) State() *metadata.State {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.view
}

func (n *node) Changed() <-chan struct{} {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.changed
}

func (n *node) Propose(_ context.Context, c metadata.Command) (result metadata.Result, err error) {
	defer n.catchUp()
	n.mu.Lock()
	defer n.mu.Unlock()
	n.state, result, err = n.state.Apply(n.state.Index+1, c)
	return result, err
}

func (n *node) Sync(context.Context) error {
	n.catchUp()
	return nil
}

func (n *node) catchUp() {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.view != n.state {
		close(n.changed)
		n.view, n.changed = n.state, make(chan struct{})
	}
}

func (n *node) open(_ context.Context, id ids.Partition) (shard.Journal, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	return fakeJournal{n.site, id.Index, n.ended}, nil
}

type fakeJournal struct {
	site  *site
	index int32
	ended chan struct{}
}

func (j fakeJournal) Ended() <-chan struct{} { return j.ended }

func (fakeJournal) FirstEpoch() ids.Epoch { return 0 }

func (j fakeJournal) Confirm(context.Context) error {
	j.site.mu.Lock()
	defer j.site.mu.Unlock()
	if j.site.deposed || await.IsClosed(j.ended) {
		return replication.ErrNotLeader
	}
	return nil
}

// pass waits at the gate and locks the site.
func (j fakeJournal) pass(ctx context.Context) error {
	j.site.mu.Lock()
	if gate := j.site.gate; gate != nil {
		j.site.mu.Unlock()
		select {
		case <-gate:
		case <-ctx.Done():
		}
		j.site.mu.Lock()
	}
	return ctx.Err()
}

func (j fakeJournal) Replay(ctx context.Context, visit func(record.Record) error) error {
	err := j.pass(ctx)
	log := j.site.logs[j.index]
	j.site.mu.Unlock()
	for i := 0; i < len(log) && err == nil; i++ {
		err = visit(log[i])
	}
	return err
}

func (j fakeJournal) Append(ctx context.Context, records []record.Record) error {
	defer j.site.mu.Unlock()
	if err := j.pass(ctx); err != nil {
		return err
	}
	if j.site.failure == nil {
		j.site.logs[j.index] = append(j.site.logs[j.index], records...)
		j.site.writes++
	}
	return j.site.failure
}

// send returns a channel, so that a test can see that there is no answer yet.
func send[R kmsg.Response](n *node, req kmsg.Request) <-chan R {
	wait := n.Handle(n.t.Context(), Sender{Client: group.Client{ID: "test"}}, req)
	answer := make(chan R, 1)
	go func() { answer <- wait().(R) }()
	return answer
}

func (s *site) expect(what string, got int16, want *kerr.Error) {
	s.t.Helper()
	if err := kerr.TypedErrorForCode(got); err != want {
		s.t.Fatalf("%s: got %v, want %v", what, err, want)
	}
}

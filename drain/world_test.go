package drain

import (
	"encoding/binary"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/heartbeat"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/release"
	"github.com/ebb/ebb/internal/units"
)

const (
	mib  = 1 << 20
	tick = 40 * time.Millisecond
)

var flatOut = metadata.Options{Rate: units.Unlimited}

// world is the real metadata and mover, with made-up nodes that obey orders a tick late.
type world struct {
	View
	tb       testing.TB
	mover    Mover
	reliever Reliever
	nodes    map[ids.Node]*fakeNode
	sizes    map[ids.Partition]int64
	// writes is what producers add to each partition, and bandwidth what a receiver takes, each second.
	writes, bandwidth int64
	// busy is what is reported as written to some partitions besides. They do not grow by it.
	busy map[ids.Partition]int64
	// batch is the least that a copy takes at a time.
	batch  int64
	p99    time.Duration
	copied int64
}

type fakeNode struct {
	// Of its capacity, other files take so much, and it refuses writes when only the reserve is free.
	capacity, otherFiles, reserve int64
	silent                        bool
	// deaf means that neither orders nor metadata reach it.
	deaf  bool
	index uint64
	// amends change its reports.
	amends []func(*heartbeat.Report)
	// broken are the sources that it cannot reach.
	broken metadata.Nodes
	orders []heartbeat.Order
	holds  map[ids.Partition]int64 // of the copies that it receives
}

// newWorld has a node for each rack. Node 1 is the only voter.
func newWorld(tb testing.TB, racks ...string) *world {
	w := &world{tb: tb, nodes: map[ids.Node]*fakeNode{}, sizes: map[ids.Partition]int64{}, busy: map[ids.Partition]int64{}, bandwidth: 1 << 40}
	w.Now, w.Board = time.Unix(1_800_000_000, 0), &heartbeat.Board{}
	for i, rack := range racks {
		register := metadata.Register{Node: ids.Node(i + 1), Member: ids.Member(i + 1), Disk: ids.Disk(i + 1), Rack: rack, Release: release.This()}
		w.nodes[register.Node] = &fakeNode{capacity: 1 << 50, holds: map[ids.Partition]int64{}}
		if i == 0 {
			w.State = metadata.Found("test", register)
		} else {
			w.apply(metadata.Command{Register: &register})
		}
	}
	w.report()
	return w
}

func plain(nodes int) []string { return make([]string, nodes) }

// fourNodes has eight partitions of so many bytes together, which node 4 must hand to node 3.
func fourNodes(tb testing.TB, bytes int64) *world {
	w := newWorld(tb, plain(4)...)
	w.topic("orders", bytes/8, slices.Repeat([]metadata.Nodes{{4, 1, 2}, {1, 2, 4}}, 4)...)
	return w
}

func (w *world) apply(c metadata.Command) {
	w.tb.Helper()
	var err error
	if w.State, _, err = w.State.Apply(w.State.Index+1, c); err != nil {
		w.tb.Fatal(err)
	}
}

func (w *world) topic(name string, each int64, assignment ...metadata.Nodes) *metadata.Topic {
	create := metadata.CreateTopic{Name: name, Assignment: assignment}
	binary.BigEndian.PutUint64(create.ID[:], w.State.Index)
	w.apply(metadata.Command{CreateTopic: &create})
	for _, p := range w.State.Topic(name).Partitions {
		w.sizes[p.ID] = each
	}
	w.report()
	return w.State.Topic(name)
}

func (w *world) declaration(o metadata.Options, nodes ...ids.Node) metadata.Declare {
	d := metadata.Declare{At: w.Now}
	for _, n := range nodes {
		spec := metadata.JobSpec{Kind: metadata.KindDrain, Node: n, Options: o}
		if j := w.State.JobFor(metadata.KindDrain, n); j != nil && j.Standing() {
			spec.Job = j.ID
		}
		d.Jobs = append(d.Jobs, spec)
	}
	return d
}

// drain declares a drain, or replaces its options.
func (w *world) drain(n ids.Node, o metadata.Options) {
	w.apply(metadata.Command{Declare: new(w.declaration(o, n))})
}

func (w *world) plan(o metadata.Options, nodes ...ids.Node) []api.Job {
	w.tb.Helper()
	plans, err := w.try(w.declaration(o, nodes...))
	if err != nil {
		w.tb.Fatal(err)
	}
	return plans
}

func (w *world) kill(n ids.Node) {
	w.nodes[n].silent = true
	w.apply(metadata.Command{Fence: &metadata.Fence{Nodes: []metadata.Fenced{{Process: w.State.Node(n).Process()}}, At: w.Now}})
}

func (w *world) status(n ids.Node) api.Job { return w.mover.Describe(w.View, metadata.KindDrain, n) }

func (w *world) report() {
	reports := map[ids.Node]*heartbeat.Report{}
	for _, n := range w.State.Nodes {
		node := w.nodes[n.ID]
		if !node.deaf {
			node.index = w.State.Index
		}
		reports[n.ID] = &heartbeat.Report{
			Process: n.Process(), Index: node.index, AllSizes: true, P99: w.p99,
			Figures: metadata.Figures{Free: node.capacity - node.otherFiles, Capacity: node.capacity}, Reserve: node.reserve,
		}
	}
	for _, p := range w.State.Partitions() {
		for _, n := range p.Replicas {
			r, size := reports[n], heartbeat.Size{Partition: p.ID, Bytes: w.sizes[p.ID], Rate: w.writes + w.busy[p.ID]}
			if p.Receiving(n) {
				size.Bytes = w.nodes[n].holds[p.ID]
			}
			r.Sizes, r.Figures.Bytes, r.Figures.Free = append(r.Sizes, size), r.Figures.Bytes+size.Bytes, r.Figures.Free-size.Bytes
		}
	}
	for id, n := range w.nodes {
		for _, o := range n.orders {
			progress := heartbeat.Copy{Partition: o.Partition, Left: max(w.sizes[o.Partition]-n.holds[o.Partition], 0)}
			if n.broken.Has(o.Source) {
				progress.Trouble = "no route"
			}
			reports[id].Copies = append(reports[id].Copies, progress)
		}
		for _, amend := range n.amends {
			amend(reports[id])
		}
		if !n.silent {
			w.Board.Hear(w.Now, *reports[id])
		}
	}
}

func (w *world) obey(id ids.Node, n *fakeNode) {
	budget := int64(float64(w.bandwidth) * tick.Seconds())
	for _, o := range n.orders {
		_, p := w.State.Partition(o.Partition)
		if p == nil || !p.Receiving(id) || n.silent || n.broken.Has(o.Source) {
			continue
		}
		bytes := max(min(w.sizes[p.ID]-n.holds[p.ID]-o.Leave, budget), 0)
		if bytes > 0 {
			bytes = min(max(bytes, w.batch), w.sizes[p.ID]-n.holds[p.ID])
		}
		budget, w.copied = budget-bytes, w.copied+bytes
		n.holds[p.ID] += bytes
		if o.Leave == 0 && n.holds[p.ID] >= w.sizes[p.ID] {
			w.apply(metadata.Command{Alter: []metadata.Alter{{Partition: p.ID, Version: p.Version, Add: []metadata.Process{w.State.Node(id).Process()}}}})
		}
	}
}

// tick lets one period go by, and returns the step that the mover took in it.
func (w *world) tick() Step {
	w.Now = w.Now.Add(tick)
	for _, p := range w.State.Partitions() {
		w.sizes[p.ID] += int64(float64(w.writes) * tick.Seconds())
		if next, _ := w.State.Successor(p); next != ids.NoNode {
			w.apply(metadata.Command{Alter: []metadata.Alter{{Partition: p.ID, Version: p.Version, Successor: new(w.State.Node(next).Process())}}})
		}
	}
	for _, n := range w.State.Nodes {
		w.obey(n.ID, w.nodes[n.ID])
	}
	w.report()
	step := w.mover.Step(w.View)
	for _, c := range step.Commands {
		w.apply(c)
	}
	if relief, due := w.reliever.Step(w.View); due {
		w.apply(metadata.Command{Declare: &metadata.Declare{Jobs: []metadata.JobSpec{relief}, At: w.Now}})
	}
	for id, n := range w.nodes {
		if !n.deaf {
			n.orders = step.Orders[id]
		}
	}
	return step
}

// pass lets time go by, and returns the bytes a second that were copied in it.
func (w *world) pass(d time.Duration) float64 {
	before := w.copied
	for range d / tick {
		w.tick()
	}
	return float64(w.copied-before) / d.Seconds()
}

// finish returns the seconds until no job is left.
func (w *world) finish() float64 {
	w.tb.Helper()
	began := w.Now
	for len(w.queue()) > 0 {
		w.tick()
		if w.Now.Sub(began) > 5*time.Minute {
			j := w.queue()[0]
			w.tb.Fatalf("the job does not end: %+v", w.mover.Describe(w.View, j.Kind, j.Node))
		}
	}
	return w.Now.Sub(began).Seconds()
}

func (w *world) between(what string, got, least, most float64) {
	w.tb.Helper()
	if got < least || got > most {
		w.tb.Errorf("%s is %.2f, want %.2f to %.2f", what, got, least, most)
	}
}

// expect holds a job to a state and, unless code is empty, to a blocker with some words.
func (w *world) expect(job api.Job, state api.JobState, code api.ProblemCode, words string) {
	w.tb.Helper()
	explains := func(p api.Problem) bool {
		return p.Code == code && strings.Contains(p.Message, words) && p.Remedy != ""
	}
	if job.State != state || code == "" && len(job.Blockers) > 0 || code != "" && !slices.ContainsFunc(job.Blockers, explains) {
		w.tb.Errorf("the job is %s with %+v, want %s with %s %q", job.State, job.Blockers, state, code, words)
	}
}

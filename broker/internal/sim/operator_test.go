package sim

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/ebb/ebb/broker/internal/controller"
	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/quorum"
)

// keptTopic is never deleted.
const keptTopic = "kept"

// found starts the first nodes, with timeouts so short that a seed sees them pass many times.
func (w *world) found() {
	founder := w.addMachine()
	session := 1 + w.IntN(2)
	state, _, err := metadata.Found("sim", founder.registration()).Apply(2, metadata.Command{Configure: &metadata.Configure{Set: map[string]string{
		"session-timeout": fmt.Sprint(session, "s"), "replica-lag-time": fmt.Sprint(session*1000+200, "ms"),
		"repair-after": pick(w, "3s", "8s"), "move-rate": pick(w, "8KiB/s", "unlimited"), "remote-store": "file:///shared",
	}}})
	if err == nil {
		founder.metadata, err = quorum.Founding(state)
	}
	if err != nil {
		w.fail("a cluster can be founded", "%v", err)
	}
	w.truth = state
	founder.start()
	for range w.nodes - 1 {
		w.addMachine().start()
	}
}

// unready creates the first topics once the nodes are there.
func (w *world) unready() string {
	switch {
	case len(w.truth.Nodes) < w.nodes || len(w.truth.Voters) < 3:
		return "nodes are missing"
	case w.truth.Topic(keptTopic) != nil:
		return ""
	}
	w.create(keptTopic, 1+w.IntN(3))
	if w.createTopic(); w.oneIn(6) {
		w.create(metadata.OffsetsTopic, 0)
	}
	return "topics are missing"
}

func (w *world) allChores() []func() {
	return []func(){
		w.drain, w.drain, w.steer, w.cancel, w.retire, w.retire, w.join, w.remove, w.stop, w.maintain,
		w.rebalance, w.resize, w.reassign, w.createTopic, w.deleteTopic, w.setMinimum, w.trim, w.trim, w.backUp, w.backUp, w.followRemedies,
	}
}

// plannedChores are those that no client should notice.
func (w *world) plannedChores() []func() {
	return []func(){w.drain, w.drain, w.steer, w.cancel, w.join, w.stopInTurn, w.stopInTurn, w.maintain, w.rebalance, w.reassign}
}

// command proposes through any node. done is called if the outcome becomes known.
func (w *world) command(c metadata.Command, done func(refusal error)) {
	if p := w.anyServing(); p != nil {
		w.after(0, p, func() {
			p.propose(c, 3*time.Second, func(o quorum.Outcome) {
				if done != nil && !errors.Is(o.Err, quorum.ErrNoQuorum) {
					done(o.Err)
				}
			})
		})
	}
}

func (w *world) submit(r controller.Request) {
	w.ask(func(p *process, c *controller.Core) {
		declare, _, err := c.Judge(r)
		w.tell("operator: %s %v %s: accepted %t, error %v", r.Kind, r.Nodes, r.Topic, declare != nil, err)
		if declare != nil {
			w.checkPlacement(c.State, declare)
			p.propose(metadata.Command{Declare: declare}, 3*time.Second, func(quorum.Outcome) {})
		}
	})
}

func (w *world) anyNode() ids.Node { return pick(w, w.truth.Members()...).ID }

func (w *world) anyPartition() *metadata.Partition {
	return pick(w, pick(w, w.truth.Topics...).Partitions...)
}

func (w *world) anyJob(then func(*metadata.Job)) {
	if len(w.truth.Jobs) > 0 {
		if j := pick(w, w.truth.Jobs...); j.Standing() {
			then(j)
		}
	}
}

func (w *world) anyPace() api.JobOptions {
	if w.oneIn(5) {
		return api.JobOptions{Within: "3s"}
	}
	return api.JobOptions{Rate: pick(w, "", "unlimited", "4KiB/s", "30KiB/s"), AcceptFewerRacks: !w.oneIn(4)}
}

func (w *world) drain() {
	nodes := metadata.Nodes{w.anyNode()}
	if w.oneIn(4) {
		nodes = nodes.With(w.anyNode())
	}
	if len(w.truth.Staying())-len(nodes) < 3 && (w.sturdy || w.oneIn(2)) {
		w.join()
		return
	}
	options := w.anyPace()
	if w.oneIn(5) {
		options.To = metadata.Nodes{w.anyNode()}.With(w.anyNode()).Int32s()
	}
	w.submit(controller.Request{Kind: metadata.KindDrain, Nodes: nodes, Options: options})
}

func (w *world) steer() {
	w.anyJob(func(j *metadata.Job) {
		options := w.anyPace()
		options.Paused = new(!j.Paused && w.oneIn(2))
		w.steerJob(j, options)
	})
}

func (w *world) steerJob(j *metadata.Job, options api.JobOptions) {
	switch j.Kind {
	case metadata.KindDrain:
		w.submit(controller.Request{Kind: j.Kind, Nodes: metadata.Nodes{j.Node}, Options: options})
	case metadata.KindRebalance:
		w.submit(controller.Request{Kind: j.Kind, Options: options})
	}
}

func (w *world) cancel() {
	w.anyJob(func(j *metadata.Job) {
		done := func(error) {}
		if j.Node != ids.NoNode {
			m := w.machine(j.Node)
			if m.gone {
				return
			}
			m.cancels++
			done = func(error) { m.cancels-- }
		}
		w.command(metadata.Command{Cancel: &metadata.Cancel{Kind: j.Kind, Node: j.Node, At: w.machines[0].clock()}}, done)
	})
}

// retire takes a verdict of safe to stop at its word, and destroys the machine whatever else is broken.
func (w *world) retire() {
	w.ask(func(_ *process, c *controller.Core) {
		for _, n := range c.State.Members() {
			m := w.machine(n.ID)
			stillDrained := m.cancels == 0 && w.truth.Node(n.ID).Draining
			if c.Describe(metadata.KindDrain, n.ID).SafeToStop && stillDrained && !m.gone && w.stormy {
				w.tell("operator: node %d is safe to stop, and is destroyed", n.ID)
				m.destroy()
			}
		}
	})
}

func (w *world) join() {
	if len(w.truth.Staying()) < 6 && len(w.machines) < maxMachines/2 {
		w.counts[joins]++
		w.addMachine().start()
	}
}

func (w *world) remove() {
	for _, n := range w.truth.Members() {
		if m := w.machine(n.ID); m.gone && (n.Draining || len(w.truth.Staying()) > 3) {
			w.removeNode(n.ID, w.reckless && !w.anyRot() && w.oneIn(2))
		}
	}
}

func (w *world) removeNode(n ids.Node, acceptLoss bool) {
	if !acceptLoss && len(w.truth.Unproven(n)) > 0 {
		return // The HTTP route refuses that.
	}
	w.command(metadata.Command{Remove: &metadata.Remove{Node: n, AcceptLoss: acceptLoss, At: w.machine(n).clock()}}, func(refusal error) {
		if refusal == nil {
			w.counts[removals]++
		}
	})
}

func (w *world) stop() {
	if p := w.anyServing(); p != nil && w.mayStrike() {
		w.tell("operator: stop node %d", p.id)
		w.after(0, p, p.stop)
	}
}

// stopInTurn is a step of a rolling restart, which waits until the cluster is whole again.
func (w *world) stopInTurn() {
	for _, p := range w.truth.Partitions() {
		if p.Short() {
			return
		}
	}
	if p := w.anyServing(); p != nil && !slices.ContainsFunc(w.machines, (*machine).troubled) {
		w.tell("operator: stop node %d", p.id)
		w.after(0, p, p.stop)
	}
}

func (w *world) maintain() {
	n := w.truth.Node(w.anyNode())
	w.command(metadata.Command{Maintenance: &metadata.Maintenance{Node: n.ID, On: !n.Maintenance}}, nil)
}

func (w *world) rebalance() {
	w.submit(controller.Request{Kind: metadata.KindRebalance, Options: w.anyPace()})
}

func (w *world) anyFactor() int {
	if w.calm {
		return 3
	}
	if w.sturdy {
		return pick(w, 2, 3, 3, 3)
	}
	return 1 + w.IntN(3)
}

func (w *world) resize() {
	w.submit(controller.Request{Kind: metadata.KindReassign, Topic: pick(w, w.truth.Topics...).Name, Factor: w.anyFactor()})
}

// reassign is Kafka's way to move a partition, or to take a move back.
func (w *world) reassign() {
	p := w.anyPartition()
	move := metadata.Retarget{Partition: p.ID, Was: p.Target()}
	if p.Move == nil || w.oneIn(2) {
		staying := w.truth.Staying()
		for _, i := range w.Perm(len(staying))[:min(len(p.Target()), len(staying))] {
			move.To = append(move.To, staying[i].ID)
		}
	}
	order := metadata.JobSpec{Kind: metadata.KindReassign, Node: ids.NoNode, Moves: []metadata.Retarget{move}}
	w.command(metadata.Command{Declare: &metadata.Declare{Jobs: []metadata.JobSpec{order}, At: w.machines[0].clock()}}, nil)
}

func (w *world) create(name string, partitions int) {
	c := &metadata.CreateTopic{Name: name, ID: ids.NewTopic(), Partitions: int32(partitions), Factor: w.anyFactor()}
	c.Settings = map[string]string{"retention.ms": "-1"}
	switch {
	case w.shared && name == keptTopic:
		c.Settings["remote.storage.enable"] = "true"
	case w.compacting && !w.oneIn(4):
		c.Settings["cleanup.policy"] = pick(w, "compact", "compact", "compact,delete")
	}
	if w.expiring && name != metadata.OffsetsTopic {
		c.Settings["retention.ms"] = pick(w, "6000", "12000")
	}
	if w.sturdy {
		c.Settings["min.insync.replicas"] = "2"
	}
	w.placeAndCreate(metadata.Command{CreateTopic: c})
}

func (w *world) createTopic() { w.create(pick(w, "a", "b"), 1+w.IntN(2)) }

func (w *world) deleteTopic() {
	if t := w.truth.Topic(pick(w, "a", "b")); t != nil {
		w.command(metadata.Command{DeleteTopic: &metadata.DeleteTopic{ID: t.ID}}, nil)
	}
}

// setMinimum sometimes does it for all topics that have none of their own.
func (w *world) setMinimum() {
	if !w.sturdy && w.oneIn(3) {
		byDefault := map[string]string{"default-min.insync.replicas": pick(w, "", "1", "2", "3")}
		w.command(metadata.Command{Configure: &metadata.Configure{Set: byDefault}}, nil)
		return
	}
	set := map[string]string{"min.insync.replicas": strconv.Itoa(w.anyFactor())}
	w.command(metadata.Command{ConfigureTopic: &metadata.ConfigureTopic{ID: pick(w, w.truth.Topics...).ID, Set: set}}, nil)
}

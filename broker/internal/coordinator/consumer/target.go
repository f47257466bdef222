package consumer

import (
	"maps"
	"slices"
	"time"

	"github.com/ebb/ebb/broker/internal/coordinator/assignor"
	"github.com/ebb/ebb/internal/ids"
)

// extent is all that counts of a topic. Where its replicas are does not, so a drain changes no epoch.
type extent struct {
	id         ids.Topic
	partitions int
}

func (g *Group) extentOf(topic string) extent {
	id, partitions := g.env.Topic(topic)
	return extent{id, partitions}
}

// refresh makes new targets if they may be out of date, unless the assignor rests or waits.
func (g *Group) refresh(now time.Time) {
	if now.Before(g.restUntil) || now.Before(g.gatherUntil) && !g.matchesAgree() {
		return
	}
	g.gatherUntil = time.Time{}
	revision := g.env.Revision()
	outdated := g.topics == nil || g.epochs.Group > g.epochs.Assignment || revision != g.revision && g.topicsChanged()
	g.revision = revision
	if outdated {
		g.assign(now)
	}
}

// gather has the assignor wait for the other members' heartbeats, in which each learns what its pattern matches now.
// Otherwise the first to hear of a new topic would get all of it, and give up its other partitions in exchange.
func (g *Group) gather(now time.Time) {
	if g.gatherUntil.IsZero() {
		g.gatherUntil = now.Add(beatInterval + waitingInterval)
	}
}

// matchesAgree may stay false, since members can differ in what they may describe.
func (g *Group) matchesAgree() bool {
	matched := map[string][]string{}
	for _, mem := range g.members {
		if other, seen := matched[mem.pattern]; seen && !slices.Equal(other, mem.matched) {
			return false
		}
		matched[mem.pattern] = mem.matched
	}
	return true
}

func (g *Group) topicsChanged() bool {
	for name, was := range g.topics {
		if g.extentOf(name) != was {
			return true
		}
	}
	return false
}

// assign runs the assignor. If only that shows a change, as after one to a topic, it raises the epoch itself.
func (g *Group) assign(now time.Time) {
	members := g.inOrder()
	had := make([][]ids.Partition, len(members))
	for i, mem := range members {
		had[i] = mem.target
	}
	topics := g.surveyTopics(members)
	for i, target := range assignor.Named(g.assignor())(topics, had) {
		slices.SortFunc(target, ids.Partition.Compare)
		if !slices.Equal(target, had[i]) {
			g.epochs.Group = max(g.epochs.Group, g.epochs.Assignment+1)
			g.retarget(members[i], target)
		}
	}
	g.epochs.Assignment = g.epochs.Group

	work := len(members) + len(g.topics) - len(topics)
	for _, t := range topics {
		work += t.Partitions + len(t.Readers)
	}
	g.restUntil = now.Add(time.Duration(work/1000) * restPerThousand)
}

// surveyTopics notes what the members subscribe to, and returns what of that exists, in order of name.
func (g *Group) surveyTopics(members []*Member) []assignor.Topic {
	readers := map[string][]int{}
	for i, mem := range members {
		for _, name := range mem.topics() {
			readers[name] = append(readers[name], i)
		}
	}
	g.topics = map[string]extent{}
	for name := range readers {
		g.topics[name] = g.extentOf(name)
		if g.topics[name].partitions == 0 {
			delete(readers, name)
		}
	}
	var topics []assignor.Topic
	for _, name := range slices.Sorted(maps.Keys(readers)) {
		e := g.topics[name]
		topics = append(topics, assignor.Topic{ID: e.id, Partitions: e.partitions, Readers: slices.Compact(readers[name])})
	}
	return topics
}

func (g *Group) retarget(mem *Member, target []ids.Partition) {
	mem.target = target
	mem.targetEpoch = g.epochs.Group
	g.markChanged(mem)
	if mem.epoch == away {
		g.vacate(mem)
	}
}

// assignor is the one that most members name.
func (g *Group) assignor() string {
	votes := map[string]int{}
	for _, mem := range g.members {
		votes[mem.assignor]++
	}
	return slices.MaxFunc(assignor.Names(), func(a, b string) int { return votes[a] - votes[b] })
}

// Subscribed returns the topics that any member reads.
func (g *Group) Subscribed() map[string]bool {
	topics := map[string]bool{}
	for name := range g.readers {
		topics[name] = true
	}
	return topics
}

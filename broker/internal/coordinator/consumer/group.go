// Package consumer is one group of the protocol that clients call group.protocol=consumer (KIP-848). It is a core.
// It knows the members and their partitions. Package group keeps it, with its offsets, and turns its changes into records.
//
// Each change of members, subscriptions or topics raises the group's epoch, and an assignor then gives every member a
// target. Members move towards theirs one by one, as their heartbeats come, and nobody waits for the whole group.
//
// The invariant is that a partition has at most one holder. A member holds one from when it is assigned until the member
// reports that it has dropped it, or is removed. So the caller must not show a member an assignment that is not committed.
package consumer

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/ebb/ebb/internal/ids"
)

// Env is what a Group needs to know of the world.
type Env interface {
	// Topic returns the id of a topic and its number of partitions, which is 0 if there is no such topic.
	Topic(name string) (id ids.Topic, partitions int)
	// TopicName is empty if there is no such topic.
	TopicName(ids.Topic) string
	// Revision changes whenever a topic does, and perhaps at other times too.
	Revision() uint64
	// SessionTimeout is how long a member may be silent.
	SessionTimeout() time.Duration
	// Unique returns a text without a hyphen that no coordinator has returned before.
	Unique() string
}

// Epochs are all that is stored of a group besides its members.
type Epochs struct {
	Group int32
	// Assignment is the group's epoch for which the targets were made.
	Assignment int32
}

// Group keeps the slices that it is given, and never changes them.
type Group struct {
	env    Env
	epochs Epochs

	members map[Key]*Member
	byID    map[string]*Member
	holders map[ids.Partition]*Member
	// bytes is the sum of the members' sizes, and classics counts those of the classic protocol.
	bytes, classics int
	// readers counts the subscriptions to each name.
	readers map[string]int

	// topics are the subscribed ones as the targets saw them. It is nil until this coordinator has made or checked the targets.
	topics map[string]extent
	// revision is the one at which topics was last found to be true.
	revision uint64
	// restUntil is when the assignor may run again.
	restUntil time.Time
	// gatherUntil is how long it waits for the members to agree on what their patterns match.
	gatherUntil time.Time

	// changed has the members that were changed or removed since TakeChanges.
	changed map[Key]bool
	due     time.Time
}

// New returns a group without members. Its epoch is at least 1, since 0 is that of a member that joins.
func New(env Env, epoch int32) *Group {
	epoch = max(epoch, 1)
	return &Group{
		env:     env,
		epochs:  Epochs{Group: epoch, Assignment: epoch},
		members: map[Key]*Member{},
		byID:    map[string]*Member{},
		holders: map[ids.Partition]*Member{},
		readers: map[string]int{},
		changed: map[Key]bool{},
	}
}

// Epochs must be stored whenever they have changed, after the members.
func (g *Group) Epochs() Epochs { return g.epochs }

// Size is the number of members.
func (g *Group) Size() int { return len(g.members) }

// Member is nil if there is none with that key.
func (g *Group) Member(key Key) *Member { return g.members[key] }

// Keys names the members, in order.
func (g *Group) Keys() []Key { return slices.SortedFunc(maps.Keys(g.members), Key.Compare) }

// TakeChanges names the members whose records must be written or deleted, in no order. It must follow each other call.
func (g *Group) TakeChanges() []Key {
	keys := slices.Collect(maps.Keys(g.changed))
	clear(g.changed)
	return keys
}

func (g *Group) markChanged(mem *Member) { g.changed[mem.Key()] = true }

// inOrder lists the members by key, so that a static member keeps its place when it restarts.
func (g *Group) inOrder() []*Member {
	return slices.SortedFunc(maps.Values(g.members), func(a, b *Member) int { return a.Key().Compare(b.Key()) })
}

// enrol gives a member a profile, or adds one that has it if mem is nil. The key of a member never changes.
func (g *Group) enrol(mem *Member, said profile) (*Member, *Refusal) {
	if mem != nil && mem.equal(said) {
		return mem, nil
	}
	if refusal := g.checkRoom(mem, said); refusal != nil {
		return nil, refusal
	}
	if mem == nil || !mem.subscribesLike(said) {
		g.epochs.Group++
	}
	if mem == nil {
		mem = newMember()
	} else {
		g.unlist(mem)
	}
	mem.profile = said
	g.list(mem)
	g.markChanged(mem)
	return mem, nil
}

func (g *Group) checkRoom(mem *Member, said profile) *Refusal {
	count, bytes := len(g.members)+1, g.bytes+said.size()
	if mem != nil {
		count--
		bytes -= mem.size()
	}
	namesake := g.byID[said.id]
	switch {
	case namesake != nil && namesake != mem:
		return refuse(kerr.InvalidRequest, "another member of the group has this member id")
	case count > maxMembers:
		return refuse(kerr.GroupMaxSizeReached, "a group has at most %d members", maxMembers)
	case said.size() > maxMemberBytes:
		return refuse(kerr.GroupMaxSizeReached, "the subscription of a member takes at most %d MiB", maxMemberBytes>>20)
	case bytes > maxGroupBytes:
		return refuse(kerr.GroupMaxSizeReached, "the subscriptions of a group take at most %d MiB", maxGroupBytes>>20)
	case len(g.readers)+g.countUnread(said) > maxTopics:
		return refuse(kerr.GroupMaxSizeReached, "a group subscribes to at most %d topics", maxTopics)
	}
	return nil
}

// countUnread counts the topics of a profile that no member subscribes to yet.
func (g *Group) countUnread(said profile) (n int) {
	for _, name := range said.topics() {
		if g.readers[name] == 0 {
			n++
		}
	}
	return n
}

func (g *Group) list(mem *Member) {
	g.members[mem.Key()] = mem
	g.byID[mem.id] = mem
	g.bytes += mem.size()
	for _, name := range mem.topics() {
		g.readers[name]++
	}
	if mem.classic() {
		g.classics++
	}
}

func (g *Group) unlist(mem *Member) {
	delete(g.members, mem.Key())
	delete(g.byID, mem.id)
	g.bytes -= mem.size()
	for _, name := range mem.topics() {
		g.readers[name]--
		if g.readers[name] == 0 {
			delete(g.readers, name)
		}
	}
	if mem.classic() {
		g.classics--
	}
}

// remove frees all that a member holds.
func (g *Group) remove(mem *Member) {
	g.release(mem.held())
	g.unlist(mem)
	g.markChanged(mem)
	g.epochs.Group++
	if len(g.members) == 0 {
		g.epochs.Assignment = g.epochs.Group
	}
}

// identify finds the member that sent a request. One that is static need not name its instance each time.
func (g *Group) identify(id, instance string) (*Member, *Refusal) {
	mem := g.byID[id]
	if instance != "" {
		mem = g.members[Key{Static: true, Name: instance}]
	}
	switch {
	case mem == nil:
		return nil, UnknownMember()
	case mem.id != id:
		return nil, refuse(kerr.FencedInstanceID, "another process has taken this instance id over")
	}
	return mem, nil
}

// Key is what a member is stored under. A static member's is its instance, so that one record hands all over to its successor.
type Key struct {
	Static bool
	// Name is the instance's id, or else the member's.
	Name string
}

// Compare puts the static members first.
func (k Key) Compare(other Key) int {
	switch {
	case k.Static == other.Static:
		return cmp.Compare(k.Name, other.Name)
	case k.Static:
		return -1
	}
	return 1
}

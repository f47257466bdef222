package consumer

import (
	"bytes"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/internal/ids"
)

// The epochs by which a heartbeat asks for something.
const (
	Joining = 0
	leaving = -1
	// away is also the epoch of a static member that has left, and whose partitions wait for its successor.
	away = -2
)

// Member is one consumer. Other packages only store it.
type Member struct {
	profile

	epoch int32
	// confirmed is the epoch that the member had shown when epoch last rose. It sends that again if the answer is lost.
	confirmed int32
	// target is sorted, and targetEpoch is the assignment's epoch in which it last changed.
	target      []ids.Partition
	targetEpoch int32
	// The member holds both of these. It may read those that are assigned, and must drop the others.
	assigned, revoking grants

	// The rest is not stored.

	// told says that this coordinator has sent the member what is assigned now.
	told bool
	// expires ends its session. dropBy counts while it is revoking, and answerBy, unless zero, while a classic member owes a request.
	expires, dropBy, answerBy time.Time
}

// grants has, for each partition, the epoch in which its holder got it.
type grants map[ids.Partition]int32

func (mem *Member) held() grants {
	held := maps.Clone(mem.assigned)
	maps.Copy(held, mem.revoking)
	return held
}

func newMember() *Member { return &Member{assigned: grants{}, revoking: grants{}} }

// Client is who sent a request.
type Client struct{ ID, Host string }

// Protocol is an assignor that a classic member offers, with its subscription.
type Protocol = kmsg.JoinGroupRequestProtocol

// profile is what a member has said about itself.
type profile struct {
	id, instance, rack string
	client             Client
	rebalanceTimeout   time.Duration

	assignor string
	pattern  string
	// named are the topics that it has listed, and matched those of the pattern that it may describe. Both are sorted.
	named, matched []string

	// Only a classic member has these.
	protocols      []Protocol
	sessionTimeout time.Duration
}

// Key never changes.
func (p profile) Key() Key {
	if p.instance != "" {
		return Key{Static: true, Name: p.instance}
	}
	return Key{Name: p.id}
}

func (p profile) classic() bool { return len(p.protocols) > 0 }

// topics may list one twice.
func (p profile) topics() []string { return slices.Concat(p.named, p.matched) }

// subscribesLike reports whether the two would be given the same target.
func (p profile) subscribesLike(other profile) bool {
	return p.assignor == other.assignor && p.pattern == other.pattern &&
		slices.Equal(p.named, other.named) && slices.Equal(p.matched, other.matched)
}

func (p profile) equal(other profile) bool {
	sameProtocol := func(a, b Protocol) bool { return a.Name == b.Name && bytes.Equal(a.Metadata, b.Metadata) }
	return p.id == other.id && p.rack == other.rack && p.client == other.client &&
		p.rebalanceTimeout == other.rebalanceTimeout && p.sessionTimeout == other.sessionTimeout &&
		p.subscribesLike(other) && slices.EqualFunc(p.protocols, other.protocols, sameProtocol)
}

// size is about what the profile takes in a record.
func (p profile) size() int {
	n := len(p.id) + len(p.instance) + len(p.rack) + len(p.client.ID) + len(p.client.Host) + len(p.pattern)
	for _, topic := range p.topics() {
		n += len(topic) + perTopic
	}
	for _, protocol := range p.protocols {
		n += len(protocol.Name) + len(protocol.Metadata)
	}
	return n
}

func sortedSet(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }

package group

import (
	"bytes"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/coordinator/statemachine"
)

// phase is where a group stands in a rebalance. Its values are stored.
type phase byte

const (
	empty      phase = iota // no members
	preparing               // waiting for every member to join
	completing              // waiting for the leader's assignment
	stable
)

// String is Kafka's name for the phase.
func (p phase) String() string {
	return [...]string{"Empty", "PreparingRebalance", "CompletingRebalance", "Stable"}[p]
}

type protocol = kmsg.JoinGroupRequestProtocol

type group struct {
	name         string
	phase        phase
	since        time.Time // the stamp of when the phase began
	generation   int32
	protocolType string // empty for a group that only ever stored offsets
	protocol     string
	leader       string // a member's id, except while preparing

	members []*member // in order of arrival
	byID    map[string]*member
	// invited holds the ids given out with MEMBER_ID_REQUIRED, and when each lapses.
	invited map[string]time.Time

	// deadline ends the wait for joins while preparing, and for syncs after that.
	deadline time.Time
	// gatherUntil is set while a group that was empty waits for more newcomers; see gatherDelay.
	gatherUntil time.Time

	topics map[string]*topicOffsets
}

type member struct {
	id               string
	instance         string // empty unless the member is static
	client           Client
	sessionTimeout   time.Duration
	rebalanceTimeout time.Duration
	protocols        []protocol // most preferred first
	assignment       []byte

	expires  time.Time           // counts only while no request is parked
	joining  statemachine.Ticket // its parked JoinGroup
	syncing  statemachine.Ticket // its parked SyncGroup
	owesSync bool
	// leftOut marks a static member that has not been told of the present generation.
	// It may know another of that number, which an earlier coordinator could not store.
	leftOut bool
	// newcomer is set until it is part of a generation. It is not stored before,
	// since it may not know its id and would hold up the next coordinator's rebalance.
	newcomer bool
}

func newGroup(name string, since time.Time) *group {
	return &group{
		name: name, since: since,
		byID: map[string]*member{}, invited: map[string]time.Time{}, topics: map[string]*topicOffsets{},
	}
}

func (g *group) enter(p phase, stamp time.Time) { g.phase, g.since = p, stamp }

func (g *group) add(mem *member) {
	g.members = append(g.members, mem)
	g.byID[mem.id] = mem
}

func (g *group) static(instance string) *member {
	if instance == "" {
		return nil
	}
	for _, mem := range g.members {
		if mem.instance == instance {
			return mem
		}
	}
	return nil
}

// identify finds the member that sent a request.
func (g *group) identify(id, instance string) (*member, *kerr.Error) {
	mem := g.byID[id]
	switch {
	case mem != nil && (instance == "" || instance == mem.instance):
		return mem, nil
	case g.static(instance) != nil:
		return nil, kerr.FencedInstanceID
	}
	return nil, kerr.UnknownMemberID
}

// memberInGeneration is identify for requests that must be of the present generation.
func (g *group) memberInGeneration(id string, instance *string, generation int32) (*member, *kerr.Error) {
	mem, err := g.identify(id, text(instance))
	if err == nil && (generation != g.generation || mem.leftOut) {
		return nil, kerr.IllegalGeneration
	}
	return mem, err
}

func (g *group) rebalanceTimeout() time.Duration {
	var longest time.Duration
	for _, mem := range g.members {
		longest = max(longest, mem.rebalanceTimeout)
	}
	return longest
}

// timers yields the times at which expire would find something to do.
func (g *group) timers(yield func(time.Time) bool) {
	waiting := g.phase == preparing
	for _, mem := range g.members {
		waiting = waiting || mem.owesSync
		if !mem.parked() && !yield(mem.expires) {
			return
		}
	}
	for _, lapses := range g.invited {
		if !yield(lapses) {
			return
		}
	}
	if waiting {
		yield(g.deadline)
	}
}

func (g *group) allSupport(name string) bool {
	return !slices.ContainsFunc(g.members, func(mem *member) bool { return !mem.supports(name) })
}

// accepts reports whether the members could agree on a protocol with one that offers these.
func (g *group) accepts(protocolType string, offered []protocol) bool {
	if g.phase == empty {
		return protocolType != "" && len(offered) > 0
	}
	return protocolType == g.protocolType &&
		slices.ContainsFunc(offered, func(p protocol) bool { return g.allSupport(p.Name) })
}

// vote picks the protocol that most members prefer among those that all support.
func (g *group) vote() string {
	votes := map[string]int{}
	for _, p := range g.members[0].protocols {
		if g.allSupport(p.Name) {
			votes[p.Name] = 0
		}
	}
	winner, most := "", 0
	for _, mem := range g.members {
		for _, p := range mem.protocols {
			if n, common := votes[p.Name]; common {
				votes[p.Name] = n + 1
				if n+1 > most {
					winner, most = p.Name, n+1
				}
				break
			}
		}
	}
	return winner
}

func (mem *member) heard(now time.Time) { mem.expires = now.Add(mem.sessionTimeout) }

func (mem *member) parked() bool { return mem.joining != 0 || mem.syncing != 0 }

func (mem *member) supports(name string) bool {
	return slices.ContainsFunc(mem.protocols, func(p protocol) bool { return p.Name == name })
}

func (mem *member) metadata(name string) []byte {
	for _, p := range mem.protocols {
		if p.Name == name {
			return p.Metadata
		}
	}
	return nil
}

func (mem *member) offers(protocols []protocol) bool {
	return slices.EqualFunc(mem.protocols, protocols, func(a, b protocol) bool {
		return a.Name == b.Name && bytes.Equal(a.Metadata, b.Metadata)
	})
}

// size is about what the member takes in the group's record, without its assignment.
func (mem *member) size() int {
	n := len(mem.id) + len(mem.instance) + len(mem.client.ID) + len(mem.client.Host)
	for _, p := range mem.protocols {
		n += len(p.Name) + len(p.Metadata)
	}
	return n
}

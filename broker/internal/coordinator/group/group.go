package group

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/ebb/ebb/broker/internal/coordinator/consumer"
	"github.com/ebb/ebb/broker/internal/coordinator/fields"
)

// phase is where a group stands in a rebalance. Its values are stored.
type phase byte

const (
	empty      phase = iota // The group has no members.
	preparing               // It waits for every member to join.
	completing              // It waits for the leader's assignment.
	stable                  // The leader has assigned.
)

// String is Kafka's name for the phase.
func (p phase) String() string {
	return [...]string{"Empty", "PreparingRebalance", "CompletingRebalance", "Stable"}[p]
}

// group is one consumer group. After a change that may start a timer, the Machine must schedule it.
type group struct {
	env Env
	out *outbox

	name         string
	phase        phase
	since        time.Time // It is the stamp of when the phase began.
	generation   int32
	protocolType string // It is empty for a group that only ever stored offsets.
	protocol     string
	leader       string // It is a member's id, except while preparing.

	roster
	offsets offsets

	// consumers is set while the group is of the consumer protocol. Its phase is then empty, and so is its roster.
	consumers *consumer.Group
	// assignmentEpoch is that of consumers, and generation is then the group's epoch.
	assignmentEpoch int32

	// inherited is set while the assignment is one that was loaded from the log.
	inherited bool
	// assignedOver holds the subscribed topics as they were when the leader assigned. It is not stored.
	assignedOver map[string]topicLeaders

	// deadline ends the wait for joins while preparing, and for syncs after that.
	deadline time.Time
	// gatherUntil is set while a group that was empty waits for more newcomers; see gatherDelay.
	gatherUntil time.Time
}

func newGroup(env Env, out *outbox, name string, since time.Time) *group {
	return &group{
		env:     env,
		out:     out,
		name:    name,
		since:   since,
		roster:  roster{byID: map[string]*member{}, invited: map[string]time.Time{}},
		offsets: offsets{out: out, group: name, topics: offsetTable{}},
	}
}

func (g *group) enter(p phase) {
	g.phase = p
	g.since = g.env.Stamp()
}

// markChanged has the group's record written at the next flush.
func (g *group) markChanged() { g.out.changed[g.name] = true }

// occupied reports whether the group has members.
func (g *group) occupied() bool {
	return g.phase != empty || g.consumers != nil && g.consumers.Size() > 0
}

// vacant reports whether the group has no members and expects none.
func (g *group) vacant() bool { return !g.occupied() && len(g.invited) == 0 }

func (g *group) gathering() bool { return !g.gatherUntil.IsZero() }

// memberInGeneration is identify for requests that must be of the present generation.
func (g *group) memberInGeneration(id string, instance *string, generation int32) (*member, *kerr.Error) {
	mem, err := g.identify(id, fields.Text(instance))
	if err != nil {
		return nil, err
	}
	if generation != g.generation || mem.leftOut {
		return nil, kerr.IllegalGeneration
	}
	return mem, nil
}

// accepts reports whether the members could agree on a protocol with one that offers these.
func (g *group) accepts(protocolType string, offered []protocol) bool {
	if g.phase == empty {
		return protocolType != "" && len(offered) > 0
	}
	return protocolType == g.protocolType &&
		slices.ContainsFunc(offered, func(p protocol) bool { return g.allSupport(p.Name) })
}

package group

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
)

// roster is who belongs to a group, or is about to.
type roster struct {
	members []*member // They are in order of arrival.
	byID    map[string]*member
	// invited holds the ids given out with MEMBER_ID_REQUIRED, and when each lapses.
	invited map[string]time.Time
}

func (r *roster) add(mem *member) {
	r.members = append(r.members, mem)
	r.byID[mem.id] = mem
}

// swap gives one member the place of another.
func (r *roster) swap(old, mem *member) {
	r.members[slices.Index(r.members, old)] = mem
	delete(r.byID, old.id)
	r.byID[mem.id] = mem
}

// static returns the static member of an instance, or nil.
func (r *roster) static(instance string) *member {
	if instance == "" {
		return nil
	}
	for _, mem := range r.members {
		if mem.instance == instance {
			return mem
		}
	}
	return nil
}

// identify finds the member that sent a request.
func (r *roster) identify(id, instance string) (*member, *kerr.Error) {
	if mem := r.byID[id]; mem != nil {
		if instance == "" || instance == mem.instance {
			return mem, nil
		}
	}
	if r.static(instance) != nil {
		return nil, kerr.FencedInstanceID
	}
	return nil, kerr.UnknownMemberID
}

// hasRoomFor reports whether the limits still hold once a member has joined, perhaps in the place of its former self.
func (r *roster) hasRoomFor(asking *member) bool {
	count := len(r.invited) + 1
	if _, ok := r.invited[asking.id]; ok {
		count--
	}
	size := asking.size()
	for _, mem := range r.members {
		sameInstance := mem.isStatic() && mem.instance == asking.instance
		if mem.id != asking.id && !sameInstance {
			count++
			size += mem.size()
		}
	}
	return count <= maxMembers && size <= maxMemberBytes
}

// allJoined reports whether every member has joined the rebalance, and no id is still to be used.
func (r *roster) allJoined() bool {
	return len(r.invited) == 0 && !slices.ContainsFunc(r.members, (*member).absent)
}

// rebalanceTimeout is the longest that any member has asked for.
func (r *roster) rebalanceTimeout() time.Duration {
	var longest time.Duration
	for _, mem := range r.members {
		longest = max(longest, mem.rebalanceTimeout)
	}
	return longest
}

func (r *roster) allSupport(name string) bool {
	return !slices.ContainsFunc(r.members, func(mem *member) bool { return !mem.supports(name) })
}

// vote picks the protocol that most members prefer among those that all support. There must be a member.
func (r *roster) vote() string {
	votes := map[string]int{} // It has an entry for each protocol that all support.
	for _, p := range r.members[0].protocols {
		if r.allSupport(p.Name) {
			votes[p.Name] = 0
		}
	}
	winner, most := "", 0
	for _, mem := range r.members {
		for _, p := range mem.protocols {
			if _, common := votes[p.Name]; !common {
				continue
			}
			votes[p.Name]++
			if votes[p.Name] > most {
				winner = p.Name
				most = votes[p.Name]
			}
			break
		}
	}
	return winner
}

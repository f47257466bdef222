package group

import (
	"bytes"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/coordinator/embedded"
)

// share is what a leader assigns to one member.
type share = kmsg.SyncGroupRequestGroupAssignment

// holds reports whether these shares would give every member what it has.
func (g *group) holds(shares []share) bool {
	// A static member may have restarted since the leader was told its id. Its ids differ only after the stem.
	staticByStem := map[string]*member{}
	for _, mem := range g.members {
		if mem.isStatic() {
			staticByStem[stem(mem.id)] = mem
		}
	}
	proposed := map[*member][]byte{}
	for _, s := range shares {
		mem := g.byID[s.MemberID]
		if mem == nil {
			mem = staticByStem[stem(s.MemberID)]
		}
		if mem != nil {
			proposed[mem] = s.MemberAssignment
		}
	}
	differs := func(mem *member) bool { return !g.sameAssignment(mem.assignment, proposed[mem]) }
	return !slices.ContainsFunc(g.members, differs)
}

// stem is a member's id without the unique text that newMemberID ends it with.
func stem(id string) string { return id[:strings.LastIndexByte(id, '-')+1] }

// sameAssignment compares those of consumers by their meaning.
func (g *group) sameAssignment(a, b []byte) bool {
	if bytes.Equal(a, b) {
		return true
	}
	if g.protocolType != embedded.ProtocolType {
		return false
	}
	first, firstOK := embedded.ReadAssignment(a)
	second, secondOK := embedded.ReadAssignment(b)
	return firstOK && secondOK && first.Equal(second)
}

package group

import (
	"bytes"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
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

// sameAssignment compares those of consumers by their meaning, because kafka-go writes the topics in a random order.
func (g *group) sameAssignment(a, b []byte) bool {
	if bytes.Equal(a, b) {
		return true
	}
	if g.protocolType != consumerProtocol {
		return false
	}
	first, firstOK := readAssignment(a)
	second, secondOK := readAssignment(b)
	return firstOK && secondOK && first.equal(second)
}

// consumerAssignment is a member's assignment in the consumer protocol.
type consumerAssignment struct {
	version    int16
	partitions map[string][]int32 // Each topic's are sorted.
	rest       []byte             // It is the assignor's own data, and whatever later versions add.
}

func readAssignment(data []byte) (a consumerAssignment, readable bool) {
	r := kbin.Reader{Src: data}
	a.version = r.Int16()
	a.partitions = map[string][]int32{}
	for topics := r.ArrayLen(); topics > 0 && r.Ok(); topics-- {
		topic := r.String()
		for n := r.ArrayLen(); n > 0 && r.Ok(); n-- {
			a.partitions[topic] = append(a.partitions[topic], r.Int32())
		}
	}
	for _, partitions := range a.partitions {
		slices.Sort(partitions)
	}
	a.rest = r.Src
	return a, r.Ok()
}

func (a consumerAssignment) equal(b consumerAssignment) bool {
	return a.version == b.version && bytes.Equal(a.rest, b.rest) && maps.EqualFunc(a.partitions, b.partitions, slices.Equal)
}

package metadata

import (
	"bytes"
	"errors"
	"fmt"
	"testing"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/release"
)

// script applies commands one after another. Its helpers are about the first partition of topic "t".
type script struct {
	*State
	t testing.TB
}

// newScript has one node for each rack that is named.
func newScript(t testing.TB, racks ...string) *script {
	s := &script{t: t, State: Found("test", Register{Node: 1, Member: 1, Disk: 1, Rack: racks[0], Release: release.This()})}
	for i, rack := range racks[1:] {
		s.do(Command{Register: &Register{Member: ids.Member(i + 2), Disk: ids.Disk(i + 2), Rack: rack, Release: release.This()}})
	}
	return s
}

// onNodes has five nodes, and the partition on some of them.
func onNodes(t testing.TB, replicas ...ids.Node) *script {
	s := newScript(t, "", "", "", "", "")
	s.do(Command{CreateTopic: &CreateTopic{Name: "t", ID: ids.Topic{1}, Assignment: []Nodes{replicas}}})
	return s
}

// try also checks that no command writes to the state before it, and that a refused one changes nothing.
func (s *script) try(c Command) (Result, error) {
	s.t.Helper()
	old, before := s.State, s.Encode()
	next, result, err := old.Apply(old.Index+1, c)
	if s.State = next; !bytes.Equal(old.Encode(), before) {
		s.t.Fatalf("the command wrote to the earlier state:\n%s\n%s", before, old.Encode())
	}
	if err != nil && !bytes.Equal(next.begin(old.Index).Encode(), before) {
		s.t.Fatalf("the refusal %q changed the state", err)
	}
	return result, err
}

func (s *script) do(c Command) Result {
	s.t.Helper()
	result, err := s.try(c)
	if err != nil {
		s.t.Fatal(err)
	}
	return result
}

func (s *script) refused(kind ErrorKind, c Command) {
	s.t.Helper()
	_, err := s.try(c)
	if refusal, ok := errors.AsType[*Error](err); !ok || refusal.Kind != kind {
		s.t.Errorf("got %v, want a refusal of kind %s", err, kind)
	}
}

func (s *script) p() *Partition { return s.Topic("t").Partitions[0] }

func (s *script) want(summary string) {
	s.t.Helper()
	p := s.p()
	got := fmt.Sprintf("leader %d epoch %d of %v isr %v", p.Leader, p.Epoch, p.Replicas, p.ISR)
	if len(p.ELR) > 0 {
		got += fmt.Sprintf(" elr %v", p.ELR)
	}
	if len(p.Restarted) > 0 {
		got += fmt.Sprintf(" restarted %v", p.Restarted)
	}
	if got != summary {
		s.t.Fatalf("\n got %s\nwant %s", got, summary)
	}
}

func (s *script) fence(nodes ...ids.Node) {
	s.t.Helper()
	var c Fence
	for _, n := range nodes {
		c.Nodes = append(c.Nodes, Fenced{Process: s.Node(n).Process()})
	}
	s.do(Command{Fence: &c})
}

func (s *script) unfence(n ids.Node) { s.do(Command{Unfence: new(s.Node(n).Process())}) }

func (s *script) restart(n ids.Node, disk ids.Disk) {
	s.do(Command{Register: &Register{Node: n, Member: ids.Member(n), Disk: disk, Release: release.This()}})
}

func (s *script) alter(a Alter) {
	a.Partition, a.Version = s.p().ID, s.p().Version
	s.do(Command{Alter: []Alter{a}})
}

func (s *script) add(n ids.Node) { s.alter(Alter{Add: []Process{s.Node(n).Process()}}) }

func declaring(kind JobKind, n ids.Node) Command {
	return Command{Declare: &Declare{Jobs: []JobSpec{{Kind: kind, Node: n}}}}
}

// drain declares one, and starts to move the partition.
func (s *script) drain(n ids.Node, to ...ids.Node) JobID {
	s.do(declaring(KindDrain, n))
	job := s.JobFor(KindDrain, n).ID
	s.do(Command{Work: &Work{Job: job, Start: &Start{}, Moves: []Retarget{{Partition: s.p().ID, Was: s.p().Target(), To: to}}}})
	return job
}

func (s *script) release(job JobID) {
	s.do(Command{Work: &Work{Job: job, Releases: []Release{{Partition: s.p().ID, Version: s.p().Version}}, Finish: true}})
}

func (s *script) cancel(n ids.Node) { s.do(Command{Cancel: &Cancel{Kind: KindDrain, Node: n}}) }

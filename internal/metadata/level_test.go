package metadata

import (
	"bytes"
	"encoding/json"
	"errors"
	"testing"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/release"
)

// atLevel1 has three nodes that have not said what they run.
func atLevel1(t testing.TB) *script {
	s := &script{t: t, State: Found("test", Register{Node: 1, Member: 1, Disk: 1})}
	s.start(2, release.Release{})
	s.start(3, release.Release{})
	return s
}

func registering(n ids.Node, r release.Release) Command {
	return Command{Register: &Register{Node: n, Member: ids.Member(n), Disk: ids.Disk(n), Release: r}}
}

func (s *script) start(n ids.Node, r release.Release) { s.do(registering(n, r)) }

func (s *script) raising() Command {
	return Command{Raise: &Raise{To: s.Level + 1, Nodes: s.Installs()}}
}

func TestANewClusterStartsAtTheHighestLevel(t *testing.T) {
	if level := newScript(t, "").Level; level != release.Highest {
		t.Errorf("it starts at level %d", level)
	}
}

func TestTheLevelRisesOnlyWithEveryNode(t *testing.T) {
	s := atLevel1(t)
	s.start(1, release.This())
	s.start(2, release.This())
	s.refused(Conflict, s.raising())
	s.do(Command{Fence: &Fence{Nodes: []Fenced{{Process: s.Node(3).Process()}}}})
	s.refused(Conflict, s.raising())

	s.start(3, release.This())
	decided := s.raising()
	s.start(3, release.Release{})
	s.refused(Stale, decided)
	s.refused(Conflict, s.raising())

	s.start(3, release.This())
	decided = s.raising()
	s.start(4, release.This())
	s.refused(Stale, decided)

	s.do(Command{Fence: &Fence{Nodes: []Fenced{{Process: s.Node(3).Process()}}}})
	if s.Level != 1 {
		t.Fatalf("the level has risen by itself, to %d", s.Level)
	}
	decided = s.raising()
	s.do(decided)
	if s.Level != 2 {
		t.Errorf("the level is %d", s.Level)
	}
	s.refused(Stale, decided)
	s.refused(Conflict, registering(3, release.Release{}))
}

func TestARemovedNodeDoesNotHoldTheLevelDown(t *testing.T) {
	s := atLevel1(t)
	s.start(1, release.This())
	s.start(2, release.This())
	s.do(Command{Fence: &Fence{Nodes: []Fenced{{Process: s.Node(3).Process()}}}})
	s.do(Command{Remove: &Remove{Node: 3}})
	s.do(s.raising())
}

func TestARaiseTeachesEveryNodeTheReleases(t *testing.T) {
	knowing, forgetful := atLevel1(t), atLevel1(t)
	for n := range ids.Node(3) {
		knowing.start(n+1, release.This())
		forgetful.start(n+1, release.Release{})
	}
	command := knowing.raising()
	knowing.do(command)
	forgetful.do(command)
	if !bytes.Equal(knowing.Encode(), forgetful.Encode()) {
		t.Errorf("the states differ:\n%s\n%s", knowing.Encode(), forgetful.Encode())
	}
}

func TestASnapshotKeepsItsLevel(t *testing.T) {
	for _, s := range []*script{atLevel1(t), newScript(t, "")} {
		read, err := Decode(s.Encode())
		if err != nil || read.Level != s.Level {
			t.Errorf("level %d is read as %+v, %v", s.Level, read, err)
		}
	}
}

func TestALevelBeyondThisReleaseIsNoRefusal(t *testing.T) {
	s := newScript(t, "")
	_, _, err := s.Apply(s.Index+1, s.raising())
	if _, refused := errors.AsType[*Error](err); refused || !errors.Is(err, ErrNewerFormat) {
		t.Errorf("got %v", err)
	}
}

func TestALaterReleaseOpensAClusterOfAnyLevel(t *testing.T) {
	s := atLevel1(t)
	s.do(registering(1, release.Release{MinLevel: 3, MaxLevel: 4}))
}

func TestARegistrationThatCommit39cfd5aHasStoredIsReplayed(t *testing.T) {
	s := atLevel1(t)
	stored, err := json.Marshal(registering(4, release.Release{}))
	if err != nil || bytes.Contains(stored, []byte("release")) {
		t.Fatalf("%s is not as that commit stores it: %v", stored, err)
	}
	s.do(registering(4, release.Release{}))
}

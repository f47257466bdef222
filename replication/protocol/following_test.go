package protocol

import (
	"github.com/ebb/ebb/internal/await"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/release"
)

// This file has the commands for reads from followers.

type namedReader struct {
	following *Following
	woken     await.Signal
}

func playFinish(s *scenario, _ *args) {
	installs := s.state.Installs()
	for i := range installs {
		installs[i].Release = release.Release{MinLevel: release.Lowest, MaxLevel: release.Highest}
	}
	s.commit(metadata.Command{Raise: &metadata.Raise{To: s.state.Level + 1, Nodes: installs}})
}

func playRefer(s *scenario, a *args) {
	t, who := s.target(a)
	rack, offset := a.value("rack"), a.offset(a.value("offset"))
	if n := t.Refer(rack, offset); n != ids.NoNode {
		s.say("%s refers rack %s at offset %d to node %d", who, rack, offset, n)
		return
	}
	s.say("%s keeps rack %s at offset %d", who, rack, offset)
}

func playFollow(s *scenario, a *args) {
	n, name := a.node(), a.valueOr("as", "")
	epoch := ids.Epoch(a.number(a.valueOr("epoch", "-1")))
	following, err := s.replica(n).Follow(epoch, s.now)
	switch {
	case err != nil:
		s.say("node %d does not serve: %s", n, describeError(err))
	case name == "":
		s.say("node %d serves", n)
	default:
		s.readers[name] = namedReader{following: following, woken: await.NewSignal()}
		s.replica(n).Watch(Committed|Trimmed, s.readers[name].woken)
	}
}

func playReader(s *scenario, a *args) {
	name := a.next()
	reader, named := s.readers[name]
	if !named {
		a.fail("no reader is called " + name)
	}
	state := "sleeps"
	if len(reader.woken) > 0 {
		<-reader.woken
		state = "is woken"
	}
	o, err := reader.following.Offsets()
	if err != nil {
		s.say("%s %s, and gets %s", name, state, describeError(err))
		return
	}
	s.say("%s %s, and sees start=%d committed=%d end=%d", name, state, o.Start, o.Committed, o.End)
}

package protocol

import (
	"slices"
	"strings"
	"time"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/logstate"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/record"
)

// This file carries out the commands that act. scenario_test.go lists them.

func playNewStage(s *scenario, a *args) {
	build := newStage
	if a.flag("shared") {
		build = newSharedStage
	}
	earlier := s.transcript.String()
	*s = *newScenario(build(s.t))
	s.transcript.WriteString(earlier)
	if a.flag("groups") {
		for _, n := range s.partition().Replicas {
			s.replica(n).internal = true
		}
	}
}

func playSettle(s *scenario, _ *args) { s.settle() }
func playPass(s *scenario, a *args)   { s.pass(a.duration(a.next())) }
func playJump(s *scenario, a *args)   { s.now = s.now.Add(a.duration(a.next())) }

func playCatchUp(s *scenario, a *args) {
	n, end := a.node(), a.offset(a.value("to"))
	for s.log(n).bounds.End < end {
		if !s.round() {
			a.fail("the log does not advance: " + s.describeLog(n))
		}
	}
}

func playTick(s *scenario, a *args) {
	n := s.nodes[a.node()]
	end := s.now.Add(a.duration(a.valueOr("for", "0s")))
	n.Tick()
	for s.now.Before(end) {
		s.now = s.now.Add(TickEvery)
		n.Tick()
	}
}

// target takes a tenure by its name or by its node, and returns what to call it.
func (s *scenario) target(a *args) (*Tenure, string) {
	word := a.next()
	if t, named := s.tenures[word]; named {
		return t, word
	}
	t, err := s.replica(a.nodeNamed(word)).Lead(ids.NoEpoch)
	if err != nil {
		a.fail("node " + word + ": " + err.Error())
	}
	return t, "node " + word
}

func playLead(s *scenario, a *args) {
	n, name := a.node(), a.valueOr("as", "")
	t, err := s.replica(n).Lead(ids.NoEpoch)
	switch {
	case err != nil:
		s.say("node %d: %s", n, describeError(err))
	case name == "":
		s.say("node %d leads", n)
	default:
		s.tenures[name] = t
	}
}

func playWrite(s *scenario, a *args) {
	t, who := s.target(a)
	acks := a.valueOr("acks", "1")
	if acks != "1" && acks != "all" {
		a.fail("acks is 1 or all")
	}
	name := a.valueOr("as", "")
	batch := oneRecord
	if a.has("producer") {
		producer := record.Producer{ID: int64(a.number(a.value("producer")))}
		batch = func() record.Batch { return record.BuildFrom(producer, []record.Record{{Value: []byte("v")}}) }
	}
	var spans []Span
	for range a.number(a.valueOr("count", "1")) {
		span, err := t.Append(Produced{Batch: batch(), AcksAll: acks == "all"})
		if err != nil {
			s.say("%s refuses a write: %s", who, describeError(err))
			return
		}
		spans = append(spans, span)
	}
	last := spans[len(spans)-1]
	s.say("%s writes %s", who, describeOffsets(spans[0].Base, last.Next))
	if name != "" {
		s.writes[name] = namedWrite{t, last}
	}
}

func playOutcome(s *scenario, a *args) {
	name := a.next()
	w, named := s.writes[name]
	if !named {
		a.fail("no write is called " + name)
	}
	s.say("%s: acks=1 %s, acks=all %s", name, describeOutcome(w.tenure.Outcome(w.span, false)), describeOutcome(w.tenure.Outcome(w.span, true)))
}

func playOffsets(s *scenario, a *args) {
	t, who := s.target(a)
	o, err := t.Offsets()
	if err != nil {
		s.say("%s shows no offsets: %s", who, describeError(err))
		return
	}
	s.say("%s shows start=%d committed=%d end=%d", who, o.Start, o.Committed, o.End)
}

func playTrim(s *scenario, a *args) {
	t, who := s.target(a)
	_, err := t.Trim(a.offset(a.value("to")))
	s.say("%s trims: %s", who, describeError(err))
}

func playConfirm(s *scenario, a *args) {
	t, who := s.target(a)
	since := s.now.Add(-a.duration(a.valueOr("ago", "0s")))
	missing, err := t.Confirm(since)
	at := since.Sub(time.Unix(0, 0))
	switch {
	case len(missing) > 0:
		s.say("request at %v: %s says %s, and misses %v", at, who, describeError(err), missing)
	case err != nil:
		s.say("request at %v: %s says %s", at, who, describeError(err))
	default:
		s.say("request at %v: %s answers", at, who)
	}
}

func playVouch(s *scenario, a *args) { s.nodes[a.node()].Vouch(s.now) }

func playQuestion(s *scenario, a *args) {
	asker := s.nodes[a.node()]
	for _, n := range a.nodeList("of") {
		asker.Witnessed(n, s.now, s.nodes[n].Testify(asker.Question(n)))
	}
}

func playProd(s *scenario, a *args) {
	asker := s.nodes[a.node()]
	for _, n := range a.nodeList("of") {
		asker.Prod(n)
	}
}

// send takes the next message that one node has for another.
func (s *scenario) send(from, to ids.Node) (packet, bool) {
	for _, link := range []Link{{Peer: to}, {Peer: to, Leading: true}} {
		if m, ok := s.nodes[from].Next(link); ok {
			return packet{from, link, m}, true
		}
	}
	s.say("%d->%d has no message", from, to)
	return packet{}, false
}

// oldest takes the oldest message in flight from one node to another, or else the next that is sent.
func (s *scenario) oldest(from, to ids.Node) (packet, bool) {
	i := slices.IndexFunc(s.inFlight, func(p packet) bool { return p.from == from && p.link.Peer == to })
	if i < 0 {
		return s.send(from, to)
	}
	p := s.inFlight[i]
	s.inFlight = slices.Delete(s.inFlight, i, i+1)
	return p, true
}

func playHold(s *scenario, a *args) {
	if p, ok := s.send(a.arrow()); ok {
		s.say("held: %v", p)
		s.inFlight = append(s.inFlight, p)
	}
}

func playDeliver(s *scenario, a *args) {
	p, ok := s.oldest(a.arrow())
	keep := a.flag("keep")
	if !ok {
		return
	}
	s.say("delivered: %v", p)
	s.deliver(p)
	if keep {
		s.inFlight = append(s.inFlight, p)
	}
}

func playDrop(s *scenario, a *args) {
	if p, ok := s.oldest(a.arrow()); ok {
		s.say("lost: %v", p)
	}
}

func playHangUp(s *scenario, a *args) {
	n := s.nodes[a.node()]
	if a.has("follower") {
		n.Reconnect(Link{Peer: a.nodeNamed(a.value("follower")), Leading: true})
	} else {
		n.Reconnect(Link{Peer: a.nodeNamed(a.value("leader"))})
	}
}

func playFill(s *scenario, a *args) {
	const maxPulls = 100
	n, source := a.node(), a.nodeNamed(a.value("from"))
	recordBytes := float64(len(oneRecord()))
	leave := int64(a.fraction(a.valueOr("leave", "0")) * recordBytes)
	end := a.offset(a.valueOr("to", "-1"))
	for range maxPulls {
		pull, filling := s.replica(n).Pull(leave, 0)
		if !filling {
			s.say("node %d does not pull", n)
			return
		}
		answer, err := s.replica(source).Serve(pull)
		s.wantErr(err, nil)
		s.say("%d->%d %s, backlog %g", source, n, describeMessage(answer), float64(answer.Left)/recordBytes)
		more, err := s.replica(n).Fill(source, pull, answer)
		s.wantErr(err, nil)
		farEnough := end != ids.NoOffset && s.log(n).bounds.End >= end
		if !more || farEnough {
			return
		}
	}
	a.fail("the copy does not end: " + s.describeLog(n))
}

func playPropose(s *scenario, a *args)    { s.propose(a.node()) }
func playSlowQuorum(s *scenario, a *args) { s.slowQuorum = a.on() }
func playController(s *scenario, a *args) {
	s.nodes[a.node()].SetController(ids.Node(a.number(a.next())))
}
func playNoQuorum(s *scenario, a *args) { s.nodes[a.node()].SetQuorum(!a.on()) }

func playCommit(s *scenario, a *args) {
	number := a.number(a.next())
	if number < 1 || number > len(s.proposals) {
		a.fail("there is no such proposal")
	}
	s.commitProposal(number)
}

func playLose(s *scenario, _ *args) {
	s.say("lost: proposals %v", s.waiting)
	s.waiting = nil
}

func playFence(s *scenario, a *args)   { s.fence(a.nodes()...) }
func playUnfence(s *scenario, a *args) { s.unfence(a.node()) }
func playStop(s *scenario, a *args)    { s.commit(metadata.Command{Stop: new(s.process(a.node()))}) }
func playElect(s *scenario, a *args)   { s.elect(a.node()) }
func playMove(s *scenario, a *args)    { s.move(a.nodes()...) }
func playRemove(s *scenario, a *args)  { s.remove(a.node()) }

func playMaintenance(s *scenario, a *args) {
	s.commit(metadata.Command{Maintenance: &metadata.Maintenance{Node: a.node(), On: a.on()}})
}

func playHandOver(s *scenario, a *args) {
	alter := metadata.Alter{Partition: s.id, Version: s.partition().Version, Successor: new(s.process(a.node()))}
	s.commit(metadata.Command{Alter: []metadata.Alter{alter}})
}

func playAcceptLoss(s *scenario, a *args) {
	loss := metadata.Loss{Partition: s.id, Version: s.partition().Version, Keep: metadata.Nodes{a.node()}}
	s.commit(metadata.Command{AcceptLoss: &metadata.AcceptLoss{Losses: []metadata.Loss{loss}}})
}

func playDeleteTopic(s *scenario, _ *args) {
	s.commit(metadata.Command{DeleteTopic: &metadata.DeleteTopic{ID: s.id.Topic}})
}

func playRestart(s *scenario, a *args) {
	n := a.node()
	disk := s.state.Node(n).Disk
	if a.flag("new-disk") {
		disk += ids.Disk(lastNode)
	}
	var doubted []ids.Partition
	if a.flag("doubted") {
		doubted = append(doubted, s.id)
	}
	s.start(n, s.nodes[n].storage, disk, doubted...)
}

func playSync(s *scenario, a *args)       { s.sync(a.node()) }
func playCut(s *scenario, a *args)        { s.nodes[a.node()].cutOff = a.on() }
func playHang(s *scenario, a *args)       { s.nodes[a.node()].diskHangs = a.on() }
func playFull(s *scenario, a *args)       { s.nodes[a.node()].SetFull(a.on()) }
func playUnreadable(s *scenario, a *args) { s.log(a.node()).unreadable = a.on() }
func playWipe(s *scenario, a *args)       { *s.log(a.node()) = memoryLog{} }
func playDiscard(s *scenario, a *args)    { s.nodes[a.node()].Discard([]ids.Partition{s.id}) }

func playClog(s *scenario, a *args) {
	from, to := a.arrow()
	s.nodes[from].clogged[to] = a.on()
}

func playUnreached(s *scenario, a *args) {
	n := s.nodes[a.node()]
	var unreached metadata.Nodes
	if a.has("nodes") {
		unreached = a.nodeList("nodes")
	}
	n.SetUnreached(unreached)
}

func playDamage(s *scenario, a *args) {
	n := a.node()
	s.log(n).damaged = true
	s.replica(n).Synced()
}

func playPlant(s *scenario, a *args) {
	n, id := a.node(), s.id
	if a.flag("unknown") {
		id = ids.Partition{Topic: ids.Topic{9}}
	}
	var committed ids.Offset
	if a.flag("committed") {
		committed = 1
	}
	s.nodes[n].storage[id] = s.foreignLog(committed)
}

func playCompact(s *scenario, a *args) {
	n := a.node()
	var dropped []ids.Offset
	for _, word := range a.list("drop") {
		dropped = append(dropped, a.offset(word))
	}
	s.compact(n, dropped...)
}

func playUpload(s *scenario, a *args) {
	next := a.offset(a.value("to"))
	s.uploaded = logstate.Checkpoint{Start: next, ProducersAt: next}
	for _, word := range a.list("epochs") {
		epoch, start, _ := strings.Cut(word, "@")
		s.uploaded.Epochs = append(s.uploaded.Epochs, logstate.EpochStart{Epoch: ids.Epoch(a.number(epoch)), Start: a.offset(start)})
	}
	s.listUpload(next)
}

func playRestore(s *scenario, a *args) {
	t, who := s.target(a)
	s.say("%s restores: %s", who, describeError(t.Restore(s.uploaded)))
}

func playChecked(s *scenario, a *args) {
	t, _ := s.target(a)
	t.Checked()
}

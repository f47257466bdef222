package protocol

import (
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/logstate"
)

// TestScenarios plays the races in testdata. Each file starts on a new stage: nodes 1 to 4, and an empty partition on
// nodes 1, 2 and 3. Node 1 leads it, min.insync.replicas is 2 and replica-lag-time is 30s. A batch holds one record.
// The nodes are in the racks a, b, c and b, and the cluster is at level 1.
//
// A block is some commands, one a line, then "----" and what they must print. Nothing happens between commands:
// logs are synced, messages travel and proposals are committed only when a command says so.
//
// A log's epochs are printed as EPOCH@START. A receiver's backlog is counted in records.
//
// To add a race, write its blocks without their output, have that filled in, and read it:
//
//	go test ./replication/protocol -run Scenarios/NAME -rewrite
func TestScenarios(t *testing.T) {
	paths, err := filepath.Glob("testdata/*.txt")
	if err != nil || len(paths) == 0 {
		t.Fatalf("found %d scenarios, error %v", len(paths), err)
	}
	for _, path := range paths {
		t.Run(strings.TrimSuffix(filepath.Base(path), ".txt"), func(t *testing.T) {
			datadriven.RunTest(t, path, newScenario(newStage(t)).block)
		})
	}
}

// commands is the language. N is a node. T is a node that leads, or a tenure that "lead" has named.
// A->B is what node A sends to node B. A fault lasts until its command is repeated with "off".
var commands = map[string]func(*scenario, *args){
	// The stage.
	"new-stage": playNewStage, // [shared|groups]: start again, with a partition that is in the shared store or holds groups
	"crowd":     playCrowd,    // COUNT follower=N: node 1 leads so many more partitions, which are idle and also on N
	"settle":    playSettle,   // sync, deliver, propose and commit until nothing is left to do
	"catch-up":  playCatchUp,  // N to=OFFSET: settle, but only until N's log has come that far
	"pass":      playPass,     // DURATION: tick every 50ms, and settle after each tick
	"tick":      playTick,     // N [for=DURATION]: tick N alone, once or every 50ms, and do nothing else
	"jump":      playJump,     // DURATION: move the clock while every node stands still

	// Looking.
	"show":     playShow,     // [N...]: the metadata, the proposals that wait, and the logs
	"leads":    playLeads,    // N: how many partitions N leads, and of how many it holds the writes
	"records":  playRecords,  // N: the offsets at which N has a record
	"logs":     playLogs,     // N: the logs on N's disk, its strays, and those in doubt
	"obstacle": playObstacle, // N: what N says keeps writes waiting
	"handed":   playHanded,   // N: whether N remembers a handover, and so would forward

	// Clients.
	"lead":    playLead,    // N [as=NAME]: ask for N's tenure, and keep it under a name
	"write":   playWrite,   // T [count=1] [acks=1|all] [producer=ID] [as=NAME]: a producer's batch always has sequence 0
	"outcome": playOutcome, // NAME: the answer to a named write, with either acks
	"offsets": playOffsets, // T: the offsets that clients are shown
	"trim":    playTrim,    // T to=OFFSET: raise the log start

	// Reads from followers.
	"refer":  playRefer,  // T rack=RACK offset=OFFSET: where a client should read
	"follow": playFollow, // N [epoch=EPOCH] [as=NAME]: ask N to serve as a follower, and keep a reader that waits under a name
	"reader": playReader, // NAME: whether that reader was woken since the last look, and what it is shown

	// The lease.
	"confirm":  playConfirm,  // T [ago=DURATION]: whether T may answer a request that came now, or so long ago
	"vouch":    playVouch,    // N: the quorum answers a read that N has begun just now
	"question": playQuestion, // N of=(N,...): N asks witnesses, even if it is cut off
	"prod":     playProd,     // N of=(N,...): N asks followers of a release that cannot testify

	// Messages.
	"hold":    playHold,    // A->B: the next message leaves A, and stays in flight until "deliver" or "drop"
	"deliver": playDeliver, // A->B [keep]: the oldest message in flight arrives, or else the next; "keep" leaves a copy in flight
	"drop":    playDrop,    // A->B: that message is lost
	"hang-up": playHangUp,  // N leader=N | N follower=N: N sees its connection with that leader, or that follower, end
	"fill":    playFill,    // N from=N [leave=RECORDS] [to=OFFSET]: a receiver pulls for as long as it may, or up to an offset

	// Proposals.
	"propose":     playPropose,    // N: N's proposals reach the quorum, and get numbers
	"commit":      playCommit,     // NUMBER: commit a proposal, be it for the second time
	"lose":        playLose,       // the proposals that wait are lost
	"slow-quorum": playSlowQuorum, // [off]: settling commits no proposal
	"no-quorum":   playNoQuorum,   // N [off]: N is told that the quorum does not answer
	"controller":  playController, // N M: N is told that M is the controller

	// The metadata. These are committed at once, however slow the quorum is.
	"fence":        playFence,       // N...: cut the nodes off, and fence them in one step
	"unfence":      playUnfence,     // N: undo that; N dials its leaders again
	"finish":       playFinish,      // raise the cluster's level
	"stop":         playStop,        // N: N begins to stop, and so hands over
	"maintenance":  playMaintenance, // N [off]: N should lead nothing, and so hands over
	"hand-over":    playHandOver,    // N: N becomes the leader, as if it had been proposed
	"elect":        playElect,       // N: the controller elects N
	"move":         playMove,        // N...: start a move to these replicas
	"remove":       playRemove,      // N: remove N for good, and accept the loss
	"accept-loss":  playAcceptLoss,  // N: an operator chooses N's copy
	"delete-topic": playDeleteTopic, // delete the stage's topic

	// Nodes and their disks.
	"restart":    playRestart,    // N [new-disk] [doubted]: a new process; the disk's id is new, or the log is in doubt
	"sync":       playSync,       // N: N's log becomes durable
	"cut":        playCut,        // N [off]: N's messages and proposals are lost, and it gets no metadata
	"clog":       playClog,       // A->B [off]: A's link is waiting for B to take what was sent
	"unreached":  playUnreached,  // N [nodes=(N,...)]: the nodes that N cannot dial
	"hang":       playHang,       // N [off]: settling does not sync N's log
	"full":       playFull,       // N [off]: N's disk is too full for producers
	"unreadable": playUnreadable, // N [off]: reads of N's log fail
	"damage":     playDamage,     // N: N finds its log damaged
	"wipe":       playWipe,       // N: N's log is empty, and nobody is told
	"plant":      playPlant,      // N [committed] [unknown]: for a restart, a log with one foreign record, of this or an unknown topic
	"discard":    playDiscard,    // N: an operator deletes N's log if it is a stray
	"compact":    playCompact,    // N drop=(OFFSET,...): N drops records, of which the last is a tombstone

	// The shared store.
	"upload":  playUpload,  // to=OFFSET epochs=(EPOCH@START,...): the store has records up to there, and the metadata lists them
	"restore": playRestore, // T: hold T's log against the store
	"checked": playChecked, // T: the store holds nothing more
}

// scenario is a stage, and what the commands of one file have to remember.
type scenario struct {
	*stage
	tenures  map[string]*Tenure
	writes   map[string]namedWrite
	readers  map[string]namedReader
	inFlight []packet // oldest first
	uploaded logstate.Checkpoint
}

type namedWrite struct {
	tenure *Tenure
	span   Span
}

func newScenario(s *stage) *scenario {
	return &scenario{stage: s, tenures: map[string]*Tenure{}, writes: map[string]namedWrite{}, readers: map[string]namedReader{}}
}

// block returns what a block prints. If its first line is "repeat COUNT", the other lines are played that often.
func (s *scenario) block(t *testing.T, d *datadriven.TestData) string {
	times := 1
	first := &args{t: t, where: d.Pos + ": " + d.Cmd, left: slices.Clone(d.CmdArgs)}
	if d.Cmd == "repeat" {
		times = first.number(first.next())
	} else {
		s.play(d.Cmd, first)
	}
	for range times {
		for line := range strings.Lines(d.Input) {
			name, rest, err := datadriven.ParseLine(line)
			if err != nil {
				d.Fatalf(t, "%v", err)
			}
			if name != "" && !strings.HasPrefix(name, "#") {
				s.play(name, &args{t: t, where: d.Pos + ": " + name, left: rest})
			}
		}
	}
	printed := s.transcript.String()
	s.transcript.Reset()
	return printed
}

func (s *scenario) play(name string, a *args) {
	command, known := commands[name]
	if !known {
		a.fail("there is no such command")
	}
	command(s, a)
	if len(a.left) > 0 {
		a.fail("it does not take " + a.left[0].String())
	}
}

func playHanded(s *scenario, a *args) {
	n := a.node()
	at, handedOver := s.nodes[n].HandedOver(s.id)
	if !handedOver {
		s.say("node %d remembers no handover", n)
		return
	}
	s.say("node %d handed over %v ago", n, s.now.Sub(at))
}

// args are the arguments that a command has not taken yet. One that is left over fails the test, so a typo cannot pass.
type args struct {
	t     *testing.T
	where string
	left  []datadriven.CmdArg
}

func (a *args) fail(why string) { a.t.Fatalf("%s: %s", a.where, why) }

// next takes the first argument, which must be a bare word.
func (a *args) next() string {
	if len(a.left) == 0 || len(a.left[0].Vals) > 0 {
		a.fail("an argument is missing")
	}
	word := a.left[0].Key
	a.left = a.left[1:]
	return word
}

// take takes the argument with this key, if there is one.
func (a *args) take(key string) (values []string, found bool) {
	i := slices.IndexFunc(a.left, func(arg datadriven.CmdArg) bool { return arg.Key == key })
	if i < 0 {
		return nil, false
	}
	values = a.left[i].Vals
	a.left = slices.Delete(a.left, i, i+1)
	return values, true
}

func (a *args) flag(key string) bool {
	values, found := a.take(key)
	if len(values) > 0 {
		a.fail(key + " takes no value")
	}
	return found
}

// on reports whether a fault is being switched on.
func (a *args) on() bool { return !a.flag("off") }

// list takes key=(VALUE,...), which must be there.
func (a *args) list(key string) []string {
	values, _ := a.take(key)
	if len(values) == 0 {
		a.fail(key + "= is missing")
	}
	return values
}

// value takes key=VALUE, which must be there.
func (a *args) value(key string) string {
	values := a.list(key)
	if len(values) > 1 {
		a.fail(key + "= takes one value")
	}
	return values[0]
}

func (a *args) has(key string) bool {
	return slices.ContainsFunc(a.left, func(arg datadriven.CmdArg) bool { return arg.Key == key })
}

func (a *args) valueOr(key, byDefault string) string {
	if !a.has(key) {
		return byDefault
	}
	return a.value(key)
}

func (a *args) number(word string) int {
	n, err := strconv.Atoi(word)
	if err != nil {
		a.fail(err.Error())
	}
	return n
}

func (a *args) fraction(word string) float64 {
	f, err := strconv.ParseFloat(word, 64)
	if err != nil {
		a.fail(err.Error())
	}
	return f
}

func (a *args) offset(word string) ids.Offset { return ids.Offset(a.number(word)) }

func (a *args) duration(word string) time.Duration {
	d, err := time.ParseDuration(word)
	if err != nil {
		a.fail(err.Error())
	}
	return d
}

func (a *args) nodeNamed(word string) ids.Node {
	n := ids.Node(a.number(word))
	if n < 1 || n > lastNode {
		a.fail("there is no node " + word)
	}
	return n
}

func (a *args) node() ids.Node { return a.nodeNamed(a.next()) }

// nodes takes all the arguments that are left.
func (a *args) nodes() (nodes []ids.Node) {
	for len(a.left) > 0 {
		nodes = append(nodes, a.node())
	}
	return nodes
}

func (a *args) nodeList(key string) (nodes []ids.Node) {
	for _, word := range a.list(key) {
		nodes = append(nodes, a.nodeNamed(word))
	}
	return nodes
}

// arrow takes A->B.
func (a *args) arrow() (from, to ids.Node) {
	left, right, _ := strings.Cut(a.next(), "->")
	return a.nodeNamed(left), a.nodeNamed(right)
}

package group

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"

	"github.com/ebb/ebb/broker/internal/coordinator/embedded"
	"github.com/ebb/ebb/internal/ids"
)

// reader is a client of either protocol that follows its rules. It reads the topic "a".
type reader interface {
	// step makes its next request. If the answer does not arrive, nothing of it is used.
	step(arrives bool)
	// quit stops reading, and tells the coordinator if it is polite.
	quit(polite bool)
	// cutOff ends any wait for an answer.
	cutOff()
	reading() partitionSet
}

// eagerModern drops partitions as soon as it is told to.
type eagerModern struct{ *modern }

func (c eagerModern) step(arrives bool) {
	c.drop()
	resp := c.unheard(c.full())
	if arrives {
		c.settle()
		c.hear(resp)
	}
}

func (c eagerModern) quit(polite bool) {
	c.owns = partitionSet{}
	c.epoch = -1
	if c.instance != "" {
		c.epoch = -2
	}
	if polite {
		c.unheard(c.full())
	}
}

func (c eagerModern) cutOff() {}

func (c eagerModern) reading() partitionSet { return c.owns }

// cooperative is a classic member that goes on reading during a rebalance.
type cooperative struct {
	*classic
	owns   partitionSet
	steady bool
}

func (c *cooperative) step(arrives bool) {
	switch {
	case c.waiting != 0 && arrives:
		c.settle()
		c.takeAnswer()
	case c.waiting != 0:
	case c.steady:
		code := c.beat()
		if arrives {
			c.outcome(code)
		}
	default:
		owned := kmsg.ConsumerMemberMetadataOwnedPartition{Topic: "a"}
		for _, p := range slices.SortedFunc(maps.Keys(c.owns), ids.Partition.Compare) {
			owned.Partitions = append(owned.Partitions, p.Index)
		}
		metadata := kmsg.ConsumerMemberMetadata{Version: 1, Topics: []string{"a"}, OwnedPartitions: []kmsg.ConsumerMemberMetadataOwnedPartition{owned}}
		c.req.Protocols = []protocol{{Name: "cooperative-sticky", Metadata: metadata.AppendTo(nil)}}
		c.waiting = c.ticket()
		c.m.Join(c.now, c.waiting, Client{ID: "client"}, new(c.req))
	}
}

func (c *cooperative) takeAnswer() {
	switch resp := c.answers[c.waiting].(type) {
	case *kmsg.JoinGroupResponse:
		c.waiting = 0
		c.req.MemberID = resp.MemberID
		c.outcome(resp.ErrorCode)
		if resp.ErrorCode == 0 {
			c.generation = resp.Generation
			c.assign(c.deal(resp.Members)...)
		}
	case *kmsg.SyncGroupResponse:
		c.waiting = 0
		c.outcome(resp.ErrorCode)
		if resp.ErrorCode == 0 {
			c.take(resp.MemberAssignment)
		}
	}
}

func (c *cooperative) outcome(code int16) {
	c.steady = code == 0
	switch code {
	case kerr.UnknownMemberID.Code, kerr.FencedInstanceID.Code:
		c.req.MemberID = ""
		c.owns = partitionSet{}
	case kerr.IllegalGeneration.Code:
		c.owns = partitionSet{}
	}
}

// take joins again if it has had to drop something.
func (c *cooperative) take(assignment []byte) {
	a, _ := embedded.ReadAssignment(assignment)
	had := c.owns
	c.owns = partitionSet{}
	for _, index := range a.Partitions["a"] {
		c.owns[ids.Partition{Topic: c.topics["a"], Index: index}] = true
	}
	for p := range had {
		c.steady = c.steady && c.owns[p]
	}
}

// deal is a leader's assignor. It leaves each partition with its owner, and gives the others to the first member.
func (c *cooperative) deal(members []kmsg.JoinGroupResponseMember) (shares []share) {
	_, count := c.Topic("a")
	taken := map[int32]bool{}
	for i, m := range slices.Backward(members) {
		subscription, _ := embedded.ReadSubscription(m.ProtocolMetadata)
		var own []int32
		for index := range int32(count) {
			if !taken[index] && (i == 0 || slices.Contains(subscription.Owned["a"], index)) {
				taken[index] = true
				own = append(own, index)
			}
		}
		a := embedded.Assignment{Partitions: embedded.Partitions{"a": own}}
		shares = append(shares, share{MemberID: m.MemberID, MemberAssignment: a.Encode()})
	}
	return shares
}

func (c *cooperative) quit(polite bool) {
	c.owns = partitionSet{}
	if polite {
		c.m.Leave(c.now, &kmsg.LeaveGroupRequest{Group: "g", MemberID: c.req.MemberID})
	}
}

func (c *cooperative) cutOff() {
	if c.waiting != 0 {
		c.waiting, c.steady = 0, false
	}
}

func (c *cooperative) reading() partitionSet { return c.owns }

// crowd is a group whose clients come and go, in both protocols.
type crowd struct {
	*world
	// seats has a reader, or nil, for each process. The first two are static members.
	seats [5]reader
}

func (c *crowd) replace(t *rapid.T) {
	seat := rapid.IntRange(0, len(c.seats)-1).Draw(t, "seat")
	if c.seats[seat] != nil {
		c.seats[seat].quit(rapid.Bool().Draw(t, "polite"))
	}
	var instance string
	if seat < 2 {
		instance = fmt.Sprint("instance", seat)
	}
	switch rapid.SampledFrom([]string{"nobody", "consumer", "classic"}).Draw(t, "protocol") {
	case "nobody":
		c.seats[seat] = nil
	case "consumer":
		m := c.modern(c.Unique())
		m.instance, m.assignor = instance, rapid.SampledFrom([]string{"", "range"}).Draw(t, "assignor")
		c.seats[seat] = eagerModern{m}
	default:
		c.seats[seat] = &cooperative{classic: c.consumer(instance), owns: partitionSet{}}
	}
}

func (c *crowd) stepOne(t *rapid.T, arrives bool) {
	if r := c.seats[rapid.IntRange(0, len(c.seats)-1).Draw(t, "seat")]; r != nil {
		r.step(arrives)
	}
}

// crash ends the coordinator in the middle of a write, of which any first part may be left.
func (c *crowd) crash(t *rapid.T) {
	c.settle()
	for range rapid.IntRange(0, 6).Draw(t, "requests") {
		if rapid.IntRange(0, 3).Draw(t, "kind") == 0 {
			c.replace(t)
		} else {
			c.stepOne(t, false)
		}
	}
	write := c.m.Flush()
	c.log = append(c.log, write[:rapid.IntRange(0, len(write)).Draw(t, "records left")]...)
	c.m = New(c.world)
	c.move()
	for _, r := range c.seats {
		if r != nil {
			r.cutOff()
		}
	}
}

// run lets some seconds pass in which every reader is at work.
func (c *crowd) run(seconds int) {
	for range seconds {
		for _, r := range c.seats {
			if r != nil {
				r.step(true)
				c.owners()
			}
		}
		c.pass(time.Second)
	}
}

// owners returns how many partitions are being read, and fails if one has two readers.
func (c *crowd) owners() int {
	owner := map[ids.Partition]int{}
	for seat, r := range c.seats {
		if r == nil {
			continue
		}
		for p := range r.reading() {
			if other, taken := owner[p]; taken {
				c.t.Fatalf("seats %d and %d both read partition %d", other, seat, p.Index)
			}
			owner[p] = seat
		}
	}
	return len(owner)
}

func TestNoPartitionHasTwoReadersWhateverIsLeftOfAWrite(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c := &crowd{world: newWorld(t)}
		t.Repeat(map[string]func(*rapid.T){
			"replace":     c.replace,
			"step":        func(t *rapid.T) { c.stepOne(t, true) },
			"lose answer": func(t *rapid.T) { c.stepOne(t, false) },
			"run":         func(t *rapid.T) { c.run(rapid.IntRange(1, 12).Draw(t, "seconds")) },
			"crash":       c.crash,
			"compact":     func(*rapid.T) { c.compact() },
			"":            func(*rapid.T) { c.owners() },
		})
		c.run(int((2*rebalance + session) / time.Second))
		occupied := slices.ContainsFunc(c.seats[:], func(r reader) bool { return r != nil })
		if _, count := c.Topic("a"); occupied && c.owners() != count {
			t.Fatalf("in the end %d of %d partitions are read: %+v", c.owners(), count, c.m.Summaries())
		}
	})
}

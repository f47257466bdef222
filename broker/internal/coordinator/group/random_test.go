package group

import (
	"fmt"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"
)

// follower is a consumer that follows the protocol, one step at a time.
type follower struct {
	*classic
	working  bool // it has an assignment
	assigned string
	// meant is what it gave itself in its last SyncGroup, if it led.
	meant string
}

// divide syncs with an assignment that depends on the members and on the number of partitions.
func (f *follower) divide(members []kmsg.JoinGroupResponseMember) {
	_, partitions := f.Topic("a")
	var shares []share
	f.meant = ""
	for _, m := range members {
		part := fmt.Sprintf("%s of %d", m.MemberID, partitions)
		shares = append(shares, share{MemberID: m.MemberID, MemberAssignment: []byte(part)})
		if m.MemberID == f.req.MemberID {
			f.meant = part
		}
	}
	f.assign(shares...)
}

func (f *follower) step() {
	var outcome int16
	switch resp := f.answers[f.waiting].(type) {
	case *kmsg.JoinGroupResponse:
		if outcome = resp.ErrorCode; outcome == 0 {
			f.joined(nil)
			f.divide(resp.Members)
			return
		}
	case *kmsg.SyncGroupResponse:
		if outcome = resp.ErrorCode; outcome == 0 {
			if f.meant != "" && f.meant != string(resp.MemberAssignment) {
				f.t.Fatalf("the leader assigned itself %q, and was given %q", f.meant, resp.MemberAssignment)
			}
			outcome = f.beat()
		}
		if f.working, f.assigned = outcome == 0, string(resp.MemberAssignment); f.working {
			return
		}
	default:
		if f.waiting != 0 {
			return
		}
	}
	if outcome == kerr.UnknownMemberID.Code {
		f.req.MemberID = ""
	}
	f.join()
}

// Whatever consumers, the clock and the coordinator do, no commit is lost, no assignment
// is ignored and no generation goes back; and once they stop, the group settles.
func TestRandomHistories(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld(t)
		instances := []string{"", "", "", "one", "two"}
		versions := []int16{2, 5, 9, 5, 9}
		followers := make([]*follower, len(instances))
		start := func(i int) {
			followers[i] = &follower{classic: w.consumer(instances[i])}
			followers[i].req.Version = versions[i]
		}
		for i := range followers {
			start(i)
		}
		pick := func(t *rapid.T) int { return rapid.IntRange(0, len(followers)-1).Draw(t, "consumer") }
		w.outsider().commit("a", 0, nil)
		var committed int64
		var generation int32

		t.Repeat(map[string]func(*rapid.T){
			"step": func(t *rapid.T) { followers[pick(t)].step() },
			"step all": func(*rapid.T) {
				for _, f := range followers {
					f.step()
				}
				w.pass(gatherDelay)
			},
			"crash":  func(t *rapid.T) { start(pick(t)) },
			"rejoin": func(t *rapid.T) { followers[pick(t)].waiting = 0 },
			"leave": func(t *rapid.T) {
				i := pick(t)
				followers[i].leave()
				start(i)
			},
			"commit": func(t *rapid.T) {
				if f := followers[pick(t)]; w.sendCommit(f.commitRequest("a", committed+1)) == 0 {
					committed++
				}
			},
			"pass": func(t *rapid.T) {
				w.pass(rapid.SampledFrom([]time.Duration{time.Second, session / 2, session, rebalance}).Draw(t, "time"))
			},
			"elect":   func(*rapid.T) { w.elect() },
			"grow":    func(*rapid.T) { w.gained["a"]++ },
			"compact": func(*rapid.T) { w.compact() },
			"move": func(t *rapid.T) {
				before := w.m.Describe("g", 5)
				w.move()
				diff := cmp.Diff(before, w.m.Describe("g", 5), cmpopts.EquateEmpty(), cmpopts.IgnoreTypes(kmsg.Tags{}))
				if before.State != "PreparingRebalance" && diff != "" {
					t.Fatalf("the move changed the group:\n%s", diff)
				}
				for _, f := range followers {
					if w.answers[f.waiting] == nil {
						f.waiting = 0 // the shell would answer NOT_COORDINATOR
					}
				}
			},
			"": func(t *rapid.T) {
				w.expectOffset("a", committed)
				now := w.m.Summaries()[0].Generation
				if now < generation {
					t.Fatalf("generation %d after %d", now, generation)
				}
				generation = now
			},
		})

		// A consumer that crashed with a join parked is noticed only a session after the next generation.
		for range 3 * session / time.Second {
			for _, f := range followers {
				f.step()
			}
			w.pass(time.Second)
		}
		w.expectState("Stable", len(followers))
		owners := map[string]bool{}
		for i, f := range followers {
			if !f.working || f.assigned == "" || owners[f.assigned] {
				t.Fatalf("consumer %d: working %t, assigned %q", i, f.working, f.assigned)
			}
			owners[f.assigned] = true
		}

		// Whoever leads now, an assignment that it makes after a move takes effect.
		w.move()
		w.gained["a"]++
		for _, f := range followers {
			f.waiting = 0
		}
		for range 3 * len(followers) {
			for _, f := range followers {
				f.step()
			}
		}
		_, partitions := w.Topic("a")
		for i, f := range followers {
			if want := fmt.Sprintf("%s of %d", f.req.MemberID, partitions); !f.working || f.assigned != want {
				t.Fatalf("consumer %d: working %t, assigned %q, want %q", i, f.working, f.assigned, want)
			}
		}
	})
}

package sim

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/ebb/ebb/broker/internal/coordinator/consumer"
	"github.com/ebb/ebb/internal/ids"
)

// These checks go by what the members have sent and heard, and not by the coordinator's state.
// They promise nothing once a decision has given records of the offsets topic up.

// lapsed reports whether a session could have passed at the coordinator since the member was last heard. Clocks differ in speed.
func (c *member) lapsed() bool { return c.w.now-c.heardAt > c.w.session()*3/4 }

// mayBeRemoved reports whether the member has given the coordinator a cause. It goes on reading until it hears of that.
func (c *member) mayBeRemoved() bool {
	w := c.w
	lapsedLately := w.now-c.lapsedAt < (rebalanceSessions+1)*w.session()
	return c.stuck || c.lapsed() || lapsedLately || !w.groupLedger.whole()
}

func (c *member) checkGrant(p ids.Partition) {
	c.w.counts[grants]++
	for _, other := range c.w.members {
		if other == nil {
			continue
		}
		if _, reads := other.reads[p]; reads && !other.mayBeRemoved() {
			c.w.fail("a partition has one reader", "%v is given %s, which %v reads", c, c.w.truth.Name(p), other)
		}
	}
}

func (c *member) checkFenced(err error) {
	c.w.tell("%v is refused: %v", c, err)
	switch {
	case c.epoch == consumer.Joining && errors.Is(err, kerr.UnreleasedInstanceID) && !c.w.calm:
	case c.epoch != consumer.Joining && c.mayBeRemoved(), !c.w.groupLedger.whole():
		c.w.counts[fencedMembers]++
	default:
		c.w.fail("a member that keeps the rules stays in its group", "%v gets %v", c, err)
	}
}

// checkEpoch knows that in calm weather only the first joins change anything, and that the epochs begin at 1.
func (c *member) checkEpoch(epoch int32) {
	switch w := c.w; {
	case epoch < c.epoch && w.groupLedger.whole():
		w.fail("a member's epoch never falls", "%v is given epoch %d", c, epoch)
	case w.calm && epoch > 1+groupSeats:
		w.fail("planned work changes no group's epoch", "%v is given epoch %d", c, epoch)
	}
}

// laterReader returns the member that has been given a partition after c, while c still takes it for its own. It may be nil.
func (w *world) laterReader(c *member, p ids.Partition) *member {
	got, reads := c.reads[p]
	for _, other := range w.members {
		// The answer that gave it must be younger than any that c can have had.
		if other != nil && reads && other.reads[p] > got+askAgainAfter {
			return other
		}
	}
	return nil
}

// commitment is how things stood when a commit reached the coordinator.
type commitment struct {
	partition ids.Partition
	// got is when the member had got the partition, and stale says that its epoch has risen since it sent the commit.
	got   time.Duration
	stale bool
	// successor is the laterReader.
	successor *member
}

func (c *member) checkCommit(err error, of commitment) {
	w := c.w
	stillReads := c.reads[of.partition] == of.got && c.assigned[of.partition]
	switch {
	case !w.groupLedger.whole():
	case err == nil && of.successor != nil && c.epoch != consumer.Joining && stillReads:
		w.fail("a member that was removed commits nothing", "%v commits %s, which %v reads", c, w.truth.Name(of.partition), of.successor)
	case errors.Is(err, kerr.StaleMemberEpoch) && stillReads:
		w.fail("a member can commit what it has kept", "%v cannot commit %s", c, w.truth.Name(of.partition))
	case err == nil && of.stale:
		w.counts[staleCommits]++
	}
}

// unsettledGroup names a partition that does not have exactly the one reader that it should.
func (w *world) unsettledGroup() string {
	if w.groupLedger == nil || w.groupLedger.deleted {
		return ""
	}
	for _, c := range w.members {
		if c.gone || c.epoch == consumer.Joining || c.lapsed() {
			return fmt.Sprintf("%v is not in its group", c)
		}
	}
	for t, p := range w.truth.Partitions() {
		var subscribers, readers []*member
		for _, c := range w.members {
			if slices.Contains(c.topics, t.Name) {
				subscribers = append(subscribers, c)
			}
			if _, reads := c.reads[p.ID]; reads {
				readers = append(readers, c)
			}
		}
		if len(readers) != min(len(subscribers), 1) || len(readers) == 1 && !slices.Contains(subscribers, readers[0]) {
			return fmt.Sprintf("%s has the readers %v, and the subscribers %v", w.truth.Name(p.ID), readers, subscribers)
		}
	}
	return ""
}

package assignor

import (
	"cmp"
	"slices"
	"sort"

	"github.com/ebb/ebb/internal/ids"
)

// maxLooks bounds the search for moves, which runs under a coordinator's lock. Members that all read
// the same topics need one look for each move. Only thousands that read different ones come near it.
const maxLooks = 5_000_000

// Uniform leaves each partition where it was, unless another of its readers has at least two fewer.
// Members that read the same topics so end within one partition of each other, by the fewest moves.
func Uniform(topics []Topic, had [][]ids.Partition) [][]ids.Partition {
	t := newTable(topics, len(had))
	t.keep(had)
	t.dealFree()
	t.level()

	shares := make([][]ids.Partition, len(had))
	for member, hand := range t.hands {
		for _, c := range hand {
			shares[member] = append(shares[member], ids.Partition{Topic: topics[c.topic].ID, Index: c.index})
		}
	}
	return shares
}

// card is a partition, with its topic as an index.
type card struct {
	topic int
	index int32
}

// table is an assignment in the making.
type table struct {
	topics []Topic
	// hands has the partitions of each member.
	hands [][]card
	// dealt says, by topic and index, which partitions are in a hand.
	dealt [][]bool
	looks int
}

func newTable(topics []Topic, members int) *table {
	t := &table{topics: topics, hands: make([][]card, members)}
	for _, topic := range topics {
		t.dealt = append(t.dealt, make([]bool, topic.Partitions))
	}
	return t
}

func (t *table) reads(member, topic int) bool {
	_, found := slices.BinarySearch(t.topics[topic].Readers, member)
	return found
}

func (t *table) deal(member int, c card) {
	t.hands[member] = append(t.hands[member], c)
	t.dealt[c.topic][c.index] = true
}

// keep gives the members what they had and may still have.
func (t *table) keep(had [][]ids.Partition) {
	byID := map[ids.Topic]int{}
	for i, topic := range t.topics {
		byID[topic.ID] = i
	}
	for member, partitions := range had {
		for _, p := range partitions {
			topic, known := byID[p.Topic]
			free := known && int(p.Index) < t.topics[topic].Partitions && !t.dealt[topic][p.Index]
			if free && t.reads(member, topic) {
				t.deal(member, card{topic, p.Index})
			}
		}
		// A member gives from the end of its hand, and so some of each topic rather than all of one.
		slices.SortStableFunc(t.hands[member], func(a, b card) int { return cmp.Compare(a.index, b.index) })
	}
}

// dealFree gives each other partition to the reader that has the fewest. Topics with little choice go first.
func (t *table) dealFree() {
	order := indexes(len(t.topics))
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(len(t.topics[a].Readers), len(t.topics[b].Readers)) })
	for _, topic := range order {
		if !slices.Contains(t.dealt[topic], false) {
			continue
		}
		readers := t.rank(t.topics[topic].Readers)
		for index, dealt := range t.dealt[topic] {
			if !dealt {
				t.deal(readers.aboutToGain(0), card{topic, int32(index)})
			}
		}
	}
}

// level moves partitions, always from the fullest hand that can give to the emptiest that can take.
func (t *table) level() {
	members := t.rank(indexes(len(t.hands)))
	for giver := len(t.hands) - 1; giver > 0 && t.looks < maxLooks; giver-- {
		taker, at, found := t.findMove(members, giver)
		if !found {
			continue
		}
		from := members.aboutToLose(giver)
		c := t.hands[from][at]
		t.hands[from] = slices.Delete(t.hands[from], at, at+1)
		t.deal(members.aboutToGain(taker), c)
		giver = len(t.hands) // The move may have given a fuller hand someone to give to.
	}
}

// findMove returns the rank of a member that can take from the one of rank giver, and the place of the partition in that one's hand.
func (t *table) findMove(members ranking, giver int) (taker, at int, found bool) {
	t.looks++
	hand := t.hands[members.members[giver]]
	for taker := 0; members.size(taker) <= len(hand)-2 && t.looks < maxLooks; taker++ {
		for at, c := range slices.Backward(hand) {
			if t.reads(members.members[taker], c.topic) {
				return taker, at, true
			}
			t.looks++
		}
	}
	return 0, 0, false
}

// ranking has some members in ascending order of the size of their hands.
type ranking struct {
	table   *table
	members []int
}

func (t *table) rank(members []int) ranking {
	r := ranking{table: t, members: slices.Clone(members)}
	slices.SortStableFunc(r.members, func(a, b int) int { return cmp.Compare(len(t.hands[a]), len(t.hands[b])) })
	return r
}

func (r ranking) size(rank int) int { return len(r.table.hands[r.members[rank]]) }

// aboutToGain returns the member of a rank, and moves it to where it belongs with one partition more.
func (r ranking) aboutToGain(rank int) int {
	last := sort.Search(len(r.members), func(i int) bool { return r.size(i) > r.size(rank) }) - 1
	r.members[rank], r.members[last] = r.members[last], r.members[rank]
	return r.members[last]
}

// aboutToLose is the same for one partition less.
func (r ranking) aboutToLose(rank int) int {
	first := sort.Search(len(r.members), func(i int) bool { return r.size(i) >= r.size(rank) })
	r.members[rank], r.members[first] = r.members[first], r.members[rank]
	return r.members[first]
}

func indexes(n int) []int {
	all := make([]int, n)
	for i := range all {
		all[i] = i
	}
	return all
}

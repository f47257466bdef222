package assignor

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/ebb/ebb/internal/ids"
)

// draw returns some topics, and what each member had. That may overlap, and name partitions that are gone.
func draw(t *rapid.T, alike bool) ([]Topic, [][]ids.Partition) {
	members := rapid.IntRange(1, 7).Draw(t, "members")
	topics := make([]Topic, rapid.IntRange(0, 4).Draw(t, "topics"))
	for i := range topics {
		readers := indexes(members)
		if !alike {
			readers = rapid.SliceOfNDistinct(rapid.IntRange(0, members-1), 1, members, rapid.ID).Draw(t, "readers")
			slices.Sort(readers)
		}
		topics[i] = Topic{ID: ids.Topic{byte(i)}, Partitions: rapid.IntRange(1, 12).Draw(t, "partitions"), Readers: readers}
	}
	partition := rapid.Custom(func(t *rapid.T) ids.Partition {
		return ids.Partition{Topic: ids.Topic{rapid.ByteRange(0, 4).Draw(t, "topic")}, Index: rapid.Int32Range(0, 12).Draw(t, "index")}
	})
	return topics, rapid.SliceOfN(rapid.SliceOfN(partition, 0, 30), members, members).Draw(t, "had")
}

// owners checks that each partition has gone to exactly one of its readers.
func owners(t *rapid.T, topics []Topic, shares [][]ids.Partition) map[ids.Partition]int {
	owner := map[ids.Partition]int{}
	given := 0
	for member, share := range shares {
		for _, p := range share {
			owner[p] = member
			given++
		}
	}
	for _, topic := range topics {
		for index := range int32(topic.Partitions) {
			member, ok := owner[ids.Partition{Topic: topic.ID, Index: index}]
			if !ok || !slices.Contains(topic.Readers, member) {
				t.Fatalf("partition %d of %v has not gone to a reader: %v", index, topic, shares)
			}
			given--
		}
	}
	if given != 0 {
		t.Fatalf("%d partitions too many are given out: %v", given, shares)
	}
	return owner
}

func TestAResultIsWholeAndStaysAsItIs(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		topics, had := draw(t, false)
		assign := Named(rapid.SampledFrom(Names()).Draw(t, "assignor"))
		shares := assign(topics, had)
		again := owners(t, topics, assign(topics, shares))
		for p, member := range owners(t, topics, shares) {
			if again[p] != member {
				t.Fatalf("%v goes from %d to %d without a cause", p, member, again[p])
			}
		}
	})
}

func TestUniformLeavesNoMoveThatHelps(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		topics, had := draw(t, false)
		shares := Uniform(topics, had)
		for p, member := range owners(t, topics, shares) {
			for _, reader := range topics[p.Topic[0]].Readers {
				if len(shares[reader]) < len(shares[member])-1 {
					t.Fatalf("%d could give %v to %d: %v", member, p, reader, shares)
				}
			}
		}
	})
}

func TestUniformMovesTheFewestAmongEqualReaders(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		topics, _ := draw(t, true)
		if len(topics) == 0 {
			return
		}
		had := make([][]ids.Partition, len(topics[0].Readers))
		total := 0
		for _, topic := range topics {
			total += topic.Partitions
			for index := range int32(topic.Partitions) {
				if member := rapid.IntRange(-1, len(had)-1).Draw(t, "owner"); member >= 0 {
					had[member] = append(had[member], ids.Partition{Topic: topic.ID, Index: index})
				}
			}
		}
		owner := owners(t, topics, Uniform(topics, had))

		// Each member can keep its even share, and as many as the division leaves over can keep one more.
		each, spare := total/len(had), total%len(had)
		kept, most := 0, 0
		for member, partitions := range had {
			most += min(len(partitions), each)
			if len(partitions) > each && spare > 0 {
				most++
				spare--
			}
			for _, p := range partitions {
				if owner[p] == member {
					kept++
				}
			}
		}
		if kept != most {
			t.Fatalf("%d partitions stay, and %d could", kept, most)
		}
	})
}

func TestASecondMemberTakesHalfOfEachTopic(t *testing.T) {
	topics := []Topic{{ID: ids.Topic{1}, Partitions: 4, Readers: []int{0}}, {ID: ids.Topic{2}, Partitions: 4, Readers: []int{0}}}
	had := append(Uniform(topics, make([][]ids.Partition, 1)), nil)
	topics[0].Readers, topics[1].Readers = []int{0, 1}, []int{0, 1}
	taken := map[ids.Topic]int{}
	for _, p := range Uniform(topics, had)[1] {
		taken[p.Topic]++
	}
	if taken[topics[0].ID] != 2 || taken[topics[1].ID] != 2 {
		t.Errorf("it takes %v", taken)
	}
}

func TestRangeGivesTheSameIndexesOfEqualTopics(t *testing.T) {
	readers := []int{0, 1, 2}
	shares := Range([]Topic{{ids.Topic{1}, 7, readers}, {ids.Topic{2}, 7, readers}}, make([][]ids.Partition, 3))
	for member, want := range [][]int32{{0, 1, 2, 0, 1, 2}, {3, 4, 3, 4}, {5, 6, 5, 6}} {
		var got []int32
		for _, p := range shares[member] {
			got = append(got, p.Index)
		}
		if !slices.Equal(got, want) {
			t.Errorf("member %d has %v, want %v", member, got, want)
		}
	}
}

// largest is a group at the limits, in which one member has had everything.
func largest() ([]Topic, [][]ids.Partition) {
	topics := make([]Topic, 200)
	for i := range topics {
		topics[i] = Topic{ID: ids.Topic{byte(i)}, Partitions: 1000, Readers: []int{0}}
	}
	had := make([][]ids.Partition, 5000)
	had[0] = Range(topics, had)[0]
	for i := range topics {
		topics[i].Readers = indexes(len(had))
	}
	return topics, had
}

func TestTheLargestGroupIsLevelled(t *testing.T) {
	for member, share := range Uniform(largest()) {
		if len(share) != 40 {
			t.Fatalf("member %d has %d partitions", member, len(share))
		}
	}
}

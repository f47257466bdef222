package group

import (
	"cmp"
	"slices"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/record"
)

// pending is a commit that waits for its marker.
type pending struct {
	producer int64
	epoch    int16
	serial   record.Serial
	topic    ids.Topic
	commit   commit
}

// spot is a place in a group.
type spot struct {
	group string
	place
}

func (s spot) compare(other spot) int {
	return cmp.Or(cmp.Compare(s.group, other.group), s.place.compare(other.place))
}

// pendings are all that a Machine has. Its methods leave no records.
type pendings struct {
	// byGroup has those of each place, the oldest first.
	byGroup    map[string]map[place][]pending
	byProducer map[int64]map[spot]bool
	count      int
}

func newPendings() pendings {
	return pendings{byGroup: map[string]map[place][]pending{}, byProducer: map[int64]map[spot]bool{}}
}

func (ps *pendings) at(s spot) []pending { return ps.byGroup[s.group][s.place] }

// find returns -1 if the producer has none there.
func (ps *pendings) find(s spot, producer int64) int {
	return slices.IndexFunc(ps.at(s), func(p pending) bool { return p.producer == producer })
}

// put replaces what the producer had pending there.
func (ps *pendings) put(s spot, p pending) {
	ps.remove(s, p.producer)
	if ps.byGroup[s.group] == nil {
		ps.byGroup[s.group] = map[place][]pending{}
	}
	if ps.byProducer[p.producer] == nil {
		ps.byProducer[p.producer] = map[spot]bool{}
	}
	ps.byGroup[s.group][s.place] = append(ps.at(s), p)
	ps.byProducer[p.producer][s] = true
	ps.count++
}

func (ps *pendings) remove(s spot, producer int64) {
	i := ps.find(s, producer)
	if i < 0 {
		return
	}
	ps.count--
	places := ps.byGroup[s.group]
	places[s.place] = slices.Delete(places[s.place], i, i+1)
	if len(places[s.place]) == 0 {
		delete(places, s.place)
	}
	if len(places) == 0 {
		delete(ps.byGroup, s.group)
	}
	delete(ps.byProducer[producer], s)
	if len(ps.byProducer[producer]) == 0 {
		delete(ps.byProducer, producer)
	}
}

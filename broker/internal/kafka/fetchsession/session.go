package fetchsession

import (
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/kafka/access"
	"github.com/ebb/ebb/broker/internal/kafka/lookup"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/replication"
)

// none is the place of a partition that is not due, and the watch of one that is not watched.
const none = -1

// Session is one consumer's partitions. It belongs to one request at a time, from Table.Begin to Table.End.
//
// Each partition is due or watched, or both. A request knows those that are due by their places, which count from 0 and
// hold until Settle.
type Session struct {
	entry

	partitions map[Key]*partition
	// due is in the order in which they are served.
	due     []*partition
	watches *replication.ReadSet
	// watched has the partition for each number in watches.
	watched map[int]*partition
	// peak is the most partitions that the maps and lists above have held, and so have room for.
	peak int
	// rules are those under which the idle partitions were last allowed.
	rules access.Rules
}

type partition struct {
	Ask
	// told is what the client has of it. After an error or a referral that is nothing.
	told         offsets
	place, watch int
}

type offsets struct{ start, stable, committed ids.Offset }

// untold differs from the offsets of any log.
func untold() offsets { return offsets{committed: ids.NoOffset} }

func newSession(e entry) *Session {
	return &Session{
		entry:      e,
		partitions: map[Key]*partition{},
		watches:    replication.NewReadSet(),
		watched:    map[int]*partition{},
	}
}

// ID is never 0.
func (s *Session) ID() int32 { return s.id }

// update takes in the partitions that a request adds, changes or forgets.
func (s *Session) update(req *kmsg.FetchRequest) {
	for ask := range Asks(req) {
		p := s.partitions[ask.Key]
		if p == nil {
			p = &partition{told: untold(), place: none, watch: none}
			s.partitions[ask.Key] = p
		}
		p.Ask = ask
		s.makeDue(p)
	}
	s.peak = max(s.peak, len(s.partitions))
	opens := req.SessionEpoch == opening
	if opens || len(req.ForgottenTopics) == 0 {
		return
	}
	for _, t := range req.ForgottenTopics {
		topic := lookup.Topic{Name: t.Topic, ID: t.TopicID, ByID: usesTopicIDs(req)}
		for _, index := range t.Partitions {
			s.forget(Key{Topic: topic, Index: index})
		}
	}
	s.setDue(slices.DeleteFunc(s.due, func(p *partition) bool { return p.place == none }))
	if len(s.partitions) < s.peak/2 {
		s.shrink()
	}
}

// shrink gives back the room of forgotten partitions, which the table no longer counts. All that are left become due.
func (s *Session) shrink() {
	s.watches.Close()
	s.watches = replication.NewReadSet()
	s.watched = map[int]*partition{}
	s.partitions = maps.Collect(maps.All(s.partitions)) // A clone would have the same room.
	for _, p := range s.partitions {
		p.watch = none
	}
	s.due = slices.Clone(s.due)
	s.Recheck()
	s.peak = len(s.partitions)
}

func (s *Session) forget(key Key) {
	if p := s.partitions[key]; p != nil {
		s.unwatch(p)
		p.place = none
		delete(s.partitions, key)
	}
}

func (s *Session) makeDue(p *partition) {
	if p.place == none {
		p.place = len(s.due)
		s.due = append(s.due, p)
	}
}

func (s *Session) setDue(due []*partition) {
	s.due = due
	for place, p := range due {
		p.place = place
	}
}

// Size counts all partitions.
func (s *Session) Size() int { return len(s.partitions) }

// Due counts the partitions that are due.
func (s *Session) Due() int { return len(s.due) }

// At returns what the client wants of the partition at a place.
func (s *Session) At(place int) Ask { return s.due[place].Ask }

// Recheck makes all partitions due. It is for when the watches may have missed something.
func (s *Session) Recheck() {
	for _, p := range s.partitions {
		s.makeDue(p)
	}
}

// HoldTo makes all partitions due if rights may have changed, so that the client hears of those that it has lost.
func (s *Session) HoldTo(rules access.Rules) {
	if !rules.Same(s.rules) {
		s.rules = rules
		s.Recheck()
	}
}

// Watch has the partition at a place become due whenever a reader's replica has news. It must come before the reading.
func (s *Session) Watch(place int, reader *replication.Reader) {
	p := s.due[place]
	if p.watch != none && s.watches.Covers(p.watch, reader) {
		return
	}
	s.unwatch(p)
	p.watch = s.watches.Add(reader)
	s.watched[p.watch] = p
}

func (s *Session) unwatch(p *partition) {
	if p.watch != none {
		s.watches.Remove(p.watch)
		delete(s.watched, p.watch)
		p.watch = none
	}
}

// Woken receives a token when News may have something.
func (s *Session) Woken() <-chan struct{} { return s.watches.Woken() }

// News makes the partitions due that have had news since the last call, and returns their places.
func (s *Session) News() []int {
	places := s.watches.Changed()
	for i, number := range places {
		p := s.watched[number]
		s.makeDue(p)
		places[i] = p.place
	}
	return places
}

// Outcome is what a request has found of a partition.
type Outcome struct {
	Offsets replication.Offsets
	// Refused means an error or a referral, Served means records, and More means records that are not in the response.
	Refused, Served, More bool
}

// Settle ends a request that is about to be answered. It returns the places that the response must list.
//
// A partition that was served stays due, since only the client moves its offset. It goes behind the others, so that none starves.
func (s *Session) Settle(outcomeAt func(place int) Outcome) (listed []int) {
	var waiting, served []*partition
	for place, p := range s.due {
		o := outcomeAt(place)
		latest := offsets{start: o.Offsets.Start, stable: o.Offsets.Stable, committed: o.Offsets.Committed}
		if o.Refused || o.Served || latest != p.told {
			listed = append(listed, place)
		}
		p.told = latest
		p.place = none
		switch {
		case o.Refused:
			p.told = untold()
			s.unwatch(p)
			waiting = append(waiting, p)
		case o.Served:
			served = append(served, p)
		case o.More:
			waiting = append(waiting, p)
		}
	}
	s.setDue(append(waiting, served...))
	return listed
}

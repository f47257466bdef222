package records

import (
	"context"
	"slices"

	"github.com/ebb/ebb/broker/internal/kafka/access"
	"github.com/ebb/ebb/broker/internal/kafka/fetchsession"
)

// In a session, the index of a part is its place among the session's partitions that are due.

// beginInSession finds the partitions that are due when a request arrives.
func (f *fetching) beginInSession(ctx context.Context) {
	f.session.HoldTo(access.RulesIn(f.api.metadata.State()))
	// A node that is cut off hears of no election, and its client would wait here for good.
	inTouch := f.api.replicas.InTouch(ctx, f.arrived)
	if !inTouch {
		f.session.Recheck()
	}
	f.takeNews(ctx)
}

// takeNews adds a part for each partition that has become due, and returns the parts that have news.
func (f *fetching) takeNews(ctx context.Context) []int {
	changed := f.session.News()
	first, due := len(f.parts), f.session.Due()
	if first == due {
		return changed
	}
	f.parts = slices.Grow(f.parts, due-first)
	for place := first; place < due; place++ {
		f.parts = append(f.parts, newFetchPart(f.session.At(place)))
	}
	f.locate(ctx, first)
	for place := first; place < due; place++ {
		if p := &f.parts[place]; p.readHere() {
			f.session.Watch(place, p.reader)
		}
	}
	return changed
}

// settleSession tells the session what the response has, and returns the parts that are news to the client.
func (f *fetching) settleSession() []*fetchPart {
	places := f.session.Settle(func(place int) fetchsession.Outcome {
		p := &f.parts[place]
		return fetchsession.Outcome{Offsets: p.offsets, Refused: !p.readHere(), Served: len(p.records) > 0, More: f.unfinished(p)}
	})
	listed := make([]*fetchPart, len(places))
	for i, place := range places {
		listed[i] = &f.parts[place]
	}
	return listed
}

func (f *fetching) sessionID() int32 {
	if f.session == nil {
		return 0
	}
	return f.session.ID()
}

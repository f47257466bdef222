package checker

import (
	"fmt"
	"maps"
	"slices"
)

// View is what one reader at read_committed gets of some lanes, from their starts.
type View struct {
	ledger *Ledger
	reader string
	next   map[Lane]int64
	got    map[ID]bool
}

// NewView adds a reader, which must have reached the ends of its lanes before Report is called.
func (l *Ledger) NewView(reader string, lanes ...Lane) *View {
	l.mu.Lock()
	defer l.mu.Unlock()
	v := &View{ledger: l, reader: reader, next: map[Lane]int64{}, got: map[ID]bool{}}
	for _, lane := range lanes {
		v.next[lane] = 0
	}
	l.views = append(l.views, v)
	return v
}

// Read checks a record that is not a marker.
func (v *View) Read(lane Lane, offset int64, key string, payload []byte) {
	value, intact := Decode(payload)
	at := fmt.Sprintf("%v offset %d", lane, offset)
	l := v.ledger
	l.mu.Lock()
	defer l.mu.Unlock()

	if offset < v.next[lane] {
		l.found.fault(WentBack, "%s expected offset %d or more, and got %s", v.reader, v.next[lane], at)
	}
	v.next[lane] = offset + 1

	known := intact && value.ID > 0 && int(value.ID) <= len(l.postings)
	if !known || l.postings[value.ID-1].lane != lane || l.postings[value.ID-1].key != key {
		l.found.fault(Corrupt, "%s got a record at %s that nobody wrote there", v.reader, at)
		return
	}
	p := l.postings[value.ID-1]
	if p.offset >= 0 && p.offset != offset {
		l.found.fault(Duplicated, "%s got value %d at %s, which was acknowledged at offset %d", v.reader, value.ID, at, p.offset)
	}
	p.transaction.seen(v.reader, at)
	v.got[value.ID] = true
}

// Err describes the faults that have shown so far. What is missing shows only in a Report.
func (l *Ledger) Err() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.tally().Err()
}

// tally counts the records by the outcome of their transactions. It needs the lock.
func (l *Ledger) tally() Report {
	r := Report{Faults: maps.Clone(l.found.Faults), Examples: slices.Clone(l.found.Examples)}
	for _, p := range l.postings {
		switch p.transaction.outcome {
		case committed:
			r.Acknowledged++
		case aborted:
			r.Failed++
		default:
			r.Unknown++
		}
	}
	return r
}

// Report judges what was seen. Every transaction must have ended, and every View must have reached its ends.
func (l *Ledger) Report() Report {
	l.mu.Lock()
	defer l.mu.Unlock()
	r := l.tally()
	latest := l.latestOfEachKey()
	for i, p := range l.postings {
		replaced := p.key != "" && p.offset < latest[slot{p.lane, p.key}]
		if p.transaction.tookEffect() && !replaced {
			l.requireInViews(&r, ID(i+1), p)
		}
	}
	for _, t := range l.transactors {
		t.judgeFetches(&r)
	}
	return r
}

type slot struct {
	lane Lane
	key  string
}

// latestOfEachKey returns the offsets of the records that compaction must keep. It needs the lock.
func (l *Ledger) latestOfEachKey() map[slot]int64 {
	latest := map[slot]int64{}
	for _, p := range l.postings {
		if s := (slot{p.lane, p.key}); p.transaction.tookEffect() {
			latest[s] = max(latest[s], p.offset)
		}
	}
	return latest
}

// requireInViews faults each reader of a record's lane that lacks it, and counts the record if one has it. It needs the lock.
func (l *Ledger) requireInViews(r *Report, id ID, p posting) {
	found := false
	for _, v := range l.views {
		_, reads := v.next[p.lane]
		found = found || v.got[id]
		if reads && !v.got[id] {
			p.transaction.missed(r, v.reader, fmt.Sprintf("%v offset %d", p.lane, p.offset))
		}
	}
	if found {
		r.Read++
	}
}

// judgeFetches faults each fetch that gave less than the latest offset that had taken effect. It needs the ledger's lock.
func (t *Transactor) judgeFetches(r *Report) {
	for _, f := range t.fetches {
		for _, later := range t.transactions[max(f.offset, 0):f.after] {
			if later.hasOffset && later.tookEffect() {
				later.missed(r, t.group(), fmt.Sprintf("offset %d (it had %d after %d transactions)", later.Number, f.offset, f.after))
			}
		}
	}
}

// missed reports that a reader lacks a part of a transaction that took effect. It needs the ledger's lock.
func (t *Transaction) missed(r *Report, reader, part string) {
	if t.outcome == committed {
		r.fault(Lost, "%s lacks %s, of %v, which is committed", reader, part, t)
		return
	}
	r.fault(Torn, "%s lacks %s, of %v, which was in doubt and of which %s got a part", reader, part, t, t.witness)
}

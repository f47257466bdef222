package drain

import (
	"time"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
)

const (
	// lookEvery is how often the copies that are not current are measured.
	lookEvery = time.Second
	// lately is how long a sign of progress counts, and how long a copy is watched before it is said to show none.
	lately = 5 * time.Second
)

// trend is how a copy that is not current has fared lately.
type trend int

const (
	unwatched trend = iota // It has been watched too briefly to tell.
	gaining                // It gains on its leader.
	outrun                 // It grows, but its leader grows as fast.
	inLine                 // It stands still while other copies from the same leader grow.
	stuck                  // It stands still, and so do those.
)

// lags watches the copies that are not current, so that none is said to catch
// up unless it does. The zero value is ready.
type lags struct {
	lookedAt time.Time
	copies   map[copyKey]lag
	// fedAt is when any such copy last grew, for each follower and leader.
	fedAt map[feed]time.Time
}

type feed struct{ follower, leader ids.Node }

// lag is what one copy held and lacked at the latest look, and when it last made progress.
type lag struct {
	holds, lacks            int64
	since, grewAt, gainedAt time.Time
}

// look measures the copies that are not current, unless it has just done so.
func (l *lags) look(v View) {
	if v.Now.Sub(l.lookedAt) < lookEvery {
		return
	}
	if l.fedAt == nil {
		l.fedAt = map[feed]time.Time{}
	}
	copies := map[copyKey]lag{}
	for _, p := range v.State.Partitions() {
		for _, n := range p.Replicas {
			if !inSync(p, n) && v.alive(n) && !v.awaitsOrder(p, n) {
				copies[copyKey{p.ID, n}] = l.measure(v, p, n)
			}
		}
	}
	l.lookedAt = v.Now
	l.copies = copies
}

// awaitsOrder reports whether a copy is new, and is not meant to make progress yet.
func (v View) awaitsOrder(p *metadata.Partition, n ids.Node) bool {
	_, ordered := v.Board.Node(n).Copy(p.ID)
	return !ordered && p.Receiving(n)
}

func (l *lags) measure(v View, p *metadata.Partition, n ids.Node) lag {
	holds := v.Board.Node(n).Holds(p.ID)
	lacks := v.Board.Size(p).Bytes - holds
	c, watched := l.copies[copyKey{p.ID, n}]
	switch {
	case !watched:
		c.since = v.Now
	case holds > c.holds:
		c.grewAt = v.Now
		l.fedAt[feed{n, p.Leader}] = v.Now
		if lacks < c.lacks {
			c.gainedAt = v.Now
		}
	}
	c.holds = holds
	c.lacks = lacks
	return c
}

func (v View) trend(p *metadata.Partition, n ids.Node) trend {
	if v.lags == nil {
		return unwatched
	}
	c, watched := v.lags.copies[copyKey{p.ID, n}]
	recent := func(at time.Time) bool { return v.Now.Sub(at) < lately }
	switch {
	case recent(c.gainedAt):
		return gaining
	case !watched || recent(c.since):
		return unwatched
	case recent(c.grewAt):
		return outrun
	case recent(v.lags.fedAt[feed{n, p.Leader}]):
		return inLine
	}
	return stuck
}

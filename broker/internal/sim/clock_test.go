package sim

import (
	"fmt"
	"time"

	"github.com/ebb/ebb/internal/clock"
)

// clocks are a machine's. Its monotonic clock runs a little fast or slow, and its wall clock may be far off.
type clocks struct {
	zero time.Time // what they showed when the seed began
	rate float64
	skew time.Duration
	// memory is what the data directory has of the time.
	memory clock.Memory
}

func (w *world) newClocks() clocks {
	return clocks{zero: time.Unix(1_800_000_000, 0).UTC().Add(w.upTo(time.Second)), rate: 0.96 + 0.08*w.Float64()}
}

// clock is the wall clock as it would be without a jump.
func (m *machine) clock() time.Time { return m.zero.Add(m.w.now) }

func (m *machine) wall() time.Time { return m.clock().Add(m.skew) }

func (m *machine) monotonic() time.Time { return m.zero.Add(time.Duration(float64(m.w.now) * m.rate)) }

// uptime does without the rate, since the seconds in a retention are the machine's own.
func (p *process) uptime() time.Duration { return p.w.now - p.startedAt }

// jumpClock sets one machine's wall clock wrong, or right again. ebb promises nothing if two are wrong.
func (w *world) jumpClock(*machine) {
	m := w.machine(w.wrongClock)
	if m.memory.Last.IsZero() {
		return // No topic expires, or the directory is new and has nothing to hold its clock against.
	}
	m.skew = pick(w, 0, 30*time.Second, time.Hour, 8*24*time.Hour) * pick(w, time.Duration(1), 1, -1)
	w.fault(m, fmt.Sprint("its clock is off by ", m.skew))
	w.counts[clockJumps]++
}

// keepTime stands in for the loop in package broker.
func (p *process) keepTime() {
	w := p.w
	w.after(time.Second, p, p.keepTime)
	witnesses := clock.Witnesses(p.shown, p.id)
	for _, n := range witnesses {
		other, asked := w.machine(n).process, p.uptime()
		w.call(p.machine, other, func() {
			reading := other.time.Read(other.uptime())
			w.send(other.machine, p, func() { p.time.Hear(n, reading, asked, p.uptime()) })
		})
	}
	p.time.Tick(p.uptime(), p.wall(), witnesses)
	if !p.savedTime || w.oneIn(3) {
		p.savedTime = true
		p.memory = p.time.Memory(p.uptime())
	}
}

package sim

import (
	"slices"
	"time"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/replication/protocol"
)

// route is the way from one node to another.
type route struct {
	cutUntil, slowUntil time.Duration
	// lastAt is when the latest message arrives. Only a mishap lets another overtake it.
	lastAt time.Duration
	// Until thinUntil each connection that carries records takes only rate bytes a second.
	thinUntil time.Duration
	rate      int
}

func (r *route) transferTime(w *world, bytes int) time.Duration {
	if r.thinUntil <= w.now {
		return 0
	}
	return time.Duration(bytes) * time.Second / time.Duration(r.rate)
}

func (w *world) open(from, to *machine) bool { return w.routes[from.id][to.id].cutUntil <= w.now }

func (w *world) connected(a, b *machine) bool { return w.open(a, b) && w.open(b, a) }

func (w *world) mishap() bool {
	if !w.mayStrike() || !w.oneIn(w.mishapOdds) {
		return false
	}
	w.counts[messageFaults]++
	return true
}

// send has a message arrive in its turn, or reports that it is lost.
func (w *world) send(from *machine, to *process, arrive func()) bool {
	if to == nil || to.dead || !w.open(from, to.machine) || w.mishap() {
		return false
	}
	r, delay := &w.routes[from.id][to.id], w.upTo(w.latency)
	if r.slowUntil > w.now {
		delay = w.upTo(400 * ms)
	}
	r.lastAt = max(r.lastAt, w.now+delay)
	w.after(r.lastAt-w.now, to, arrive)
	return true
}

// stray has a message arrive much later, at whichever process the node has by then.
func (w *world) stray(to *machine, arrive func(*process)) {
	generation := w.generation
	w.after(w.spell(), nil, func() {
		if p := to.process; p != nil && w.generation == generation {
			w.after(0, p, func() { arrive(p) })
		}
	})
}

// wire is one end of a replication link.
type wire struct {
	protocol.Link
	conn    *conn
	due     bool // the set has something to send
	dialing bool
	clogged bool // a message is on its way over a thin link
}

// conn is a connection. It has ended for a process whose wire has another, or none.
type conn struct {
	follower, leader *process
	broken           bool
}

func (p *process) wire(l protocol.Link) *wire {
	side := 0
	if l.Leading {
		side = 1
	}
	wr := &p.wires[l.Peer][side]
	wr.Link = l
	return wr
}

func (p *process) wake(l protocol.Link) {
	if wr := p.wire(l); !wr.due {
		wr.due = true
		p.dueWires = append(p.dueWires, wr)
	}
}

func (p *process) flush(wr *wire) {
	wr.due = false
	if wr.conn == nil {
		if !wr.Leading {
			p.dial(wr)
		}
		return
	}
	for !wr.clogged {
		m, ok := p.set.Next(wr.Link)
		if !ok {
			return
		}
		frame, c := encode(m), wr.conn
		takes := p.w.routes[p.id][wr.Peer].transferTime(p.w, len(frame))
		if takes == 0 {
			p.transmit(wr, frame)
			continue
		}
		wr.clogged = true
		p.w.after(takes, p, func() {
			wr.clogged = false
			if wr.conn == c {
				p.transmit(wr, frame)
			}
			p.wake(wr.Link)
		})
	}
}

func encode(m protocol.Message) []byte {
	head, body := m.Encode(make([]byte, 0, 72+len(m.Chunk.Batches)))
	return append(head, body...)
}

func (w *world) decode(frame []byte) protocol.Message {
	m, err := protocol.Decode(frame)
	if err != nil {
		w.fail("a message survives the wire", "%v", err)
	}
	return m
}

func (p *process) transmit(wr *wire, frame []byte) {
	w, c, to := p.w, wr.conn, wr.conn.leader
	if wr.Leading {
		to = c.follower
	}
	back := protocol.Link{Peer: p.id, Leading: !wr.Leading}
	if w.mishap() {
		w.stray(to.machine, func(q *process) {
			if q.set != nil {
				q.set.Receive(back, w.decode(frame))
			}
		})
		if w.oneIn(2) {
			w.sever(c, w.spell())
			return
		}
	}
	if !w.send(p.machine, to, func() {
		if to.wire(back).conn == c {
			to.set.Receive(back, w.decode(frame))
		}
	}) {
		w.sever(c, w.spell())
	}
}

// sever has each end notice, in its own time, that a connection is broken.
func (w *world) sever(c *conn, within time.Duration) {
	if c.broken {
		return
	}
	c.broken = true
	notice := func(p *process, l protocol.Link) {
		w.after(w.upTo(within), p, func() {
			if wr := p.wire(l); wr.conn == c {
				p.hangUp(wr)
			}
		})
	}
	notice(c.follower, protocol.Link{Peer: c.leader.id})
	notice(c.leader, protocol.Link{Peer: c.follower.id, Leading: true})
}

func (p *process) hangUp(wr *wire) {
	wr.conn = nil
	p.set.Reconnect(wr.Link)
	p.wake(wr.Link)
}

func (p *process) dial(wr *wire) {
	w := p.w
	if wr.dialing || !p.set.Follows(wr.Peer) {
		return
	}
	wr.dialing = true
	leader := w.machine(wr.Peer).process
	if leader == nil || leader.set == nil || leader.blockedUntil > w.now || !w.connected(p.machine, leader.machine) {
		w.after(w.upTo(400*ms), p, func() { wr.dialing = false; p.wake(wr.Link) })
		return
	}
	c := &conn{follower: p, leader: leader}
	wr.conn, wr.dialing = c, false
	p.conns, leader.conns = append(whole(p.conns), c), append(whole(leader.conns), c)
	if !w.send(p.machine, leader, func() {
		theirs := leader.wire(protocol.Link{Peer: p.id, Leading: true})
		if c.broken {
			return
		}
		if theirs.conn != nil {
			w.sever(theirs.conn, w.latency)
			leader.hangUp(theirs)
		}
		theirs.conn = c
		leader.wake(theirs.Link)
	}) {
		w.sever(c, 400*ms)
	}
	p.wake(wr.Link)
}

func whole(conns []*conn) []*conn {
	return slices.DeleteFunc(conns, func(c *conn) bool { return c.broken })
}

func (w *world) machine(n ids.Node) *machine { return w.machines[n-1] }

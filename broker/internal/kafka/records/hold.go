package records

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/ebb/ebb/broker/internal/kafka/conn"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/replication"
)

var (
	// errHeld says that a batch must wait for its partition. It never reaches a client.
	errHeld = errors.New("the partition is held")
	// errOutwaited is the one refusal that tells every producer that nothing was written, and to try again.
	errOutwaited = fmt.Errorf("%w just now", replication.ErrNotLeader)
)

const (
	// perHeld is what a held batch takes besides its bytes: at worst a line and its goroutine.
	perHeld = 8 << 10
	// maxHeldBytes bounds the held batches that a connection's reader sets aside. Past it the reader waits.
	maxHeldBytes = 16 << 20
)

// holds are a connection's batches whose partitions cannot take them just now, as during a handover.
//
// The reader must not wait for such a partition, or the batches of all others would wait too. So
// it puts the batch in the partition's line and goes on. Later batches for that partition join the
// line, which keeps their sequence. Answers must keep the sequence of the requests, though: once one for
// another partition waits behind a line, the line has maxHoldOfOthers left before it is refused. That is only for
// clients that take hints, since the others have few retries, or lose records in one.
//
// A partition that has been handed over keeps its line, whose batches are then forwarded.
type holds struct {
	// budget pays for the copies of held batches.
	budget  *conn.Budget
	running sync.WaitGroup

	mu    sync.Mutex
	lines map[ids.Partition]*line
	// unhurried are the lines that hurry has yet to shorten.
	unhurried map[*line]struct{}
	bytes     int
}

// line is the held batches of one partition, oldest first. The lock of holds guards it.
type line struct {
	id      ids.Partition
	waiting []heldBatch
	// timer ends the wait at the deadline. It is nil for acks=0, where no answer waits and a refusal loses records.
	timer    *time.Timer
	deadline time.Time
	// hurries says that hurry may shorten the wait.
	hurries bool
	stalls  *stalls
	// refusal is set once a batch has been sent away. Those behind it get the same, or they
	// would overtake its retry, until the client has been told: that is, until unanswered is 0.
	refusal    error
	unanswered int
}

type heldBatch struct {
	request *production
	batch   *producedBatch
	// memory pays for a copy of the batch. Without it the batch is still in the
	// frame, and the reader waits for settled.
	memory  *conn.Lease
	settled chan struct{}
}

// has reports whether a partition has a line. It takes the lock.
func (h *holds) has(id ids.Partition) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.lines[id] != nil
}

// hurry says that an answer waits behind the lines that there are. It takes the lock.
func (h *holds) hurry() {
	h.mu.Lock()
	defer h.mu.Unlock()
	for l := range h.unhurried {
		l.timer.Reset(min(time.Until(l.deadline), maxHoldOfOthers))
	}
	clear(h.unhurried)
}

// add puts a batch in its partition's line, and returns when the batch no longer needs its frame. It takes the lock.
func (h *holds) add(ctx context.Context, p *production, b *producedBatch) {
	settled := h.join(ctx, p, b)
	if settled != nil {
		h.hurry()
		<-settled
	}
}

// join returns a channel to wait for if there was no memory to copy the batch. It takes the lock.
func (h *holds) join(ctx context.Context, p *production, b *producedBatch) (settled <-chan struct{}) {
	h.mu.Lock()
	defer h.mu.Unlock()
	l := h.lines[b.id]
	if l == nil {
		l = h.openLine(ctx, b.id, p)
	}
	p.anyHeld = true
	b.line = l
	l.unanswered++
	if l.refusal != nil {
		p.settle(b, l.refusal)
		return nil
	}
	held := heldBatch{request: p, batch: b}
	if h.bytes < maxHeldBytes {
		held.memory = h.budget.Try(len(b.raw) + perHeld)
	}
	if held.memory != nil {
		b.raw = bytes.Clone(b.raw)
		b.memory = nil
	} else {
		held.settled = make(chan struct{})
	}
	h.bytes += len(b.raw) + perHeld
	p.held.Add(1)
	l.waiting = append(l.waiting, held)
	return held.settled
}

// openLine needs the lock, which keeps the line's goroutine back until there is a batch for it.
func (h *holds) openLine(ctx context.Context, id ids.Partition, first *production) *line {
	if h.lines == nil {
		h.lines = map[ids.Partition]*line{}
		h.unhurried = map[*line]struct{}{}
	}
	l := &line{id: id, hurries: first.version >= firstWithHints, stalls: &first.api.outages}
	if l.hurries {
		l.stalls = &first.api.stalls
	}
	h.lines[id] = l
	ctx, giveUp := context.WithCancelCause(ctx)
	if first.acks != 0 {
		l.timer = time.AfterFunc(maxHold, func() { giveUp(errOutwaited) })
		h.startWait(l)
	}
	h.running.Go(func() {
		defer giveUp(nil)
		h.serveLine(ctx, l)
	})
	return l
}

// startWait gives a line its time to wait for the partition. It needs the lock.
func (h *holds) startWait(l *line) {
	if l.timer == nil {
		return
	}
	patience := l.stalls.patience(l.id, maxHold)
	l.timer.Reset(patience)
	l.deadline = time.Now().Add(patience)
	if l.hurries {
		h.unhurried[l] = struct{}{}
	}
}

// stopWait needs the lock.
func (h *holds) stopWait(l *line) {
	if l.timer != nil {
		l.timer.Stop()
	}
	delete(h.unhurried, l)
}

// serveLine appends or forwards a line's batches in order, until there are none or one is sent away. It takes the lock
// between them.
func (h *holds) serveLine(ctx context.Context, l *line) {
	for {
		waiting := h.waiting(l)
		if len(waiting) == 0 {
			h.hurry() // its answers may now wait for another line
			return
		}
		if batches := forwardable(waiting); len(batches) > 0 {
			h.forward(l, batches)
			continue
		}
		err := waiting[0].append(ctx)
		handedOver := errors.Is(err, replication.ErrNotLeader) && waiting[0].forwards()
		if handedOver {
			continue
		}
		if sendsAway(err) && errors.Is(context.Cause(ctx), errOutwaited) {
			l.stalls.note(l.id)
			err = errOutwaited
		}
		h.settle(l, []error{err})
	}
}

// forward has the leader write a line's first batches. The line does not wait for the partition meanwhile. It takes the lock
// before and after.
func (h *holds) forward(l *line, batches []heldBatch) {
	h.mu.Lock()
	h.stopWait(l)
	h.mu.Unlock()
	h.settle(l, forwardBatches(batches))
	h.mu.Lock()
	h.startWait(l)
	h.mu.Unlock()
}

// sendsAway reports whether an error says that a batch was not written, since its partition could not be had.
func sendsAway(err error) bool {
	timeIsUp := errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled)
	return timeIsUp || errors.Is(err, replication.ErrNotLeader)
}

// append waits for the partition until the line gives up, or the request's own time is over.
func (held heldBatch) append(line context.Context) error {
	p := held.request
	ctx, cancel := context.WithCancel(p.bounded)
	defer cancel()
	defer context.AfterFunc(line, cancel)()
	led, err := p.awaitWriter(ctx, held.batch.id)
	if err != nil {
		return err
	}
	return p.append(ctx, led, held.batch)
}

// waiting returns a line's batches. If there are none, it ends the line's wait. It takes the lock.
func (h *holds) waiting(l *line) []heldBatch {
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(l.waiting) > 0 {
		return l.waiting
	}
	h.stopWait(l)
	if l.refusal == nil {
		delete(h.lines, l.id)
	}
	return nil
}

// settle gives a line's oldest batches their outcomes. If the last was sent away or is in doubt, it sends all the others away.
// It takes the lock.
func (h *holds) settle(l *line, outcomes []error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, err := range outcomes {
		h.settleOldest(l, err)
		switch {
		case errors.Is(err, replication.ErrUnknownOutcome):
			l.refusal = errOutwaited
		case sendsAway(err):
			l.refusal = err
		}
	}
	for l.refusal != nil && len(l.waiting) > 0 {
		h.settleOldest(l, l.refusal)
	}
}

// settleOldest needs the lock.
func (h *holds) settleOldest(l *line, err error) {
	held := l.waiting[0]
	l.waiting[0] = heldBatch{}
	l.waiting = l.waiting[1:]
	h.bytes -= len(held.batch.raw) + perHeld
	held.request.settle(held.batch, err)
	held.memory.Release()
	held.request.held.Done()
	if held.settled != nil {
		close(held.settled)
	}
}

// answered notes that the client is being told about one of a line's batches. It takes the lock.
func (h *holds) answered(l *line) {
	h.mu.Lock()
	defer h.mu.Unlock()
	l.unanswered--
	if l.refusal != nil && l.unanswered == 0 {
		delete(h.lines, l.id)
	}
}

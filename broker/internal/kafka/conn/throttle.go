package conn

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/kafka/quota"
	"github.com/ebb/ebb/internal/await"
	"github.com/ebb/ebb/internal/metadata"
)

// A client over its quota is told in each answer for how long to pause (KIP-219). That alone holds no limit: some clients
// do not listen, others have more requests on their way, and each further connection would get one for free. So a Produce
// is charged by the size in its header and is left unread until the debt is small, and a Fetch waits before it reads
// records. Neither holds shared memory in that wait, and no answer that is ready is delayed.

const (
	// anonymous is Kafka's name for the user of a node without logins.
	anonymous = "ANONYMOUS"

	// A Produce is held for most of the time that it names, within these bounds. A client that gave up would send it again.
	minProducePause = 5 * time.Second
	maxProducePause = 20 * time.Second
	// maxSpread is below the time after which a client that holds shared memory may be closed. minSpread is worth a timer.
	maxSpread = time.Second
	minSpread = 10 * time.Millisecond
	// recheckEvery is how soon a pause notices a stop, or another quota.
	recheckEvery = 100 * time.Millisecond
)

// pauses is what a connection's reader and writer share of its throttling.
type pauses struct {
	mu    sync.Mutex
	until time.Time
}

// extend notes a pause, and returns how much of it is new. It takes the lock.
func (p *pauses) extend(from, until time.Time) time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	added := max(min(until.Sub(from), until.Sub(p.until)), 0)
	if added > 0 {
		p.until = until
	}
	return added
}

// end is when the latest pause ends. It takes the lock.
func (p *pauses) end() time.Time {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.until
}

// toll is one request under a limit. The reader makes it, and then it is the writer's. It is nil for any other request.
type toll struct {
	session  *session
	key      kmsg.Key
	clientID string
	limit    metadata.Limit
	// account is nil until the first charge, which for a Fetch may come long after the request.
	account *quota.Account
	// maxPause bounds each wait, and what the client is told. The rest of the debt is carried.
	maxPause  time.Duration
	throttled bool
	// spreadPerByte is the pause for each byte of a Produce that was held, in nanoseconds. spreadOwed has yet to be slept.
	spreadPerByte float64
	spreadOwed    time.Duration

	fetch fetchToll
}

// throttle waits until the quota lets a request in, whose start is in the connection's own buffer.
func (s *session) throttle(ctx context.Context, h Header) (*toll, error) {
	if h.Key != kmsg.Produce && h.Key != kmsg.Fetch {
		return nil, nil
	}
	if len(s.srv.cfg.Metadata.State().Quotas) == 0 {
		return nil, nil
	}
	start, err := s.in.Peek(min(h.Size, readBufferSize))
	if err != nil {
		return nil, err
	}
	clientID, body, _ := SplitFrame(h, start) // A header that outgrows the buffer counts as one without an id.
	t := &toll{session: s, key: h.Key, clientID: string(clientID), limit: metadata.Limit{Flow: metadata.Consumed}}
	if h.Key == kmsg.Produce {
		t.limit.Flow = metadata.Produced
	}
	limit, limited := t.currentLimit()
	if !limited {
		return nil, nil
	}
	t.limit = limit
	if h.Key == kmsg.Fetch {
		t.maxPause = maxFetchPause
		t.wait(ctx, time.Now().Add(min(time.Until(s.pauses.end()), maxFetchPause)))
		return t, ctx.Err()
	}
	timeout := produceTimeout(h, body)
	t.maxPause = min(max(timeout/5*4, minProducePause), maxProducePause)
	hold := min(t.charge(h.Size)-quota.Overdraft, t.maxPause)
	t.wait(ctx, time.Now().Add(hold))
	t.spreadPerByte = float64(max(min(hold, maxSpread, timeout/10), 0)) / float64(h.Size)
	return t, ctx.Err()
}

// Spread comes between two batches of a Produce, with the size of the first. A client that is held back fills its requests with
// a batch for every partition. Written all at once, those would stall the writes of everybody else.
func (c Call) Spread(ctx context.Context, bytes int) {
	t := c.session.toll
	if t == nil {
		return
	}
	t.spreadOwed += time.Duration(t.spreadPerByte * float64(bytes))
	if t.spreadOwed >= minSpread {
		t.wait(ctx, time.Now().Add(t.spreadOwed))
		t.spreadOwed = 0
	}
}

// produceTimeout returns 0 for a body that ends too soon.
func produceTimeout(h Header, body []byte) time.Duration {
	r := kbin.Reader{Src: body}
	if h.Flexible {
		r.UnsafeCompactNullableString() // transactional id
	} else {
		r.UnsafeNullableString()
	}
	r.Int16() // acks
	return time.Duration(r.Int32()) * time.Millisecond
}

func (t *toll) user() string { return cmp.Or(t.session.caller.User(), anonymous) }

func (t *toll) currentLimit() (metadata.Limit, bool) {
	return t.session.srv.cfg.Metadata.State().LimitOf(t.limit.Flow, t.user(), t.clientID)
}

func (t *toll) open() *quota.Account {
	if t.account == nil {
		t.account = t.session.srv.accounts.Open(time.Now(), t.limit, t.user(), t.clientID)
	}
	return t.account
}

// charge returns the debt.
func (t *toll) charge(bytes int) time.Duration {
	return t.open().Charge(time.Now(), t.limit.Rate, bytes)
}

// waived reports whether the request is to wait no longer. A node that stops must hear from its clients to send
// them on. Those that it cannot refuse would flood the new leaders through it, so they wait until it closes.
func (t *toll) waived() bool {
	s := t.session
	sentOn := s.srv.leaving.Load() && !s.client.Unrefusable()
	limit, _ := t.currentLimit()
	return sentOn || s.toClose() || limit != t.limit
}

// wait polls, which keeps the cost of stops and of changes to quotas out of every request.
func (t *toll) wait(ctx context.Context, until time.Time) {
	for left := time.Until(until); left > 0 && !t.waived(); left = time.Until(until) {
		step := min(left, recheckEvery)
		now := time.Now()
		t.notePause(now, now.Add(step))
		if !await.Pause(ctx, step) {
			return
		}
	}
}

// tell returns the pause for an answer, in milliseconds.
func (t *toll) tell() int32 {
	pause := min(t.charge(0), t.maxPause)
	if pause == 0 || t.waived() {
		return 0
	}
	now := time.Now()
	t.notePause(now, now.Add(pause))
	return int32((pause + time.Millisecond - 1) / time.Millisecond)
}

func (t *toll) notePause(from, until time.Time) {
	added := t.session.pauses.extend(from, until)
	if added > 0 {
		t.session.srv.throttling.count(t, added)
		t.throttled = true
	}
}

// silence is for how long the client has said nothing, though it was free to.
func (s *session) silence(now time.Time) time.Duration {
	return min(now.Sub(time.Unix(0, s.lastHeard.Load())), now.Sub(s.pauses.end()))
}

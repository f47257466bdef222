package fetchsession

import (
	"container/list"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/kafka/access"
)

const (
	// A request with one of these epochs lists all its partitions, and closes the session that it names.
	opening     = 0
	sessionless = -1

	// firstWithSessions is the version from which Fetch has an epoch.
	firstWithSessions = 7
	// maxNameBytes is the longest name that a topic can have. A session keeps no longer one, so its memory is bounded.
	maxNameBytes = 249
)

// Limits bound the sessions of one node. A client that gets none is served all the same.
type Limits struct {
	Sessions int
	// Partitions bounds those of all sessions together, and PartitionsEach those of one.
	Partitions, PartitionsEach int
	// Idle is how long after its last answer a session is evicted. No other is, or clients would evict each other in turn.
	Idle time.Duration
}

// DefaultLimits are those of every node.
func DefaultLimits() Limits {
	return Limits{
		Sessions:       10_000,          // one for each connection
		Partitions:     250_000,         // at some hundred bytes each
		PartitionsEach: 100_000,         // as many as a request without a session may name
		Idle:           2 * time.Minute, // as in Kafka
	}
}

// Usage is what a table holds, and has done.
type Usage struct {
	Sessions, Partitions int
	// Evicted counts the sessions that were idle or outgrew a limit, and Declined the requests for one that got none.
	Evicted, Declined int64
}

// Table is the sessions of one node. It is safe for concurrent use.
type Table struct {
	limits Limits

	mu    sync.Mutex
	byID  map[int32]*Session
	usage Usage
	// resting are the sessions that no request has, the longest idle first.
	resting list.List
	// dropped have left the table, and still have their watches.
	dropped []*Session
}

// entry is the part of a session that the table's lock guards. Only its id may be read without.
type entry struct {
	id       int32
	owner    access.Identity
	topicIDs bool
	// epoch is the one that the next request must have.
	epoch int32
	// counted is its part of Usage.Partitions.
	counted int
	// rest is its place in resting, where it has been since restedAt. It is nil while a request has the session.
	rest     *list.Element
	restedAt time.Time
}

// NewTable returns an empty table.
func NewTable(limits Limits) *Table { return &Table{limits: limits, byID: map[int32]*Session{}} }

// Begin returns the session of a request, with the request's changes made. End must follow. With neither a session
// nor a refusal, the request is served as one that lists all its partitions. It takes the lock.
func (t *Table) Begin(owner access.Identity, req *kmsg.FetchRequest, now time.Time) (*Session, *kerr.Error) {
	wantsNone := req.SessionEpoch == sessionless && req.SessionID == 0
	if wantsNone || req.Version < firstWithSessions {
		return nil, nil
	}
	if req.SessionEpoch == opening || req.SessionEpoch == sessionless {
		s := t.open(owner, req, now)
		if s != nil {
			s.update(req)
		}
		return s, nil
	}
	s, refusal := t.resume(owner, req, now)
	if refusal != nil {
		return nil, refusal
	}
	s.update(req)
	return t.resize(s, req)
}

// open closes the session that a request names, and makes a new one if that is wanted and there is room. It takes the lock.
func (t *Table) open(owner access.Identity, req *kmsg.FetchRequest, now time.Time) *Session {
	t.mu.Lock()
	defer t.unlock()
	t.evictIdle(now)
	if old := t.find(owner, req.SessionID); old != nil {
		t.close(old)
	}
	size := Count(req)
	if req.SessionEpoch == sessionless || size == 0 {
		return nil
	}
	if t.usage.Sessions >= t.limits.Sessions || !t.fits(req, 0, size) {
		t.usage.Declined++
		return nil
	}
	s := newSession(entry{id: t.freeID(), owner: owner, topicIDs: usesTopicIDs(req), epoch: 1, counted: size})
	t.byID[s.id] = s
	t.usage.Sessions++
	t.usage.Partitions += size
	return s
}

// resume gives a session to its next request. It takes the lock.
func (t *Table) resume(owner access.Identity, req *kmsg.FetchRequest, now time.Time) (*Session, *kerr.Error) {
	t.mu.Lock()
	defer t.unlock()
	t.evictIdle(now)
	s := t.find(owner, req.SessionID)
	switch {
	case s == nil:
		return nil, kerr.FetchSessionIDNotFound
	case s.epoch != req.SessionEpoch, s.rest == nil:
		return nil, kerr.InvalidFetchSessionEpoch
	case s.topicIDs != usesTopicIDs(req):
		return nil, kerr.FetchSessionTopicIDError
	}
	t.resting.Remove(s.rest)
	s.rest = nil
	s.epoch = s.epoch%math.MaxInt32 + 1
	return s, nil
}

// resize counts a session that a request has changed. It closes one that is empty or too large. It takes the lock.
func (t *Table) resize(s *Session, req *kmsg.FetchRequest) (*Session, *kerr.Error) {
	t.mu.Lock()
	defer t.unlock()
	size := s.Size()
	switch {
	case size == 0:
		t.drop(s)
		return nil, nil
	case !t.fits(req, s.counted, size):
		t.usage.Evicted++
		t.drop(s)
		return nil, kerr.FetchSessionIDNotFound
	}
	t.usage.Partitions += size - s.counted
	s.counted = size
	return s, nil
}

// End takes a session back from its request. It takes the lock.
func (t *Table) End(s *Session, now time.Time) {
	t.mu.Lock()
	defer t.unlock()
	closedMeanwhile := t.byID[s.id] != s
	if closedMeanwhile {
		t.drop(s)
		return
	}
	s.rest = t.resting.PushBack(s)
	s.restedAt = now
}

// Usage takes the lock.
func (t *Table) Usage(now time.Time) Usage {
	t.mu.Lock()
	defer t.unlock()
	t.evictIdle(now)
	return t.usage
}

// find does not tell another's session from one that does not exist. It needs the lock.
func (t *Table) find(owner access.Identity, id int32) *Session {
	if s := t.byID[id]; s != nil && s.owner == owner {
		return s
	}
	return nil
}

// freeID draws an id, so that one from before a restart is unlikely to be known. It needs the lock.
func (t *Table) freeID() int32 {
	for {
		if id := rand.Int32(); id != 0 && t.byID[id] == nil {
			return id
		}
	}
}

// fits reports whether a request may take a session from one size to another. It needs the lock.
func (t *Table) fits(req *kmsg.FetchRequest, from, to int) bool {
	longName := slices.ContainsFunc(req.Topics, func(t kmsg.FetchRequestTopic) bool { return len(t.Topic) > maxNameBytes })
	return !longName && to <= t.limits.PartitionsEach && t.usage.Partitions-from+to <= t.limits.Partitions
}

// evictIdle needs the lock.
func (t *Table) evictIdle(now time.Time) {
	for t.resting.Len() > 0 {
		s := t.resting.Front().Value.(*Session)
		if now.Sub(s.restedAt) < t.limits.Idle {
			return
		}
		t.usage.Evicted++
		t.close(s)
	}
}

// close makes a session unknown. If a request has it, it goes on counting until that ends. It needs the lock.
func (t *Table) close(s *Session) {
	delete(t.byID, s.id)
	if s.rest != nil {
		t.resting.Remove(s.rest)
		t.drop(s)
	}
}

// drop is the end of a session that is not resting, and that no request will use again. It needs the lock.
func (t *Table) drop(s *Session) {
	if t.byID[s.id] == s {
		delete(t.byID, s.id)
	}
	t.usage.Sessions--
	t.usage.Partitions -= s.counted
	t.dropped = append(t.dropped, s)
}

// unlock releases the lock, and only then the watches of dropped sessions, since that takes the lock of each of their replicas.
func (t *Table) unlock() {
	dropped := t.dropped
	t.dropped = nil
	t.mu.Unlock()
	for _, s := range dropped {
		s.watches.Close()
	}
}

package records

import (
	"fmt"
	"hash/maphash"
	"maps"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/ebb/ebb/broker/internal/kafka/codes"
	"github.com/ebb/ebb/broker/internal/kafka/lookup"
	"github.com/ebb/ebb/internal/logstate"
	"github.com/ebb/ebb/internal/record"
)

const (
	// gapFor is how long the batches that followed a refused one may still be on their way. It outlasts a wait for admission.
	gapFor = 5 * time.Second
	// maxGaps bounds the table to a few MiB.
	maxGaps = 50_000
)

// stream is one producer's batches for one partition, by the name that the producer uses.
type stream struct {
	topic    lookup.Topic
	index    int32
	producer int64
}

type gap struct {
	epoch    int16
	sequence int32
	refused  time.Time
}

// precedes reports whether the gap is recent, and b comes after it. Sequences wrap.
func (g gap) precedes(b record.Batch) bool {
	ahead := (b.BaseSequence() - g.sequence) & math.MaxInt32
	follows := g.epoch == b.ProducerEpoch() && ahead > 0 && ahead < math.MaxInt32/2
	return follows && time.Since(g.refused) < gapFor
}

// gaps remembers the batches of idempotent producers that were just refused, and will come again.
//
// A log takes any sequence from a producer that it does not know, which may have been forgotten
// or have written to a deleted topic of the same name. So if a first batch is refused, the log
// would take the second, which is on its way already, and then refuse the first for good.
type gaps struct {
	// any spares batches the lock while the table is empty.
	any atomic.Bool

	mu       sync.Mutex
	seed     maphash.Seed
	byStream map[uint64]gap // hashed, since a name that is refused may be of any length
	latest   time.Time
}

// note remembers a batch that was refused, if its producer will send it again. It takes the lock.
func (gs *gaps) note(s stream, b record.Batch, why error) {
	code := codes.Classify(why)
	comesAgain := code == nil || code.Retriable || code == kerr.MessageTooLarge // Java splits such a batch
	if s.producer < 0 || !comesAgain {
		return
	}
	gs.mu.Lock()
	defer gs.mu.Unlock()
	if gs.byStream == nil {
		gs.seed = maphash.MakeSeed()
		gs.byStream = map[uint64]gap{}
		gs.any.Store(true)
	}
	if len(gs.byStream) >= maxGaps {
		// Half must go, or a full table would be swept for every batch.
		maps.DeleteFunc(gs.byStream, func(_ uint64, g gap) bool { return time.Since(g.refused) >= gapFor })
		maps.DeleteFunc(gs.byStream, func(uint64, gap) bool { return len(gs.byStream) > maxGaps/2 })
	}
	key := maphash.Comparable(gs.seed, s)
	g := gs.byStream[key]
	if !g.precedes(b) {
		g = gap{epoch: b.ProducerEpoch(), sequence: b.BaseSequence()}
	}
	// The batches behind this one may each have to wait as long as it has, so the gap's time begins again.
	gs.latest = time.Now()
	g.refused = gs.latest
	gs.byStream[key] = g
}

// check refuses a batch that would overtake its producer's first one. It takes the lock, unless the table is empty.
func (gs *gaps) check(s stream, b record.Batch, led writer) error {
	g, found := gs.before(s, b)
	if !found || led.KnowsProducer(s.producer) {
		return nil
	}
	return fmt.Errorf("%w: producer %d sent %d where %d is due", logstate.ErrOutOfOrder, s.producer, b.BaseSequence(), g.sequence)
}

// before returns the gap that a batch comes after, if there is one. It takes the lock, unless the table is empty.
func (gs *gaps) before(s stream, b record.Batch) (gap, bool) {
	if s.producer < 0 || !gs.any.Load() {
		return gap{}, false
	}
	g := gs.find(s)
	return g, g.precedes(b)
}

// fill notes that another node has written a batch, and so knows its producer. It takes the lock, unless the table is empty.
func (gs *gaps) fill(s stream) {
	if !gs.any.Load() {
		return
	}
	gs.mu.Lock()
	defer gs.mu.Unlock()
	delete(gs.byStream, maphash.Comparable(gs.seed, s))
}

// find returns the zero gap for a stream that has none, and drops the table once all of it is old. It takes the lock.
func (gs *gaps) find(s stream) gap {
	gs.mu.Lock()
	defer gs.mu.Unlock()
	if time.Since(gs.latest) >= gapFor {
		gs.byStream = nil
		gs.any.Store(false)
		return gap{}
	}
	return gs.byStream[maphash.Comparable(gs.seed, s)]
}

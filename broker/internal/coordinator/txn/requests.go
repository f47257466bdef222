package txn

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/record"
)

// Init asks for a new epoch of a transactional id.
type Init struct {
	ID string
	// Producer is what the caller has had so far, or Nobody.
	Producer Producer
	Timeout  time.Duration
	// Spare is a producer id that nobody has had.
	Spare int64
}

// Init aborts what is open, and fences every earlier producer. A caller that names a producer
// gets its turn only if nobody has taken the id over since, or a zombie would fence its successor.
func (m *Machine) Init(now time.Time, w Wait, req Init) Result {
	t := m.byID[req.ID]
	switch {
	case req.ID == "" || len(req.ID) > MaxIDBytes:
		return refused(kerr.InvalidRequest)
	case req.Timeout <= 0 || req.Timeout > MaxTimeout:
		return refused(kerr.InvalidTransactionTimeout)
	case t == nil:
		return m.create(req)
	}
	named := req.Producer != Nobody
	repeated := named && req.Producer == t.previous
	switch {
	case named && !repeated && !t.isHolder(req.Producer):
		return refused(kerr.ProducerFenced)
	case t.prepared():
		return m.hold(now, t, w)
	case repeated && t.phase == ongoing:
		return Result{Producer: t.producer} // It is a late copy of a request that was answered.
	case t.phase == ongoing:
		t.impose(fenced)
		t.previous = req.Producer
		m.change(t)
		return m.hold(now, t, w)
	case !repeated && t.producer.Epoch <= LastEpoch:
		t.raise()
	}
	t.renew(req.Spare)
	t.previous = req.Producer
	t.phase = empty
	t.timeout = req.Timeout
	t.began = time.Time{}
	m.change(t)
	return Result{Producer: t.producer}
}

func (m *Machine) create(req Init) Result {
	if !m.makeRoom() {
		return refused(kerr.PolicyViolation)
	}
	t := &transaction{id: req.ID, producer: Producer{ID: req.Spare}, previous: req.Producer, timeout: req.Timeout}
	m.byID[t.id] = t
	m.change(t)
	return Result{Producer: t.producer}
}

func (t *transaction) isHolder(p Producer) bool { return p == t.producer && p.Epoch <= LastEpoch }

// stranger returns the refusal of a producer that does not hold a transactional id, which may be nil.
func (t *transaction) stranger(p Producer) Result {
	if t == nil || p.ID != t.producer.ID && p.ID != t.previous.ID || p.ID < 0 {
		return refused(kerr.InvalidProducerIDMapping)
	}
	return refused(kerr.ProducerFenced)
}

// Admit asks whether a producer's transaction may write to some partitions. It crosses the peer protocol as JSON.
type Admit struct {
	ID         string          `json:"id"`
	Producer   Producer        `json:"producer"`
	Partitions []ids.Partition `json:"partitions"`
	// Add adds them, and begins a transaction if there is none. Without it nothing changes.
	Add bool `json:"add,omitempty"`
}

// Admission answers Admit.
type Admission struct {
	Result
	// Serial is that of the transaction. Missing are the partitions that are not part of it, to which the serial does not apply.
	Serial  record.Serial
	Missing []ids.Partition
}

// Admit serves a client that adds partitions, and a partition's leader that gets the first batch of a transaction.
func (m *Machine) Admit(now time.Time, w Wait, req Admit) Admission {
	t := m.byID[req.ID]
	switch {
	case t == nil || !t.isHolder(req.Producer):
		return Admission{Result: t.stranger(req.Producer)}
	case t.phase != ongoing && !req.Add:
		return Admission{Missing: req.Partitions}
	case t.prepared():
		return Admission{Result: m.hold(now, t, w)}
	}
	missing := slices.DeleteFunc(slices.Clone(req.Partitions), func(p ids.Partition) bool {
		_, found := slices.BinarySearchFunc(t.partitions, p, ids.Partition.Compare)
		return found
	})
	switch {
	case !req.Add || len(missing) == 0:
		return Admission{Serial: t.serial, Missing: missing}
	case m.partitions+len(missing) > maxPartitions:
		return Admission{Result: refused(kerr.PolicyViolation)}
	case t.phase != ongoing:
		m.begin(now, t)
	}
	had := len(t.partitions)
	t.partitions = append(t.partitions, missing...)
	slices.SortFunc(t.partitions, ids.Partition.Compare)
	t.partitions = slices.Compact(t.partitions)
	m.partitions += len(t.partitions) - had
	m.change(t)
	return Admission{Serial: t.serial}
}

func (m *Machine) begin(now time.Time, t *transaction) {
	t.phase = ongoing
	t.began = m.env.Stamp()
	t.deadline = now.Add(t.timeout)
	m.schedule(t.deadline)
	m.track(t)
}

// End asks for a commit or an abort.
type End struct {
	ID       string
	Producer Producer
	Commit   bool
	// Raises means the protocol of KIP-890, in which the producer goes on at the next epoch.
	Raises bool
	// Spare is a producer id that nobody has had. It is needed only with Raises, at LastEpoch.
	Spare int64
}

// End decides a transaction. The answer waits only for that record, and not for the markers.
func (m *Machine) End(now time.Time, w Wait, req End) Result {
	t := m.byID[req.ID]
	switch {
	case t != nil && req.Raises && req.Producer != Nobody && req.Producer == t.previous && t.decided():
		return m.endAgain(t, req)
	case t == nil || !t.isHolder(req.Producer):
		return t.stranger(req.Producer)
	case t.phase == ongoing:
		if req.Raises {
			t.raise()
		}
		t.prepare(req.Commit)
	case !req.Raises:
		return m.endAgain(t, req)
	case t.prepared():
		return m.hold(now, t, w)
	case req.Commit:
		return refused(kerr.InvalidTxnState)
	default:
		// The producer cannot know whether its batches have begun a transaction. Those that are still on their way must be fenced.
		t.raise()
		t.phase = completeAbort
	}
	t.renew(req.Spare)
	m.change(t)
	return Result{Producer: t.producer}
}

// endAgain answers a producer that has not heard of the decision, which may have been a timeout's.
func (m *Machine) endAgain(t *transaction, req End) Result {
	if !t.decided() || t.commits() != req.Commit {
		return refused(kerr.InvalidTxnState)
	}
	if renewed := t.renew(req.Spare); renewed {
		m.change(t)
	}
	return Result{Producer: t.producer}
}

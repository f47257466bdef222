package checker

import (
	"fmt"
	"sync"
)

// Lane is a partition of any topic.
type Lane struct {
	Topic     string
	Partition int32
}

func (l Lane) String() string { return fmt.Sprintf("%s/%d", l.Topic, l.Partition) }

// Ledger holds what the transactional producers of some topics did, and what readers at read_committed saw of it.
// It is safe for concurrent use, and so is all that it hands out.
type Ledger struct {
	mu          sync.Mutex
	postings    []posting // by ID, less one
	transactors []*Transactor
	views       []*View
	found       Report // the faults that show at once
}

// posting is one record of a transaction.
type posting struct {
	transaction *Transaction
	lane        Lane
	key         string
	offset      int64 // as acknowledged, or -1
}

// NewLedger returns the checker of topics that are empty.
func NewLedger() *Ledger { return &Ledger{found: Report{Faults: map[Kind]int64{}}} }

// Transactor is one transactional id, with a group whose offset it alone commits.
type Transactor struct {
	ledger       *Ledger
	name         string
	transactions []*Transaction // by number, less one
	fetches      []offsetFetch
}

// offsetFetch is the group's offset after so many transactions.
type offsetFetch struct{ after, offset int64 }

// NewTransactor adds a transactional id.
func (l *Ledger) NewTransactor(name string) *Transactor {
	l.mu.Lock()
	defer l.mu.Unlock()
	t := &Transactor{ledger: l, name: name}
	l.transactors = append(l.transactors, t)
	return t
}

// outcome is what a producer knows of its transaction.
type outcome string

const (
	open      outcome = "open"
	inDoubt   outcome = "in doubt"
	committed outcome = "committed"
	aborted   outcome = "aborted"
)

// Transaction is one transaction, as its producer knows it.
type Transaction struct {
	// Number counts the transactions of its Transactor from 1. It is also the offset that it commits, if any.
	Number int64

	transactor *Transactor
	outcome    outcome
	hasOffset  bool
	// witness is the first reader that saw a part of it.
	witness string
}

func (t *Transaction) String() string {
	return fmt.Sprintf("transaction %d of %s", t.Number, t.transactor.name)
}

// Begin opens the next transaction.
func (t *Transactor) Begin() *Transaction {
	t.ledger.mu.Lock()
	defer t.ledger.mu.Unlock()
	next := &Transaction{Number: int64(len(t.transactions)) + 1, transactor: t, outcome: open}
	t.transactions = append(t.transactions, next)
	return next
}

// lock takes the ledger's lock, and returns what releases it.
func (t *Transaction) lock() (unlock func()) {
	t.transactor.ledger.mu.Lock()
	return t.transactor.ledger.mu.Unlock
}

// Add returns the ID for a value. A record has a key only if its topic is compacted.
func (t *Transaction) Add(lane Lane, key string) ID {
	defer t.lock()()
	l := t.transactor.ledger
	l.postings = append(l.postings, posting{transaction: t, lane: lane, key: key, offset: -1})
	return ID(len(l.postings))
}

// Acknowledged notes where the broker has put a value.
func (t *Transaction) Acknowledged(id ID, offset int64) {
	defer t.lock()()
	t.transactor.ledger.postings[id-1].offset = offset
}

// AddOffset notes that the transaction commits its Number as the group's offset.
func (t *Transaction) AddOffset() {
	defer t.lock()()
	t.hasOffset = true
}

// Committing must be called before a commit is sent, and only once all of the transaction is acknowledged.
// Unless Committed follows, the transaction may take effect or not, but only as a whole.
func (t *Transaction) Committing() {
	defer t.lock()()
	if t.outcome == open {
		t.outcome = inDoubt
	}
}

// Committed notes that a commit was acknowledged.
func (t *Transaction) Committed() {
	defer t.lock()()
	if t.outcome == aborted {
		t.transactor.ledger.found.fault(Unfenced, "%v was fenced or had timed out, and its commit was acknowledged", t)
		return
	}
	t.outcome = committed
}

// Aborted notes that an open transaction can no longer commit. It does nothing once a commit may have been sent.
func (t *Transaction) Aborted() {
	defer t.lock()()
	if t.outcome == open {
		t.outcome = aborted
	}
}

// seen notes that a reader got a part of the transaction. It needs the ledger's lock.
func (t *Transaction) seen(reader, part string) {
	switch {
	case t.outcome == open || t.outcome == aborted:
		t.transactor.ledger.found.fault(DirtyRead, "%s got %s, of %v, which is %s", reader, part, t, t.outcome)
	case t.witness == "":
		t.witness = reader
	}
}

// tookEffect reports whether all of the transaction must be there. It needs the ledger's lock.
func (t *Transaction) tookEffect() bool { return t.outcome == committed || t.witness != "" }

// Fetched notes the group's stable offset, or -1 for none.
// All the transactions so far must have been ended or fenced before it was asked for.
func (t *Transactor) Fetched(offset int64) {
	t.ledger.mu.Lock()
	defer t.ledger.mu.Unlock()
	begun := int64(len(t.transactions))
	switch {
	case offset == -1:
	case offset < 1 || offset > begun || !t.transactions[offset-1].hasOffset:
		t.ledger.found.fault(Corrupt, "%s has offset %d, which nobody committed", t.group(), offset)
		return
	default:
		t.transactions[offset-1].seen(t.group(), fmt.Sprint("offset ", offset))
	}
	t.fetches = append(t.fetches, offsetFetch{after: begun, offset: offset})
}

func (t *Transactor) group() string { return "the group of " + t.name }

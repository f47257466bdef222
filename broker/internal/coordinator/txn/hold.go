package txn

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/ebb/ebb/broker/internal/coordinator/statemachine"
)

// Wait says how a request may be held while the markers of its id's last transaction are written. If it
// is, its ticket comes out of Answers when that is over or Until has come, and the request is then to be made again.
type Wait struct {
	Ticket statemachine.Ticket
	Until  time.Time
}

// Result is the answer to a request. With Held or an error, only that counts.
type Result struct {
	Held bool
	Err  *kerr.Error
	// Producer is the one to go on with, after Init and End.
	Producer Producer
}

func refused(err *kerr.Error) Result { return Result{Err: err, Producer: Nobody} }

// hold keeps a request back. A refusal would make clients sleep between transactions, and kafkajs fail.
func (m *Machine) hold(now time.Time, t *transaction, w Wait) Result {
	if !now.Before(w.Until) || len(t.held) >= maxHeld {
		return refused(kerr.ConcurrentTransactions)
	}
	t.held = append(t.held, w)
	m.schedule(w.Until)
	return Result{Held: true}
}

// release lets some of the held requests go, in the sequence in which they came.
func (m *Machine) release(t *transaction, due func(Wait) bool) {
	t.held = slices.DeleteFunc(t.held, func(w Wait) bool {
		if !due(w) {
			return false
		}
		m.answers = append(m.answers, statemachine.Answer{Ticket: w.Ticket})
		return true
	})
}

package conn

import (
	"context"
	"encoding/binary"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/kafka/quota"
)

// The handler of Fetch knows nothing of quotas. It gets a request that asks for less,
// and an Output that has no room for records while the client is in debt.

const (
	// maxFetchPause can be short, since a Fetch that has waited for so long is answered without records.
	maxFetchPause = 4 * time.Second
	// firstWithoutReplicaID is the version from which a Fetch begins with its wait.
	firstWithoutReplicaID = 15
)

// fetchToll is the part of a toll that only a Fetch has.
type fetchToll struct {
	// asked says that there were records to read. An idle consumer is charged nothing, and never told to pause.
	asked, hasTurn bool
	waited         time.Duration
	// owed is the records in the response, less what has been paid ahead.
	owed int
}

// narrow lowers the limit on a Fetch response to the Credit, so that one response makes little debt.
func (t *toll) narrow(r Request) {
	if t == nil || r.Key != kmsg.Fetch {
		return
	}
	at := 8 // after the wait and the minimum
	if r.Version < firstWithoutReplicaID {
		at += 4
	}
	if len(r.Body) < at+4 {
		return // Decoding refuses it.
	}
	asked := int32(binary.BigEndian.Uint32(r.Body[at:]))
	allowed := max(float64(t.limit.Rate)*quota.Credit.Seconds(), 1)
	if float64(asked) > allowed {
		binary.BigEndian.PutUint32(r.Body[at:], uint32(allowed))
	}
}

// awaitTurn reports whether a Fetch may read records: the account's earlier fetches have been charged, and the debt is paid.
func (t *toll) awaitTurn(ctx context.Context) bool {
	if t == nil {
		return true
	}
	f := &t.fetch
	f.asked = true
	began := time.Now()
	defer func() { f.waited += time.Since(began) }()
	deadline := began.Add(t.maxPause - f.waited)
	f.hasTurn = f.hasTurn || t.takeTurn(ctx, deadline)
	if !f.hasTurn {
		return false
	}
	if debt := t.charge(0); debt > 0 {
		t.notePause(began, time.Now())
		t.wait(ctx, time.Now().Add(min(debt, time.Until(deadline))))
	}
	paid := t.charge(0) < time.Millisecond || t.waived()
	if !paid {
		t.endTurn()
	}
	return paid
}

func (t *toll) takeTurn(ctx context.Context, deadline time.Time) bool {
	turn := t.open().Turn
	select {
	case turn <- struct{}{}:
		return true
	default:
	}
	timer := time.NewTimer(time.Until(deadline))
	defer timer.Stop()
	select {
	case turn <- struct{}{}:
		return true
	case <-timer.C:
	case <-ctx.Done():
	}
	return false
}

// payAhead is for a read that takes long, and whose size is about known. The account's other fetches need not wait for it.
func (t *toll) payAhead(bytes int) {
	if t != nil && t.fetch.hasTurn {
		t.charge(bytes)
		t.fetch.owed -= bytes
		t.endTurn()
	}
}

func (t *toll) endTurn() {
	if t != nil && t.fetch.hasTurn {
		t.fetch.hasTurn = false
		<-t.account.Turn
	}
}

// settleFetch charges a Fetch with its records, and writes the pause into its response. That is the first field after the header.
func (t *toll) settleFetch(h Header, response []byte) {
	if t == nil || !t.fetch.asked {
		return
	}
	t.charge(t.fetch.owed)
	t.endTurn()
	at := len(AppendResponseHeader(nil, h))
	if len(response) >= at+4 {
		binary.BigEndian.PutUint32(response[at:], uint32(t.tell()))
	}
}

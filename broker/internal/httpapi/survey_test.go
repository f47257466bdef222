package httpapi

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/coordinator/txn"
	"github.com/ebb/ebb/broker/internal/transactions"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/logstate"
)

func TestOnlyATransactionThatGetsNoMarkerIsUnclaimed(t *testing.T) {
	here, elsewhere := ids.Partition{Index: 1}, ids.Partition{Index: 2}
	const ongoing, committing = kmsg.TransactionStateOngoing, kmsg.TransactionStatePrepareCommit
	for name, c := range map[string]struct {
		openEpoch int16
		state     kmsg.TransactionState
		producer  txn.Producer
		partition ids.Partition
		want      bool
	}{
		"it is open":                          {3, ongoing, txn.Producer{ID: 7, Epoch: 3}, here, false},
		"its commit has raised the epoch":     {3, committing, txn.Producer{ID: 7, Epoch: 4}, here, false},
		"its commit has renewed the producer": {txn.LastEpoch, committing, txn.Producer{ID: 8}, here, false},
		"another producer commits here":       {3, committing, txn.Producer{ID: 8}, here, true},
		"its producer has gone on elsewhere":  {3, ongoing, txn.Producer{ID: 7, Epoch: 3}, elsewhere, true},
	} {
		open := transactions.Open{Partition: here, Open: logstate.Open{Producer: 7, Epoch: c.openEpoch}}
		d := transactions.Description{Summary: txn.Summary{State: c.state, Producer: c.producer}, Partitions: []ids.Partition{c.partition}}
		if got := unclaimed([]transactions.Open{open}, []transactions.Description{d})[open]; got != c.want {
			t.Errorf("%s: unclaimed is %v", name, got)
		}
	}
}

package replication

import (
	"context"
	"time"
)

// noteEvery is how often a store that takes writes raises its mark.
const noteEvery = time.Second

// keepLedger keeps the store's note up with its writes, and with the logs that are in doubt.
func (m *Manager) keepLedger(ctx context.Context) {
	every(ctx, noteEvery, func() {
		// The store ends the node if it cannot write, and says why.
		_ = m.cfg.Ledger.Advance(m.written.Swap(false), m.set.Doubted())
	})
}

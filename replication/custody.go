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
		if err := m.cfg.Ledger.Advance(m.written.Swap(false), m.set.Doubted()); err != nil {
			m.written.Store(true) // the next round tries again; the store says why it cannot write
		}
	})
}

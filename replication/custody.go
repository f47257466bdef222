package replication

import "time"

// noteEvery is how often a disk that takes writes raises its mark.
const noteEvery = time.Second

// keepLedger keeps the disk's note up with its writes, and with the logs that are in doubt.
func (m *Manager) keepLedger() {
	written := m.written.Swap(false)
	if err := m.cfg.Ledger.Advance(written, m.set.Doubted()); err != nil {
		// The next round tries again. The storage engine reports why it cannot write.
		m.written.Store(true)
	}
}

// closeLedger notes the doubts that have ended since the last round, so that the next process does not inherit them.
func (m *Manager) closeLedger() {
	_ = m.cfg.Ledger.Advance(false, m.set.Doubted()) // To doubt a log once more is safe.
}

package txn

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/internal/ids"
)

// Summary is a transactional id at a glance.
type Summary struct {
	ID       string
	State    kmsg.TransactionState
	Producer Producer
	Timeout  time.Duration
	// Began is a stamp of when its latest transaction did. It is zero if there was none in this epoch.
	Began time.Time
	// Unfinished means that it is open, or that its markers are being written.
	Unfinished bool
}

func (t *transaction) summary() Summary {
	return Summary{ID: t.id, State: t.phase, Producer: t.producer, Timeout: t.timeout, Began: t.began, Unfinished: t.unfinished()}
}

// Describe returns an id with the partitions of its unfinished transaction, and whether there is such an id.
func (m *Machine) Describe(id string) (_ Summary, partitions []ids.Partition, found bool) {
	t := m.byID[id]
	if t == nil {
		return Summary{}, nil, false
	}
	return t.summary(), slices.Clone(t.partitions), true
}

// Summaries describes every id, or only those with an unfinished transaction, in no order.
func (m *Machine) Summaries(onlyUnfinished bool) []Summary {
	from := m.byID
	if onlyUnfinished {
		from = m.unfinished
	}
	summaries := make([]Summary, 0, len(from))
	for _, t := range from {
		summaries = append(summaries, t.summary())
	}
	return summaries
}

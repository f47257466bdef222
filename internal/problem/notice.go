package problem

import (
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/ebb/ebb/internal/ids"
)

// Notice is a problem that only one node can see. Its text names that node.
type Notice struct {
	Cause
	Partitions []ids.Partition `json:"partitions,omitempty"`
	// Unhealthy makes `ebb status` fail while the notice stands.
	Unhealthy bool `json:"unhealthy,omitempty"`
}

// Notices are the standing notices of one node. Heartbeats carry them to
// `ebb status`. Each exported method takes the lock.
type Notices struct {
	logger *slog.Logger

	mu    sync.Mutex
	byKey map[string]Notice
	// lapses has the end of each notice that came through PostFor.
	lapses map[string]time.Time
}

// NewNotices returns an empty set, which logs when a notice comes or goes.
func NewNotices(logger *slog.Logger) *Notices {
	return &Notices{logger: logger, byKey: map[string]Notice{}, lapses: map[string]time.Time{}}
}

// Post adds a notice, or replaces the one with the same key. A replacement is
// logged only if its remedy is another, so a caller may post in a loop.
func (n *Notices) Post(key string, notice Notice) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.post(key, notice)
}

// PostFor is Post for a problem whose end nobody sees. WithdrawLapsed takes the
// notice back once it has not been posted for the given time.
func (n *Notices) PostFor(key string, notice Notice, lasts time.Duration) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.post(key, notice)
	n.lapses[key] = time.Now().Add(lasts)
}

// post needs the lock.
func (n *Notices) post(key string, notice Notice) {
	if old, standing := n.byKey[key]; !standing || old.Remedy != notice.Remedy {
		n.logger.Warn(notice.What, "code", notice.Code, "remedy", notice.Remedy)
	}
	n.byKey[key] = notice
}

// Withdraw takes a notice back, if it stands.
func (n *Notices) Withdraw(key string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.withdraw(key)
}

// WithdrawLapsed takes back the notices of PostFor whose time is over.
func (n *Notices) WithdrawLapsed() {
	n.mu.Lock()
	defer n.mu.Unlock()
	for key, end := range n.lapses {
		if time.Now().After(end) {
			n.withdraw(key)
		}
	}
}

// withdraw needs the lock.
func (n *Notices) withdraw(key string) {
	delete(n.lapses, key)
	if old, standing := n.byKey[key]; standing {
		n.logger.Info("a problem is over", "code", old.Code, "was", old.What)
		delete(n.byKey, key)
	}
}

// List returns the notices sorted by their keys.
func (n *Notices) List() []Notice {
	n.mu.Lock()
	defer n.mu.Unlock()
	var list []Notice
	for _, key := range slices.Sorted(maps.Keys(n.byKey)) {
		list = append(list, n.byKey[key])
	}
	return list
}

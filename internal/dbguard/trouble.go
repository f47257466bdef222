package dbguard

import (
	"log/slog"
	"sync"
	"time"
)

// logEvery is how often an error that keeps coming is logged.
const logEvery = time.Minute

// Trouble is an error of work that is tried again and again. The zero value is ready for use.
type Trouble struct {
	mu             sync.Mutex
	err            error
	latest, logged time.Time
	unlogged       int
}

// Note records one failure, and logs it unless another was logged lately. It takes the lock.
func (t *Trouble) Note(logger *slog.Logger, what string, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.err = err
	t.latest = time.Now()
	t.unlogged++
	if t.latest.Sub(t.logged) >= logEvery {
		logger.Warn(what, "error", err.Error(), "times", t.unlogged)
		t.logged = t.latest
		t.unlogged = 0
	}
}

// Within returns the last failure if it is no older than age, or nil. It takes the lock.
func (t *Trouble) Within(age time.Duration) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.err == nil || time.Since(t.latest) > age {
		return nil
	}
	return t.err
}

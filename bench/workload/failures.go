package workload

import (
	"cmp"
	"errors"
	"fmt"
	"sync"
)

// ErrReachedApplication marks the errors that a client did not get over by itself.
var ErrReachedApplication = errors.New("errors reached the application")

// failures counts such errors, and keeps the first.
type failures struct {
	mu    sync.Mutex
	count int64
	first error
}

func (f *failures) add(err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.count++
	f.first = cmp.Or(f.first, err)
}

// Failures counts the errors that have reached the application.
func (f *failures) Failures() int64 {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.count
}

func (f *failures) err() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.count == 0 {
		return nil
	}
	return fmt.Errorf("%d %w, first: %w", f.count, ErrReachedApplication, f.first)
}

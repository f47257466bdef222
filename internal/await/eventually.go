package await

import "time"

const (
	// patience is far more than any test needs on a loaded machine.
	patience = 150 * time.Second
	// longestPoll is the most that one poll counts for, so that a long test run may be suspended.
	longestPoll = 5 * time.Second

	shortestRest = 200 * time.Microsecond
)

// Test is the part of testing.TB that Eventually needs.
type Test interface {
	Helper()
	Fatalf(format string, args ...any)
}

// Eventually polls until a condition holds, and fails the test if it never does.
func Eventually(t Test, what string, holds func() bool) {
	t.Helper()
	var waited time.Duration
	for {
		began := time.Now()
		if holds() {
			return
		}
		if waited > patience {
			t.Fatalf("gave up waiting: %s", what)
			return
		}
		time.Sleep(min(max(waited/10, shortestRest), interval))
		waited += min(time.Since(began), longestPoll)
	}
}

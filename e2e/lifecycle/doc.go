// Package lifecycle tests, on real processes, what happens when nodes stop,
// crash, lag, return or never come back. docs/failures.md says what should.
package lifecycle

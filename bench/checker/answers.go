package checker

import (
	"fmt"
	"strings"
	"sync"
)

// Answers checks numbers that may only grow, such as a partition's end: an answer must
// be at least what was acknowledged or answered before its question was sent.
// It is safe for concurrent use.
type Answers struct {
	mu      sync.Mutex
	known   map[string]int64 // by subject
	inDoubt map[claim]bool
	checked int64
	found   Report
}

type claim struct {
	subject string
	value   int64
}

// NewAnswers returns a checker to which nothing is known.
func NewAnswers() *Answers {
	return &Answers{known: map[string]int64{}, inDoubt: map[claim]bool{}, found: Report{Faults: map[Kind]int64{}}}
}

// Acknowledged notes that a subject has reached a value.
func (a *Answers) Acknowledged(subject string, value int64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.raise(subject, value)
}

func (a *Answers) raise(subject string, value int64) {
	if known, ok := a.known[subject]; !ok || value > known {
		a.known[subject] = value
	}
}

// InDoubt notes a write that failed. It may land after later ones, so its value is never stale.
func (a *Answers) InDoubt(subject string, value int64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.inDoubt[claim{subject, value}] = true
}

// Ask must be called before a question is sent. It returns what takes the answer, if one comes.
func (a *Answers) Ask(node, subject string) (answered func(value int64)) {
	a.mu.Lock()
	defer a.mu.Unlock()
	least, known := a.known[subject]
	return func(value int64) {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.checked++
		if known && value < least && !a.inDoubt[claim{subject, value}] {
			a.found.fault(Stale, "%s gives %d as %s, which was %d before it was asked", node, value, subject, least)
		}
		a.raise(subject, value)
	}
}

// Known is the highest value that a subject has reached, or 0.
func (a *Answers) Known(subject string) int64 {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.known[subject]
}

// Checked counts the answers so far.
func (a *Answers) Checked() int64 {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.checked
}

// Err describes the stale answers so far, if there are any.
func (a *Answers) Err() error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.found.Faults[Stale] == 0 {
		return nil
	}
	return fmt.Errorf("%d of %d answers went back in time:\n  %s", a.found.Faults[Stale], a.checked, strings.Join(a.found.Examples, "\n  "))
}

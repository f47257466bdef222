package metadata

import (
	"slices"
	"strings"
	"time"
)

// maxEvents bounds a job's receipt. Past it the oldest events go.
const maxEvents = 200

// Event is a pause, a blockage or a change of rate in the course of a job. What is for people to read.
type Event struct {
	At   time.Time `json:"at"`
	What string    `json:"what"`
}

// note adds an event. It never writes to the old list, which earlier states share.
func (j *Job) note(at time.Time, what string) {
	j.Events = appendLatest(j.Events, Event{At: at, What: what}, maxEvents)
}

// Blockage is the event by which a job becomes blocked, or stops being so. It is the only event that is ever read back.
type Blockage struct {
	Blocked bool
	// Reason says what blocks the job. It is empty unless Blocked is set.
	Reason string
}

// An event is stored only as its text, and every release reads these words back. So they are a format, and must not change.
const (
	blockedPrefix = "blocked: "
	unblockedText = "unblocked"
)

// Text is the event as Work.Note carries it and as a receipt shows it.
func (b Blockage) Text() string {
	if b.Blocked {
		return blockedPrefix + b.Reason
	}
	return unblockedText
}

// parseBlockage is the inverse of Text. It returns false for the text of any other event.
func parseBlockage(text string) (Blockage, bool) {
	if reason, blocked := strings.CutPrefix(text, blockedPrefix); blocked {
		return Blockage{Blocked: true, Reason: reason}, true
	}
	return Blockage{}, text == unblockedText
}

// Blockage returns the latest such event of the job. A job that has none is not blocked.
func (j *Job) Blockage() Blockage {
	for _, e := range slices.Backward(j.Events) {
		if b, ok := parseBlockage(e.What); ok {
			return b
		}
	}
	return Blockage{}
}

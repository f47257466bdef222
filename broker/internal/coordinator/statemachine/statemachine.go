// Package statemachine is what a coordinator's pure core and package shard know of each other.
package statemachine

import (
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/record"
)

// Machine holds what one partition of a coordinator's topic says. It has no goroutine, clock, socket or disk.
// Requests change it at once, through methods of its own, and leave records from which Replay builds the same again.
//
// A Machine serves for one tenure of the partition's leader. It never has to undo anything, since
// a write is repeated until it is committed or the tenure ends. No two of its methods run at once.
type Machine interface {
	// Replay applies one record of the log, and keeps none of its bytes.
	Replay(record.Record) error
	// Start ends the replay. Only Replay is called before it. Each later tenure has a higher epoch.
	Start(now time.Time, epoch ids.Epoch)

	// Due is when Tick should be called next. Any request can bring it forward.
	Due() time.Time
	// Tick acts on the timers that have run out, and leaves Due after now. It may be called early.
	Tick(now time.Time)
	// RestartTimers gives clients their full time again, after a silence that was the coordinator's fault.
	RestartTimers(now time.Time)

	// Dirty reports whether Flush would return records.
	Dirty() bool
	// Flush takes the records that bring the log up to the Machine's state.
	Flush() []record.Record
	// Stored says that the records of the last Flush are committed. It comes before the next Flush.
	Stored()

	// Answers takes the answers to parked requests that have come about. Each ticket gets at most one.
	Answers() []Answer
}

// Ticket names a parked request, which is one whose answer may come later. It is never zero.
type Ticket uint64

// Answer is the response to the request that had the ticket. For a request that was only held it is nil, and the request is then made again.
type Answer struct {
	Ticket   Ticket
	Response kmsg.Response
}

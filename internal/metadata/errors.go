package metadata

import "fmt"

// Error is why a command was refused. A refused command changes nothing.
type Error struct {
	Kind    ErrorKind `json:"kind"`
	Message string    `json:"message"`
	// Partitions are those that stand in the way, as topic/index.
	Partitions []string `json:"partitions,omitempty"`
}

func (e *Error) Error() string { return e.Message }

// ErrorKind is what a caller maps to a Kafka error code or an HTTP status.
type ErrorKind string

// The kinds of refusal.
const (
	Invalid           ErrorKind = "invalid"
	InvalidName       ErrorKind = "invalid_name"
	InvalidPartitions ErrorKind = "invalid_partitions"
	InvalidFactor     ErrorKind = "invalid_factor"
	InvalidAssignment ErrorKind = "invalid_assignment"
	InvalidConfig     ErrorKind = "invalid_config"
	Exists            ErrorKind = "exists"
	NotFound          ErrorKind = "not_found"
	NotMoving         ErrorKind = "not_moving" // there is no move to cancel
	Conflict          ErrorKind = "conflict"   // it would not be safe as things stand
	Stale             ErrorKind = "stale"      // it was decided on a state that has changed since
	InUse             ErrorKind = "in_use"     // another process has the node's id
	Removed           ErrorKind = "removed"    // the node was removed
)

// Errorf makes a refusal.
func Errorf(kind ErrorKind, format string, args ...any) *Error {
	return &Error{Kind: kind, Message: fmt.Sprintf(format, args...)}
}

// naming adds the partitions that stand in the way.
func (e *Error) naming(partitions []string) *Error {
	e.Partitions = partitions
	return e
}

// Package codes is the one place where errors become Kafka's error codes.
package codes

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/ebb/ebb/internal/logstate"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/record"
	"github.com/ebb/ebb/replication"
)

// refusal is an error that is born with its Kafka code.
type refusal struct {
	code    *kerr.Error
	message string
}

func (r *refusal) Error() string { return r.message }

// Refuse returns an error that a response will carry with this code.
func Refuse(code *kerr.Error, format string, args ...any) error {
	return &refusal{code: code, message: fmt.Sprintf(format, args...)}
}

// IsRefusal reports whether a request was refused, by Refuse or by the metadata, and has not merely failed.
func IsRefusal(err error) bool {
	_, here := errors.AsType[*refusal](err)
	_, byMetadata := errors.AsType[*metadata.Error](err)
	return here || byMetadata
}

// Of maps any error to Kafka's code for it, and nil to 0.
func Of(err error) int16 {
	if err == nil {
		return 0
	}
	if known := Classify(err); known != nil {
		return known.Code
	}
	// What is left comes from the disk. Clients retry on this code, and find the next leader if there is one.
	return kerr.KafkaStorageError.Code
}

// Classify returns nil for an error that has no code of its own.
func Classify(err error) *kerr.Error {
	if r, ok := errors.AsType[*refusal](err); ok {
		return r.code
	}
	if c, ok := errors.AsType[*metadata.Error](err); ok {
		return classifyRefusal(c.Kind)
	}
	is := func(target error) bool { return errors.Is(err, target) }
	switch {
	// This case is first, since the codes below it promise that nothing was written.
	case is(replication.ErrUnknownOutcome), is(context.DeadlineExceeded), is(context.Canceled):
		return kerr.RequestTimedOut
	case is(replication.ErrNotLeader):
		return kerr.NotLeaderForPartition
	case is(replication.ErrRestoring):
		return kerr.UnknownTopicOrPartition // To clients the topic is yet to come, and they all ask again.
	case is(replication.ErrFencedEpoch):
		return kerr.FencedLeaderEpoch
	case is(replication.ErrUnknownEpoch):
		return kerr.UnknownLeaderEpoch
	case is(replication.ErrNotEnoughReplicas):
		return kerr.NotEnoughReplicas
	case is(replication.ErrOffsetNotAvailable):
		return kerr.OffsetNotAvailable
	case is(replication.ErrOutOfRange):
		return kerr.OffsetOutOfRange
	case is(replication.ErrFull):
		return kerr.KafkaStorageError
	case is(logstate.ErrOutOfOrder):
		return kerr.OutOfOrderSequenceNumber
	case is(logstate.ErrStaleProducer):
		return kerr.InvalidProducerEpoch
	case is(logstate.ErrTransactionState):
		return kerr.InvalidTxnState
	case is(logstate.ErrNotAdmitted), is(logstate.ErrTooManyOpen):
		return kerr.NotEnoughReplicas // It is the code on which every producer tries again.
	case is(record.ErrCorrupt):
		return kerr.CorruptMessage
	case is(record.ErrInvalid), is(record.ErrOldFormat):
		return kerr.InvalidRecord
	case is(record.ErrTooLarge):
		return kerr.MessageTooLarge
	case is(record.ErrTimestamp):
		return kerr.InvalidTimestamp
	}
	return nil
}

func classifyRefusal(kind metadata.ErrorKind) *kerr.Error {
	switch kind {
	case metadata.InvalidName:
		return kerr.InvalidTopicException
	case metadata.InvalidPartitions:
		return kerr.InvalidPartitions
	case metadata.InvalidFactor:
		return kerr.InvalidReplicationFactor
	case metadata.InvalidAssignment:
		return kerr.InvalidReplicaAssignment
	case metadata.InvalidConfig:
		return kerr.InvalidConfig
	case metadata.Exists:
		return kerr.TopicAlreadyExists
	case metadata.NotFound:
		return kerr.UnknownTopicOrPartition
	case metadata.NotMoving:
		return kerr.NoReassignmentInProgress
	case metadata.Conflict:
		return kerr.PolicyViolation
	}
	return kerr.InvalidRequest
}

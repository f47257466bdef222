package kafka

import (
	"context"
	"errors"
	"fmt"
	"strings"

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

func refuse(code *kerr.Error, format string, args ...any) error {
	return &refusal{code, fmt.Sprintf(format, args...)}
}

// refuseTransactions uses the one code on which every client gives up at once; librdkafka retries the others for ever.
func (s *session) refuseTransactions() error {
	s.warn("refused a transactional producer: ebb has no transactions", "client", s.host, "client_id", s.name())
	return refuse(kerr.TransactionalIDAuthorizationFailed, "ebb does not support transactions: unset transactional.id")
}

// status is an error as a response carries it.
func (srv *Server) status(err error) (code int16, message *string) {
	if err == nil {
		return 0, nil
	}
	text := err.Error()
	return srv.code(err), new(strings.ToValidUTF8(text[:min(len(text), maxErrorMessage)], "?"))
}

// code maps any error to Kafka's code for it.
func (srv *Server) code(err error) int16 {
	if err == nil {
		return 0
	}
	if known := classify(err); known != nil {
		return known.Code
	}
	// What is left comes from the disk. Clients retry on this code, and find the next leader if there is one.
	srv.warn("a request failed", "error", err)
	return kerr.KafkaStorageError.Code
}

func classify(err error) *kerr.Error {
	if r, ok := errors.AsType[*refusal](err); ok {
		return r.code
	}
	if c, ok := errors.AsType[*metadata.Error](err); ok {
		return classifyRefusal(c.Kind)
	}
	is := func(target error) bool { return errors.Is(err, target) }
	switch {
	// First, since the codes below it promise that nothing was written.
	case is(replication.ErrUnknownOutcome), is(context.DeadlineExceeded), is(context.Canceled):
		return kerr.RequestTimedOut
	case is(replication.ErrNotLeader):
		return kerr.NotLeaderForPartition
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

// produceCode is code, in words that a producer of this version knows.
func produceCode(code, version int16) int16 {
	if code == kerr.KafkaStorageError.Code && version < 4 {
		return kerr.NotLeaderForPartition.Code
	}
	return code
}

// fetchCode is code, narrowed to what consumers retry: Java's throws on any other.
func fetchCode(code, version int16) int16 {
	switch code {
	case kerr.RequestTimedOut.Code:
		return kerr.NotLeaderForPartition.Code
	case kerr.CorruptMessage.Code, kerr.KafkaStorageError.Code:
		if version < 6 {
			return kerr.NotLeaderForPartition.Code
		}
		return kerr.KafkaStorageError.Code
	}
	return code
}

// listOffsetsCode is code, in words that a client of this version knows.
func listOffsetsCode(code, version int16) int16 {
	if code == kerr.OffsetNotAvailable.Code && version < 5 {
		return kerr.LeaderNotAvailable.Code
	}
	return code
}

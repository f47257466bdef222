package replication

import (
	"errors"
	"fmt"

	"github.com/ebb/ebb/replication/protocol"
	"github.com/ebb/ebb/storage"
)

// Why a request is not served. Only with ErrUnknownOutcome may a write have happened.
var (
	ErrNotLeader          = protocol.ErrNotLeader
	ErrFencedEpoch        = protocol.ErrFencedEpoch
	ErrUnknownEpoch       = protocol.ErrUnknownEpoch
	ErrNotEnoughReplicas  = protocol.ErrNotEnoughReplicas
	ErrUnknownOutcome     = protocol.ErrUnknownOutcome
	ErrOffsetNotAvailable = protocol.ErrOffsetNotAvailable
	ErrFull               = protocol.ErrFull
	ErrRestoring          = protocol.ErrRestoring
	ErrOutOfRange         = storage.ErrOutOfRange
)

// ErrOffloaded is what Reader.Read says of records that are only in the shared store. Reader.ReadOffloaded gets them.
var ErrOffloaded = fmt.Errorf("%w: the records are only in the shared store", ErrOffsetNotAvailable)

// translate turns an error of the storage engine into one for a client.
func translate(err error) error {
	switch {
	case errors.Is(err, storage.ErrClosed):
		return ErrNotLeader
	case errors.Is(err, storage.ErrFull):
		return fmt.Errorf("%w on the leader; free some space or drain it", ErrFull)
	}
	return err
}

package protocol

import (
	"errors"
)

// These errors say why a client's request is not served. Nothing was written, except with ErrUnknownOutcome.
var (
	ErrNotLeader          = errors.New("this node does not lead the partition")
	ErrFencedEpoch        = errors.New("the request names an old leader epoch")
	ErrUnknownEpoch       = errors.New("the request names a leader epoch that this node has not seen")
	ErrNotEnoughReplicas  = errors.New("too few replicas are in sync")
	ErrFull               = errors.New("a disk is full")
	ErrOffsetNotAvailable = errors.New("the new leader does not know the high watermark yet")
	ErrUnknownOutcome     = errors.New("the write was not confirmed, but may have happened")
	ErrRestoring          = errors.New("the topic is being restored")
	// ErrHeld means that a handover is under way. Ask again when it is over.
	ErrHeld = errors.New("the leadership is being handed over")
)

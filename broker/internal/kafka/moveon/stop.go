package moveon

import (
	"sync/atomic"
	"time"
)

// stage is how far a stop has come. It only rises.
type stage int32

const (
	serving stage = iota
	leaving
	unlisted
)

// Stop is what the clients of one node share of its stop. The zero value is a node that serves. It is safe for concurrent use.
type Stop struct {
	reached atomic.Int32
	// refreshed is when a client was last made to read the metadata. It is kept here, since that client may hang up and come back.
	refreshed atomic.Pointer[time.Time]
}

// Leave says that the node is about to stop.
func (s *Stop) Leave() { s.reached.CompareAndSwap(int32(serving), int32(leaving)) }

// Unlist says that the node has left the metadata. That means nothing without Leave, as for a node that is alone.
func (s *Stop) Unlist() { s.reached.CompareAndSwap(int32(leaving), int32(unlisted)) }

func (s *Stop) stage() stage { return stage(s.reached.Load()) }

func (s *Stop) begun() bool { return s.stage() != serving }

package logstate

import "github.com/ebb/ebb/internal/ids"

// NoProducers is the state of a log that knows of no producer as of a committed offset.
func NoProducers(at ids.Offset) *Producers { return &Producers{at: at, end: at} }

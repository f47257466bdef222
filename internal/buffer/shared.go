package buffer

import "sync/atomic"

// Shared is a buffer with several holders, such as a request, the logs that keep its batches, and the links that send them.
// The last to release it gives it back to the pool. One that fails to release it only leaves it to the collector.
// Nobody may change bytes that another holder reads. Hold and Release do nothing for nil.
type Shared struct {
	Bytes []byte

	free    func([]byte)
	holders atomic.Int32
	charged atomic.Bool
}

// Share returns an empty buffer with room for n bytes, of which the caller is the only holder.
func Share(n int) *Shared { return Wrap(Get(n), Put) }

// Wrap is Share for memory from elsewhere, which goes to free in the end.
func Wrap(b []byte, free func([]byte)) *Shared {
	s := &Shared{Bytes: b, free: free}
	s.holders.Store(1)
	return s
}

// Hold adds a holder. The buffer must have one already.
func (s *Shared) Hold() *Shared {
	if s != nil {
		s.holders.Add(1)
	}
	return s
}

// Release ends one hold.
func (s *Shared) Release() {
	if s == nil {
		return
	}
	switch left := s.holders.Add(-1); {
	case left == 0:
		s.free(s.Bytes)
	case left < 0:
		panic("buffer: released more often than held")
	}
}

// Size is the memory that the buffer takes.
func (s *Shared) Size() int { return cap(s.Bytes) }

// Charge returns Size to its first caller and 0 to the others, so that holders with one budget count the buffer once.
func (s *Shared) Charge() int {
	if s.charged.Swap(true) {
		return 0
	}
	return s.Size()
}

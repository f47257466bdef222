package await

// Signal wakes the goroutine that receives from it. Wakes that come while that goroutine is busy count as one.
type Signal chan struct{}

// NewSignal returns a signal that has not been raised.
func NewSignal() Signal { return make(Signal, 1) }

// Wake raises the signal. It never blocks.
func (s Signal) Wake() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// IsClosed reports whether a channel has been closed, for one on which nothing is ever sent.
func IsClosed(ch <-chan struct{}) bool {
	select {
	case <-ch:
		return true
	default:
		return false
	}
}

package storage

import "errors"

// damage says whether part of a log is unreadable.
type damage struct {
	cause  error // It is the first that was found, or nil.
	untold bool  // OnDamage has yet to be called.
}

// takeUntold returns the cause if it has not been reported, and counts it as reported. It needs the log's lock.
func (d *damage) takeUntold() error {
	if !d.untold {
		return nil
	}
	d.untold = false
	return d.cause
}

// Damaged reports whether part of the log is known to be unreadable. Only Reset clears that. It takes the lock.
func (l *Log) Damaged() bool {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.damage.cause != nil
}

// blame marks the log if err is damage to a part that it still holds: to f, or to the tail if f is nil. It takes the lock.
func (l *Log) blame(generation uint64, f *file, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	stillHeld := l.generation == generation && (f == nil || !f.dropped)
	if !errors.Is(err, ErrDamaged) || !stillHeld {
		return
	}
	l.noteDamage(f, err)
	if f == nil {
		l.layout.markTailDamaged()
	}
}

// noteDamage marks the log, and also f unless it is nil. The next commit reports
// it, so that OnDamage never runs inside a caller's Read, or in Open. It needs the lock.
func (l *Log) noteDamage(f *file, err error) {
	if f != nil {
		l.layout.markDamaged(f)
	}
	if l.damage.cause == nil {
		l.damage = damage{cause: err, untold: true}
	}
	l.commitLazily()
}

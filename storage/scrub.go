package storage

import (
	"slices"
	"time"

	"github.com/ebb/ebb/internal/await"
	"github.com/ebb/ebb/internal/record"
)

// scrubber reads all that the engine holds, slowly and over and over, so that
// damage is found while other replicas still have the records. It takes the logs
// in a random sequence, so a node that restarts often gets to every log too.
type scrubber struct {
	engine *Engine
	unpaid int // So many bytes were read since the last rest.
}

func (s *scrubber) run() {
	e := s.engine
	for _, l := range e.allLogs() {
		s.checkSizes(l)
	}
	for await.Pause(e.ctx, e.limits.scrubPause) {
		for _, l := range e.allLogs() {
			err := s.checkRecords(l)
			e.complain("cannot check a log", err)
		}
	}
}

// checkSizes finds a log's files that are too short. It takes the log's lock.
func (s *scrubber) checkSizes(l *Log) {
	l.mu.RLock()
	generation := l.generation
	files := slices.Clone(l.layout.segments)
	l.mu.RUnlock()
	for _, f := range files {
		if s.engine.ctx.Err() != nil {
			return
		}
		l.mu.RLock()
		size := f.Size
		l.mu.RUnlock()
		err := s.engine.files.CheckSize(f.File(), size)
		l.blame(generation, f, err)
	}
}

// checkRecords reads what a log has only on disk, which marks the log if that is damaged. It takes the log's lock.
func (s *scrubber) checkRecords(l *Log) error {
	l.mu.RLock()
	from, limit := l.layout.start, l.layout.inMemoryFrom()
	damaged := l.damage.cause != nil
	l.mu.RUnlock()
	if damaged {
		return nil
	}
	defer s.rest()
	return l.scan(from, limit, func(b record.Batch) error {
		s.unpaid += len(b)
		if s.unpaid < scanBytes {
			return nil
		}
		goesOn := s.rest()
		if !goesOn {
			return errStop
		}
		return nil
	})
}

// rest waits for as long as the bytes that were read should have taken. It reports whether the engine goes on.
func (s *scrubber) rest() bool {
	d := time.Duration(s.unpaid) * time.Second / time.Duration(s.engine.limits.scrubRate)
	s.unpaid = 0
	return await.Pause(s.engine.ctx, d)
}

package storage

import (
	"slices"
	"time"

	"github.com/ebb/ebb/internal/await"
	"github.com/ebb/ebb/internal/record"
)

// scrub reads all that the store holds, slowly and over and over, so that
// damage is found while other replicas still have the records. The order is
// random, so a node that restarts often gets to every log too.
func (s *Engine) scrub() {
	for _, l := range s.allLogs() {
		l.checkSizes()
	}
	for await.Pause(s.ctx, s.limits.scrubPause) {
		for _, l := range s.allLogs() {
			s.complain("cannot check a log", l.scrub())
		}
	}
}

// checkSizes finds the files that are too short.
func (l *Log) checkSizes() {
	l.mu.RLock()
	generation, files := l.generation, slices.Clone(l.segments)
	l.mu.RUnlock()
	for _, f := range files {
		if l.engine.ctx.Err() != nil {
			return
		}
		l.mu.RLock()
		size := f.Size
		l.mu.RUnlock()
		l.blame(generation, f, l.engine.files.CheckSize(f.ID, size))
	}
}

func (l *Log) scrub() error {
	l.mu.RLock()
	from, limit, damaged := l.start, l.recent.from(l.end), l.damage != nil
	l.mu.RUnlock()
	if damaged {
		return nil
	}
	read := 0
	rest := func() bool {
		d := time.Duration(read) * time.Second / time.Duration(l.engine.limits.scrubRate)
		read = 0
		return await.Pause(l.engine.ctx, d)
	}
	defer rest()
	return l.scan(from, limit, func(b record.Batch) error {
		if read += len(b); read >= scanBytes && !rest() {
			return errStop
		}
		return nil
	})
}

package storage

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/ebb/ebb/internal/ids"
)

func TestRetentionCountsFromArrival(t *testing.T) {
	const day, week = 24 * time.Hour, 7 * 24 * time.Hour
	for name, size := range map[string]int{"tail": 100, "segment": 5000} {
		t.Run(name, func(t *testing.T) {
			arrival := time.Now()
			var passed atomic.Int64
			opts := Options{FS: vfs.NewMem(), Now: func() time.Time { return arrival.Add(time.Duration(passed.Load())) }}
			s := openTest(t, opts, quietLimits())
			l := s.Log(partition(0))
			expect := func(when string, l *Log, age time.Duration, want ids.Offset) {
				t.Helper()
				if got := l.Expired(arrival.Add(age), week, -1); got != want {
					t.Fatalf("%s, after %v: expired up to %d; want %d", when, age, got, want)
				}
			}
			expectAWeek := func(when string, l *Log) {
				t.Helper()
				expect(when, l, week-time.Second, 0)
				expect(when, l, week+time.Second, 2)
			}
			old := sized(size)
			old.Key, old.Timestamp = []byte("key"), arrival.Add(-30*day).UnixMilli()
			for range 2 {
				put(t, l, old)
				settle(t, l)
			}
			expectAWeek("as written", l)

			passed.Store(int64(3 * day))
			must(t, s.Close())
			s = openTest(t, opts, quietLimits())
			l = s.Log(partition(0))
			expectAWeek("restarted", l)

			chunk, err := l.Read(nil, 0, noLimit, 1<<20)
			must(t, err)
			copied := s.Log(partition(1))
			must(t, copied.Append(chunk))
			settle(t, copied)
			expectAWeek("copied", copied)

			must(t, l.Compact(t.Context(), CompactOptions{Now: opts.Now(), MaxLag: time.Hour}))
			if got, _, err := readAll(l, 1<<20); err != nil || len(got) != 1 {
				t.Fatalf("compaction left %d records: %v", len(got), err)
			}
			expectAWeek("compacted", l)

			put(t, l, old)
			settle(t, l)
			expect("with a later record", l, week+time.Second, 2)
			expect("with a later record", l, week+3*day+time.Second, 3)
		})
	}
}

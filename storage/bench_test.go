package storage

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/ebb/ebb/internal/await"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/record"
	"github.com/ebb/ebb/internal/release"
)

// randomBatch returns about size bytes of incompressible records, of 1 KiB at most.
func randomBatch(size int) record.Batch {
	records := make([]record.Record, max(1, size>>10))
	for i := range records {
		records[i].Value = make([]byte, min(size, 1<<10))
		_, _ = rand.Read(records[i].Value)
	}
	return record.Build(records)
}

// writtenBytes is what the process has sent to disks, where the system tells.
func writtenBytes() (n float64) {
	text, _ := os.ReadFile("/proc/self/io")
	for line := range strings.Lines(string(text)) {
		if value, ok := strings.CutPrefix(line, "write_bytes: "); ok {
			n, _ = strconv.ParseFloat(strings.TrimSpace(value), 64)
		}
	}
	return n
}

// load appends a batch n times, to one partition after another, as fast as the engine admits.
func load(b *testing.B, s *Engine, partitions, n int, batch record.Batch) {
	for i := range n {
		must(b, s.Admit(context.Background()))
		l := s.Log(partition(i % partitions))
		bounds := l.Bounds()
		must(b, l.Append(chunkOf(bounds.End, batch)))
		l.Commit(bounds.Durable)
	}
	for i := range partitions {
		settle(b, s.Log(partition(i)))
	}
}

func BenchmarkAppend(b *testing.B) {
	for _, c := range []struct{ size, partitions int }{{512 << 10, 24}, {512 << 10, 1000}, {16 << 10, 24}, {16 << 10, 1000}, {100, 24}} {
		b.Run(fmt.Sprintf("bytes=%d/partitions=%d", c.size, c.partitions), func(b *testing.B) {
			s, batch := openTest(b, Options{Dir: b.TempDir()}, defaultLimits()), randomBatch(c.size)
			must(b, s.RaiseFormat(release.Highest))
			b.SetBytes(int64(len(batch)))
			b.ReportAllocs()
			before := writtenBytes()
			b.ResetTimer()
			load(b, s, c.partitions, b.N, batch)
			b.ReportMetric((writtenBytes()-before)/float64(b.N*len(batch)), "written/byte")
		})
	}
}

// BenchmarkPlainFile is the yardstick: one writer that syncs after each write.
func BenchmarkPlainFile(b *testing.B) {
	for _, size := range []int{1 << 20, 1 << 10} {
		b.Run(fmt.Sprintf("bytes=%d", size), func(b *testing.B) {
			f, err := os.Create(b.TempDir() + "/plain")
			must(b, err)
			defer f.Close()
			data := randomBatch(size)
			b.SetBytes(int64(len(data)))
			for b.Loop() {
				_, err := f.Write(data)
				must(b, err)
				must(b, f.Sync())
			}
		})
	}
}

// BenchmarkDurableAppend is the time from a small append until it is durable,
// alone and while another partition takes a copy at 50 MiB/s.
func BenchmarkDurableAppend(b *testing.B) {
	for _, copying := range []bool{false, true} {
		b.Run(fmt.Sprintf("copying=%v", copying), func(b *testing.B) {
			changed := await.NewSignal()
			s := openTest(b, Options{Dir: b.TempDir(), OnChange: func(p ids.Partition) {
				if p == partition(0) {
					changed.Wake()
				}
			}}, defaultLimits())
			live, small := s.Log(partition(0)), randomBatch(1<<10)
			bulk, large := s.Log(partition(1)), randomBatch(1<<20)
			var times []time.Duration
			copied := time.Now()
			for b.Loop() {
				if copying && time.Since(copied) > time.Second/50 {
					must(b, bulk.Append(chunkOf(bulk.Bounds().End, large)))
					copied = time.Now()
				}
				begin := time.Now()
				must(b, live.Append(chunkOf(live.Bounds().End, small)))
				<-changed
				times = append(times, time.Since(begin))
			}
			slices.Sort(times)
			b.ReportMetric(float64(times[len(times)/2].Microseconds()), "p50-µs")
			b.ReportMetric(float64(times[len(times)*99/100].Microseconds()), "p99-µs")
		})
	}
}

func BenchmarkRead(b *testing.B) {
	for _, c := range []struct {
		from  string
		size  int
		cache int64
	}{{"memory", 16 << 10, 1 << 30}, {"segments", 16 << 10, 0}, {"segments", 512 << 10, 0}} {
		b.Run(fmt.Sprintf("%s/bytes=%d", c.from, c.size), func(b *testing.B) {
			lim := defaultLimits()
			lim.cache = c.cache
			s := openTest(b, Options{Dir: b.TempDir()}, lim)
			const total = 64 << 20
			load(b, s, 1, total/c.size, randomBatch(c.size))
			l, buf := s.Log(partition(0)), make([]byte, 0, 1<<20)
			b.SetBytes(l.Bounds().Bytes)
			b.ReportAllocs()
			for b.Loop() {
				for at, end := ids.Offset(0), l.Bounds().End; at < end; {
					chunk, err := l.Read(buf, at, end, cap(buf))
					must(b, err)
					at = chunk.Next
				}
			}
		})
	}
}

func BenchmarkOpen(b *testing.B) {
	for _, c := range []struct{ partitions, batches, size int }{{1, 1, 100}, {24, 2048, 512 << 10}, {10_000, 10_000, 10 << 10}} {
		b.Run(fmt.Sprintf("partitions=%d/MiB=%d", c.partitions, c.batches*c.size>>20), func(b *testing.B) {
			opts := Options{Dir: b.TempDir()}
			s := openTest(b, opts, defaultLimits())
			load(b, s, c.partitions, c.batches, randomBatch(c.size))
			must(b, s.Close())
			for b.Loop() {
				s, err := Open(opts)
				must(b, err)
				b.StopTimer()
				must(b, s.Close())
				b.StartTimer()
			}
		})
	}
}

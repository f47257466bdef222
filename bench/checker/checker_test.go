package checker

import (
	"bytes"
	"maps"
	"runtime"
	"testing"

	"github.com/klauspost/compress/zstd"
)

func payload(id ID) []byte {
	dst := make([]byte, 45)
	Value{ID: id, Due: 7, Zeros: 4}.Encode(dst)
	return dst
}

// readAll has r read the values at offsets 0, 1, ... of partition 0.
func readAll(r *Reader, ids ...ID) {
	for offset, id := range ids {
		r.Read(Position{0, int64(offset)}, payload(id))
	}
}

func TestFaults(t *testing.T) {
	at := func(offset int64) Position { return Position{0, offset} }
	// Each case starts with writes 1 to 3 begun by p.
	cases := map[string]struct {
		play func(c *Checker, p Producer)
		want map[Kind]int64
	}{
		"an unknown write may be there or not": {func(c *Checker, p Producer) {
			p.Acknowledged(1, at(0))
			readAll(c.Audit(), 1, 3)
		}, nil},
		"a record may be read before it is acknowledged": {func(c *Checker, p Producer) {
			readAll(c.NewGroup(nil).NewReader(), 1)
			p.Acknowledged(1, at(0))
			readAll(c.Audit(), 1)
		}, nil},
		"two producers may interleave": {func(c *Checker, p Producer) {
			other := c.NewProducer()
			p.Acknowledged(1, at(1))
			other.Acknowledged(other.Begin(), at(0))
			readAll(c.Audit(), 4, 1)
		}, nil},
		"a group may repeat after a rebalance": {func(c *Checker, _ Producer) {
			r := c.NewGroup(nil).NewReader()
			readAll(r, 1, 2)
			r.Assigned(0)
			readAll(r, 1, 2, 3)
			readAll(c.Audit(), 1, 2, 3)
		}, nil},
		"acknowledged and never read": {func(c *Checker, p Producer) {
			p.Acknowledged(1, at(0))
			p.Acknowledged(2, at(1))
			readAll(c.Audit(), 1)
		}, map[Kind]int64{Lost: 1}},
		"read by one audit and missing from the next": {func(c *Checker, _ Producer) {
			readAll(c.Audit(), 1, 2)
			readAll(c.Audit(), 1)
		}, map[Kind]int64{Lost: 1}},
		"two values at one offset": {func(c *Checker, p Producer) {
			p.Acknowledged(1, at(0))
			readAll(c.Audit(), 2)
		}, map[Kind]int64{Diverged: 1, Lost: 1}},
		"one value at two offsets": {func(c *Checker, _ Producer) {
			readAll(c.Audit(), 1, 2, 1)
		}, map[Kind]int64{Duplicated: 1}},
		"one value in two partitions": {func(c *Checker, p Producer) {
			p.Acknowledged(1, Position{9, 0})
			readAll(c.Audit(), 1)
		}, map[Kind]int64{Duplicated: 1}},
		"a failed write is read": {func(c *Checker, p Producer) {
			p.Failed(2)
			p.Failed(3)
			readAll(c.Audit(), 1, 2)
		}, map[Kind]int64{FailedRead: 1}},
		"a producer's offsets go back": {func(c *Checker, p Producer) {
			p.Acknowledged(1, at(1))
			p.Acknowledged(2, at(0))
			readAll(c.Audit(), 2, 1)
		}, map[Kind]int64{Reordered: 1}},
		"a consumer skips": {func(c *Checker, _ Producer) {
			r := c.NewGroup(nil).NewReader()
			readAll(r, 1)
			r.Read(at(2), payload(3))
			readAll(c.Audit(), 1, 2, 3)
		}, map[Kind]int64{Skipped: 1}},
		"a group skips between members": {func(c *Checker, _ Producer) {
			g := c.NewGroup(nil)
			readAll(g.NewReader(), 1)
			g.NewReader().Read(at(2), payload(3))
			readAll(c.Audit(), 1, 2, 3)
		}, map[Kind]int64{Skipped: 1}},
		"a consumer goes back": {func(c *Checker, _ Producer) {
			r := c.Audit()
			readAll(r, 1, 2)
			readAll(r, 1)
		}, map[Kind]int64{WentBack: 1}},
		"a value that nobody wrote": {func(c *Checker, _ Producer) {
			readAll(c.Audit(), 1, 900)
		}, map[Kind]int64{Corrupt: 1}},
		"an acknowledgement without an offset": {func(_ *Checker, p Producer) {
			p.Acknowledged(1, at(-1))
		}, map[Kind]int64{Corrupt: 1}},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			c := NewChecker()
			p := c.NewProducer()
			for range 3 {
				p.Begin()
			}
			tc.play(c, p)
			report := c.Report()
			if !maps.Equal(report.Faults, tc.want) || (report.Err() == nil) != (tc.want == nil) {
				t.Errorf("got %v (%v), want %v", report.Faults, report.Err(), tc.want)
			}
		})
	}
}

func TestEveryDamageToAValueShows(t *testing.T) {
	good := payload(5)
	if v, ok := Decode(good); !ok || v != (Value{ID: 5, Due: 7, Zeros: 4}) {
		t.Fatalf("an intact value decodes as %v, %v", v, ok)
	}
	for bit := range 8 * len(good) {
		bad := bytes.Clone(good)
		bad[bit/8] ^= 1 << (bit % 8)
		if _, ok := Decode(bad); ok {
			t.Errorf("flipping bit %d goes unnoticed", bit)
		}
	}
	for size := range good {
		if _, ok := Decode(good[:size]); ok {
			t.Errorf("a cut at %d bytes goes unnoticed", size)
		}
	}
}

func TestCompressibility(t *testing.T) {
	encoder, err := zstd.NewWriter(nil)
	if err != nil {
		t.Fatal(err)
	}
	for zeros, want := range map[uint32]float64{0: 1, 750: 0.25} {
		all := make([]byte, 1000*1000)
		for i := range 1000 {
			Value{ID: ID(i + 1), Zeros: zeros}.Encode(all[i*1000:][:1000])
		}
		if got := float64(len(encoder.EncodeAll(all, nil))) / float64(len(all)); got < want || got > want+0.02 {
			t.Errorf("values with %d zeros shrink to %.3f, want %.2f", zeros, got, want)
		}
	}
}

func TestMemoryPerRecord(t *testing.T) {
	const records = 500_000
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	before := heap()
	c := NewChecker()
	p := c.NewProducer()
	for i := range int64(records) {
		p.Acknowledged(p.Begin(), Position{int32(i % 24), i / 24})
	}
	if each := (heap() - before) / records; each > 13 {
		t.Errorf("a record costs %d bytes", each)
	}
	if got := c.Report().Acknowledged; got != records {
		t.Errorf("%d records are acknowledged, want %d", got, records)
	}
}

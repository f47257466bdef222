package record

import (
	"bytes"
	"errors"
	"math"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/klauspost/compress/snappy"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func sample() []Record {
	return []Record{
		{Offset: 0, Timestamp: 2000, Key: []byte("a"), Value: bytes.Repeat([]byte("long "), 10_000)},
		{Offset: 1, Timestamp: 3000, Key: []byte{}, Headers: []Header{{Key: "h", Value: []byte("v")}, {Key: ""}}},
		{Offset: 2, Timestamp: 1000, Value: []byte{}},
	}
}

func inEveryCodec(t testing.TB, records []Record) (batches []Batch) {
	for codec := None; codec <= Zstd; codec++ {
		b, err := Build(records).Compress(codec)
		if err != nil || b.Codec() != codec {
			t.Fatalf("%v: %v", codec, err)
		}
		batches = append(batches, b)
	}
	return batches
}

func recordsOf(t testing.TB, b Batch) (records []Record) {
	t.Helper()
	if err := b.Each(func(r Record) error {
		r.Key, r.Value, r.Headers = bytes.Clone(r.Key), bytes.Clone(r.Value), append([]Header(nil), r.Headers...)
		for i := range r.Headers {
			r.Headers[i].Value = bytes.Clone(r.Headers[i].Value)
		}
		records = append(records, r)
		return nil
	}); err != nil {
		t.Fatal(err)
	}
	return records
}

func TestEveryCodecRoundTripsAndFilters(t *testing.T) {
	for _, b := range inEveryCodec(t, sample()) {
		sent := bytes.Clone(b)
		if valid, err := Validate(b, Rules{}); err != nil || !bytes.Equal(valid, sent) {
			t.Fatalf("%v was not kept as sent: %v", b.Codec(), err)
		}
		if diff := cmp.Diff(sample(), recordsOf(t, b)); diff != "" {
			t.Errorf("%v: %s", b.Codec(), diff)
		}
		some, err := b.Filter(func(r Record) bool { return r.Offset != 1 })
		if err := errors.Join(err, Batches(some).Verify()); err != nil || some.Codec() != b.Codec() || some.NextOffset() != 3 || some.MaxTimestamp() != 2000 {
			t.Fatalf("%v, filtered: %v", b.Codec(), err)
		}
		if diff := cmp.Diff([]Record{sample()[0], sample()[2]}, recordsOf(t, some)); diff != "" {
			t.Errorf("%v, filtered: %s", b.Codec(), diff)
		}
		none, err := b.Filter(func(Record) bool { return false })
		if err := errors.Join(err, Batches(none).Verify()); err != nil || len(none) != HeaderSize || none.NextOffset() != 3 {
			t.Errorf("%v, emptied: %d bytes, %v", b.Codec(), len(none), err)
		}
	}
}

func TestFranzGoReadsWhatIsBuilt(t *testing.T) {
	b := BuildFrom(Producer{ID: 7, Epoch: 2, Sequence: math.MaxInt32}, sample()[1:])
	b.Stamp(40, 5)
	var got kmsg.RecordBatch
	var first kmsg.Record
	if err := errors.Join(got.ReadFrom(b), first.ReadFrom(got.Records)); err != nil {
		t.Fatal(err)
	}
	want := kmsg.RecordBatch{
		FirstOffset: 40, Length: int32(len(b) - 12), PartitionLeaderEpoch: 5, Magic: 2, CRC: got.CRC, LastOffsetDelta: 1,
		FirstTimestamp: 3000, MaxTimestamp: 3000, ProducerID: 7, ProducerEpoch: 2, FirstSequence: math.MaxInt32, NumRecords: 2, Records: got.Records,
	}
	if diff := cmp.Diff(want, got); diff != "" || first.Value != nil || len(first.Headers) != 2 || b.LastSequence() != 0 {
		t.Errorf("%s\nfirst record %+v, last sequence %d", diff, first, b.LastSequence())
	}
}

func TestValidateRefuses(t *testing.T) {
	resealed := func(change func(Batch)) []byte {
		b := Build(sample())
		change(b)
		b.seal()
		return b
	}
	good, at := Build(sample()), time.UnixMilli(2000)
	bomb, err := good.withRecords(Zstd, make([]byte, MaxDecompressed+1))
	if err != nil {
		t.Fatal(err)
	}
	for name, c := range map[string]struct {
		raw   []byte
		rules Rules
		want  error
	}{
		"nothing":           {want: ErrCorrupt},
		"cut short":         {raw: good[:len(good)-1], want: ErrCorrupt},
		"a changed byte":    {raw: append(bytes.Clone(good[:len(good)-1]), 9), want: ErrCorrupt},
		"two batches":       {raw: append(bytes.Clone(good), good...), want: ErrInvalid},
		"magic 1":           {raw: resealed(func(b Batch) { b[atMagic] = 1 }), want: ErrOldFormat},
		"control":           {raw: resealed(func(b Batch) { b[atAttributes+1] |= controlBit }), want: ErrInvalid},
		"append time":       {raw: resealed(func(b Batch) { b.SetLogAppendTime(1) }), want: ErrTimestamp},
		"an unknown codec":  {raw: resealed(func(b Batch) { b[atAttributes+1] |= 5 }), want: ErrInvalid},
		"not gzip":          {raw: resealed(func(b Batch) { b[atAttributes+1] |= byte(Gzip) }), want: ErrInvalid},
		"a wrong delta":     {raw: resealed(func(b Batch) { b.putInt32(atLastDelta, 9) }), want: ErrInvalid},
		"a record too few":  {raw: resealed(func(b Batch) { b.putInt32(atLastDelta, 3); b.putInt32(atCount, 4) }), want: ErrInvalid},
		"a record too many": {raw: resealed(func(b Batch) { b.putInt32(atLastDelta, 1); b.putInt32(atCount, 2) }), want: ErrInvalid},
		"no sequence":       {raw: BuildFrom(Producer{ID: 1, Sequence: -1}, sample()), want: ErrInvalid},
		"too large":         {raw: good, rules: Rules{MaxBytes: len(good) - 1}, want: ErrTooLarge},
		"inflates too far":  {raw: bomb, want: ErrTooLarge},
		"no key":            {raw: good, rules: Rules{RequireKeys: true}, want: ErrInvalid},
		"too late":          {raw: good, rules: Rules{Now: at, MaxAhead: 999 * time.Millisecond}, want: ErrTimestamp},
		"too early":         {raw: good, rules: Rules{Now: at, MaxBehind: 999 * time.Millisecond}, want: ErrTimestamp},
		"just within":       {raw: good, rules: Rules{MaxBytes: len(good), Now: at, MaxAhead: time.Second, MaxBehind: time.Second}},
	} {
		if _, err := Validate(c.raw, c.rules); !errors.Is(err, c.want) {
			t.Errorf("%s: %v; want %v", name, err, c.want)
		}
	}
}

func TestValidateTakesWhatClientsSend(t *testing.T) {
	plain := Build(sample())
	// Snappy without Java's framing, and a header whose timestamp was never set.
	b := append(Batch(bytes.Clone(plain[:HeaderSize])), snappy.Encode(nil, plain[HeaderSize:])...)
	b[atAttributes+1] |= byte(Snappy)
	b.putInt64(atMaxTimestamp, NoTimestamp)
	b.seal()
	if _, err := Validate(b, Rules{}); errors.Join(err, Batches(b).Verify()) != nil || b.MaxTimestamp() != 3000 {
		t.Fatalf("timestamp %d, %v", b.MaxTimestamp(), err)
	}
	b.SetLogAppendTime(77)
	if got := recordsOf(t, b); got[0].Timestamp != 77 || got[2].Timestamp != 77 || Batches(b).Verify() != nil {
		t.Fatalf("with the log-append time: %d and %d", got[0].Timestamp, got[2].Timestamp)
	}
}

func TestVerifyWantsAscendingOffsets(t *testing.T) {
	first, second := Build(sample()), Build(sample())
	second.Stamp(2, 0)
	if err := append(Batches(bytes.Clone(first)), second...).Verify(); !errors.Is(err, ErrCorrupt) {
		t.Errorf("overlapping batches: %v", err)
	}
	second.Stamp(9, 0)
	if err := append(Batches(first), second...).Verify(); err != nil {
		t.Errorf("batches with a gap: %v", err)
	}
}

// Whatever Validate takes, consumers and compaction can read.
func FuzzValidate(f *testing.F) {
	for _, b := range inEveryCodec(f, sample()[1:]) {
		f.Add([]byte(b))
	}
	f.Fuzz(func(t *testing.T, raw []byte) {
		raw = bytes.Clone(raw)
		if Batches(raw).Verify() != nil && len(raw) >= HeaderSize {
			Batch(raw).seal() // or nothing would get past the CRC
		}
		b, err := Validate(raw, Rules{})
		if err != nil {
			return
		}
		b.Stamp(10, 1)
		odd, err := b.Filter(func(r Record) bool { return r.Offset%2 == 1 })
		if err := errors.Join(err, Batches(b).Verify(), Batches(odd).Verify()); err != nil {
			t.Fatal(err)
		}
		if all, half := len(recordsOf(t, b)), len(recordsOf(t, odd)); all != int(b.Count()) || half != all/2 {
			t.Fatalf("%d records, then %d; the header says %d", all, half, b.Count())
		}
	})
}

func BenchmarkValidate(b *testing.B) {
	records := make([]Record, 512)
	for i := range records {
		records[i].Value = make([]byte, 1024)
	}
	batch := Build(records)
	b.SetBytes(int64(len(batch)))
	b.ReportAllocs()
	for b.Loop() {
		if _, err := Validate(batch, Rules{}); err != nil {
			b.Fatal(err)
		}
	}
}

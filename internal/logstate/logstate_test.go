package logstate

import (
	"bytes"
	"errors"
	"math"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/record"
)

func TestEpochs(t *testing.T) {
	es := Epochs{{2, 5}, {4, 10}, {7, 20}}
	for offset, want := range map[ids.Offset]ids.Epoch{4: ids.NoEpoch, 5: 2, 9: 2, 10: 4, 99: 7} {
		if got := es.At(offset); got != want {
			t.Errorf("At(%d) = %d; want %d", offset, got, want)
		}
	}
	for asked, want := range map[ids.Epoch]EpochStart{1: {1, 5}, 2: {2, 10}, 3: {2, 10}, 7: {7, 30}, 9: {7, 30}} {
		if epoch, end := es.End(asked, 30); (EpochStart{epoch, end}) != want {
			t.Errorf("End(%d) = %d, %d; want %v", asked, epoch, end, want)
		}
	}
	if below, covering := es.Below(10), es.Covering(12, 20); !slices.Equal(below, es[:1]) || !slices.Equal(covering, es[1:2]) {
		t.Errorf("below %v, covering %v", below, covering)
	}
	fork := es.Below(20).Extend(Epochs{{4, 10}, {6, 20}})
	if !slices.Equal(fork, Epochs{{2, 5}, {4, 10}, {6, 20}}) || es.Last() != 7 {
		t.Errorf("extended to %v, leaving %v", fork, es)
	}
	if fork.Digest(20) != es.Digest(20) || fork.Digest(21) == es.Digest(21) {
		t.Error("digests do not part where the epochs do")
	}
}

// batch has two records.
func batch(id int64, epoch int16, sequence int32, base ids.Offset) record.Batch {
	b := record.BuildFrom(record.Producer{ID: id, Epoch: epoch, Sequence: sequence}, make([]record.Record, 2))
	b.Stamp(base, 0)
	return b
}

func TestCheck(t *testing.T) {
	var ps Producers
	if _, err := ps.Check(batch(1, 0, 2, 0), record.Serial{}); !errors.Is(err, ErrOutOfOrder) {
		t.Errorf("a second batch on a log that was never written: %v", err)
	}
	for i := range int32(6) {
		ps.Append(batch(1, 3, 2*i, ids.Offset(2*i)))
	}
	ps.Append(batch(2, 0, math.MaxInt32, 12))
	ps.Commit(6)
	for name, c := range map[string]struct {
		batch record.Batch
		want  Duplicate
		err   error
	}{
		"the next":           {batch: batch(1, 3, 12, 0)},
		"a committed retry":  {batch: batch(1, 3, 2, 0), want: Duplicate{true, 2, 4}},
		"a pending retry":    {batch: batch(1, 3, 10, 0), want: Duplicate{true, 10, 12}},
		"beyond the window":  {batch: batch(1, 3, 0, 0), err: ErrOutOfOrder},
		"a gap":              {batch: batch(1, 3, 14, 0), err: ErrOutOfOrder},
		"an old epoch":       {batch: batch(1, 2, 12, 0), err: ErrStaleProducer},
		"a new epoch":        {batch: batch(1, 4, 0, 0)},
		"a new epoch, late":  {batch: batch(1, 4, 12, 0), err: ErrOutOfOrder},
		"a wrapped sequence": {batch: batch(2, 0, 1, 0)},
		"a stranger":         {batch: batch(3, 0, 50, 0)},
		"no producer":        {batch: batch(-1, -1, -1, 0)},
	} {
		if got, err := ps.Check(c.batch, record.Serial{}); got != c.want || !errors.Is(err, c.err) {
			t.Errorf("%s: %v, %v; want %v, %v", name, got, err, c.want, c.err)
		}
	}
}

// After any commits, truncations and restarts, the state is that of replaying the log.
func TestProducersFollowTheLog(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		ps := new(Producers)
		var log, ever []record.Batch
		boundary := func(t *rapid.T) int { return rapid.IntRange(int(ps.At()/2), len(log)).Draw(t, "batches") }
		t.Repeat(map[string]func(*rapid.T){
			"append": func(t *rapid.T) {
				b := batch(rapid.Int64Range(0, 1).Draw(t, "id"), int16(len(ever)/9), int32(2*len(ever)), ids.Offset(2*len(log)))
				log, ever = append(log, b), append(ever, b)
				ps.Append(b)
			},
			"commit": func(t *rapid.T) { ps.Commit(ids.Offset(2 * boundary(t))) },
			"truncate": func(t *rapid.T) {
				log = log[:boundary(t)]
				ps.Truncate(ids.Offset(2 * len(log)))
			},
			"restart": func(t *rapid.T) {
				var err error
				if ps, err = RestoreProducers(ps.Snapshot()); err != nil {
					t.Fatal(err)
				}
				for _, b := range log {
					ps.Append(b)
				}
			},
			"": func(t *rapid.T) {
				var replayed Producers
				for _, b := range log {
					replayed.Append(b)
				}
				for _, b := range ever {
					want, wantErr := replayed.Check(b, record.Serial{})
					if got, err := ps.Check(b, record.Serial{}); got != want || !errors.Is(err, errors.Unwrap(wantErr)) {
						t.Fatalf("sequence %d: %v, %v; want %v, %v", b.BaseSequence(), got, err, want, wantErr)
					}
				}
			},
		})
	})
}

func TestSilentProducersAreForgotten(t *testing.T) {
	var ps Producers
	var end ids.Offset
	write := func(id int64) record.Batch {
		b := batch(id, 0, 0, end)
		ps.Append(b)
		end += 2
		ps.Commit(end)
		return b
	}
	oldest := write(0)
	for id := range int64(MaxProducers) {
		write(id + 1)
	}
	if ps.Len() > MaxProducers || ps.Len() < MaxProducers*8/10 || ps.NeedsHeader(oldest) {
		t.Fatalf("%d producers; the oldest is known: %v", ps.Len(), ps.NeedsHeader(oldest))
	}
	now := time.Now()
	ps.Expire(now)
	active := write(MaxProducers)
	ps.Expire(now.Add(ProducerExpiry))
	if ps.Len() != 1 || !ps.NeedsHeader(active) {
		t.Fatalf("%d producers after a day", ps.Len())
	}
}

func FuzzRestoreProducers(f *testing.F) {
	var ps Producers
	for i := range int32(8) {
		ps.Append(batch(int64(i%2), 1, i, ids.Offset(2*i)))
	}
	ps.Commit(16)
	_, seed := ps.Snapshot()
	f.Add(seed)
	f.Add(seed[:len(seed)-1])
	f.Fuzz(func(t *testing.T, raw []byte) {
		ps, err := RestoreProducers(16, raw)
		if err != nil {
			return
		}
		b := batch(1, 1, 9, 16)
		ps.Append(b)
		ps.Commit(18)
		at, snapshot := ps.Snapshot()
		again, err := RestoreProducers(at, snapshot)
		if err != nil {
			t.Fatal(err)
		}
		if _, same := again.Snapshot(); !bytes.Equal(snapshot, same) || !again.NeedsHeader(b) {
			t.Fatalf("%x came back as %x", snapshot, same)
		}
	})
}

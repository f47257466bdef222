package storage

import (
	"bytes"
	"fmt"
	"slices"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/logstate"
	"github.com/ebb/ebb/internal/record"
)

// model is a log as a list of all the batches it was ever given. Copies share nothing that changes.
type model struct {
	batches               []record.Batch
	epochs                logstate.Epochs
	start, committed, end ids.Offset
	compacted             bool // records may be missing
	inexact               bool // Bytes may be an estimate
	// neverHad are the offsets that compaction had taken from the log that this one is a copy of.
	// A cut may leave the copy without the later records that explain them.
	neverHad []ids.Offset
}

func (m model) append(c logstate.Chunk) model {
	m.batches = slices.AppendSeq(slices.Clip(m.batches), c.Batches.All())
	m.epochs, m.end = m.epochs.Extend(c.Epochs), c.Next
	return m
}

func (m model) truncate(end ids.Offset) model {
	m.batches = slices.DeleteFunc(slices.Clone(m.batches), func(b record.Batch) bool { return b.NextOffset() > end })
	m.neverHad = slices.DeleteFunc(slices.Clone(m.neverHad), func(o ids.Offset) bool { return o >= end })
	m.epochs, m.end, m.committed = m.epochs.Below(end), end, min(m.committed, end)
	return m
}

// copied returns the model of a copy of a log that matches m, and that holds these records.
func (m model) copied(held []record.Record) model {
	m.neverHad = nil
	for _, r := range m.records() {
		if !slices.ContainsFunc(held, func(h record.Record) bool { return h.Offset == r.Offset }) {
			m.neverHad = append(m.neverHad, r.Offset)
		}
	}
	return m
}

func (m model) records() (records []record.Record) {
	for _, b := range m.batches {
		records = append(records, recordsOf(b, m.start)...)
	}
	return records
}

func (m model) producers() *logstate.Producers {
	ps := new(logstate.Producers)
	for _, b := range m.batches {
		ps.Append(b)
	}
	return ps
}

// explains returns why got cannot be the records of the model.
func (m model) explains(got []record.Record, purged ids.Offset) error {
	want := m.records()
	present := map[string]bool{}
	for i, w := range want {
		if len(got) > 0 && got[0].Offset == w.Offset {
			g := got[0]
			if g.Timestamp != w.Timestamp || !bytes.Equal(g.Key, w.Key) || !bytes.Equal(g.Value, w.Value) {
				return fmt.Errorf("offset %d holds another record", w.Offset)
			}
			got, present[string(w.Key)] = got[1:], true
			continue
		}
		if slices.Contains(m.neverHad, w.Offset) {
			continue
		}
		replaced := slices.ContainsFunc(want[i+1:], func(r record.Record) bool {
			return r.Offset < m.committed && bytes.Equal(r.Key, w.Key)
		})
		spent := w.Value == nil && w.Offset < purged && !present[string(w.Key)]
		if !m.compacted || !replaced && !spent {
			return fmt.Errorf("offset %d is missing", w.Offset)
		}
	}
	if len(got) > 0 {
		return fmt.Errorf("offset %d should not exist", got[0].Offset)
	}
	return nil
}

// sameProducers sends every batch again, and compares the answers with a table that saw them all.
func (m model) sameProducers(l *Log) error {
	reference := m.producers()
	for _, b := range m.batches {
		want, wantErr := reference.Check(b, record.Serial{})
		if got, err := checkProducer(l, b); got != want || (err == nil) != (wantErr == nil) {
			return fmt.Errorf("batch %d sent again: got %v, refused: %v; want %v, refused: %v", b.BaseOffset(), got, err != nil, want, wantErr != nil)
		}
	}
	return nil
}

// matches returns how a log differs from the model, in all but its producers.
func (m model) matches(l *Log, maxBytes int) error {
	b := l.Bounds()
	if b.Start != m.start || b.End != m.end || b.Durable > b.End || b.StoredStart > b.Start || b.Committed > m.committed || b.Committed < b.Start {
		return fmt.Errorf("bounds are %+v; want [%d, %d), committed to %d", b, m.start, m.end, m.committed)
	}
	if !slices.Equal(l.Epochs(), m.epochs) {
		return fmt.Errorf("epochs are %v; want %v", l.Epochs(), m.epochs)
	}
	got, size, err := readAll(l, maxBytes)
	if err != nil {
		return err
	}
	if !m.inexact && b.Bytes != size {
		return fmt.Errorf("the log counts %d bytes and holds %d", b.Bytes, size)
	}
	return m.explains(got, b.Purged)
}

// recovered returns the model that a log is after a crash, if it was m less
// some appends and some lazily stored offsets.
func (m model) recovered(l *Log) (model, error) {
	b, producersAt := l.Bounds(), l.Checkpoint().ProducersAt
	if b.End > m.end || b.Start > m.start || producersAt > m.committed || b.Durable != b.End {
		return m, fmt.Errorf("bounds %+v are ahead of [%d, %d)", b, m.start, m.end)
	}
	full := m
	m = m.truncate(b.End)
	m.start = b.Start
	if err := m.matches(l, 1<<20); err != nil {
		return m, err
	}
	if err := full.truncate(max(b.End, producersAt)).sameProducers(l); err != nil {
		return m, err
	}
	if producersAt > b.End {
		// These are committed, so a replica would fetch them again.
		c := logstate.Chunk{From: b.End, Next: producersAt, Epochs: full.epochs.Covering(b.End, producersAt)}
		for _, batch := range full.truncate(producersAt).batches[len(m.batches):] {
			c.Batches = append(c.Batches, batch...)
		}
		if err := l.Append(c); err != nil {
			return m, err
		}
		m = m.append(c)
	}
	m.committed = min(full.committed, m.end)
	l.Commit(m.committed)
	return m, nil
}

func TestTheModelExplainsAPartialCopyOfACompactedLog(t *testing.T) {
	source := newCompacted(t, vfs.NewMem())
	m := model{committed: 3, compacted: true, inexact: true}
	for _, text := range []string{"a=1", "b=1", "a=2"} {
		chunk := chunkOf(m.end, record.Build(keyed(text, source.Now)))
		must(t, source.Append(chunk))
		m = m.append(chunk)
	}
	source.write()
	source.after(2, "[1:b1] [2:a2]")
	held, _, err := readAll(source.Log, 1<<20)
	must(t, err)
	prefix, err := source.Read(nil, 0, 2, 1<<20)
	must(t, err)

	partial := openTest(t, Options{FS: vfs.NewMem()}, quietLimits()).Log(partition(0))
	must(t, partial.Append(prefix))
	settle(t, partial)
	if _, err := m.recovered(partial); err == nil {
		t.Error("a log that is no copy may lack a record that nothing has replaced")
	}
	_, err = m.copied(held).recovered(partial)
	must(t, err)
}

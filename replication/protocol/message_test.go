package protocol

import (
	"bytes"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/logstate"
	"github.com/ebb/ebb/internal/record"
	"github.com/ebb/ebb/internal/table"
)

func wire(m Message) []byte { return slices.Concat(m.Encode(nil)) }

func tableOf(b record.Batch) *table.Whole {
	var stored bytes.Buffer
	w := table.Writer{Out: &stored}
	w.Add(b)
	_, _, _ = w.Finish() // A bytes.Buffer does not fail.
	return &table.Whole{Bytes: stored.Bytes(), Batches: []record.Batch{b}}
}

func samples() []Message {
	batch := oneRecord()
	batch.Stamp(3, 0)
	epochs := logstate.Epochs{{Epoch: 0, Start: 0}}
	return []Message{
		{Kind: Follow, Session: Session{1, 2, 3}, Position: Position{End: 3, Digest: epochs.Digest(3), Purged: 1}, Index: 7, Durable: 2, Full: true},
		{Kind: Ack, Partition: ids.Partition{Topic: ids.Topic{1, 2}, Index: 5}, Durable: ids.NoOffset, Start: 1, HasReaders: true},
		{Kind: Pull, Position: Position{End: 1, Digest: epochs.Digest(1)}, Left: 70},
		{Kind: Data, Chunk: logstate.Chunk{From: 3, Next: 4, Epochs: epochs, Batches: record.Batches(batch)}, Committed: 3, Floor: 2, Handover: true},
		{Kind: Diverged, Position: Position{End: 1, LastEpoch: ids.NoEpoch}},
		{Kind: Restart, Checkpoint: logstate.Checkpoint{Start: 9, Purged: 4, Epochs: epochs, ProducersAt: 10, Producers: []byte{1}}},
		{Kind: Pull, Position: Position{End: 1}, Grain: 1 << 20},
		{Kind: Data, Position: Position{End: 4, Digest: 9}, More: true, Chunk: logstate.Chunk{From: 3, Next: 4, Table: tableOf(batch), EndsSegment: true}},
	}
}

func TestMessagesSurviveTheWire(t *testing.T) {
	for _, want := range samples() {
		got, err := Decode(wire(want))
		if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); err != nil || diff != "" {
			t.Errorf("kind %d: error %v\n%s", want.Kind, err, diff)
		}
		head, _ := want.Encode(nil)
		for size := range head {
			if _, err := Decode(head[:size]); err == nil {
				t.Errorf("kind %d is accepted with %d of %d bytes", want.Kind, size, len(head))
			}
		}
	}
}

func TestAFlippedBitInARecordIsRefused(t *testing.T) {
	frame := wire(samples()[Data-1])
	frame[len(frame)-2] ^= 1
	if _, err := Decode(frame); err == nil {
		t.Error("it was accepted")
	}
}

func TestAFlippedBitAnywhereInATableIsRefused(t *testing.T) {
	all := samples()
	m := all[len(all)-1]
	frame := wire(m)
	for i := len(frame) - len(m.Chunk.Table.Bytes); i < len(frame); i++ {
		frame[i] ^= 1
		if _, err := Decode(frame); err == nil {
			t.Errorf("damage at byte %d was accepted", i)
		}
		frame[i] ^= 1
	}
}

func TestAnAnswerOutOfRangeWipesNothing(t *testing.T) {
	s := newStage(t)
	s.write(1, 2)
	s.nodes[2].Receive(Link{Peer: 1}, Message{Kind: Diverged, Partition: s.id, Session: s.replica(2).session, Position: Position{End: -5}})
	if s.log(2).bounds.Durable == ids.NoOffset {
		t.Error("the log was wiped")
	}
}

func FuzzDecode(f *testing.F) {
	for _, m := range samples() {
		f.Add(wire(m))
	}
	f.Fuzz(func(t *testing.T, frame []byte) {
		m, err := Decode(frame)
		if err != nil {
			return
		}
		again, err := Decode(wire(m))
		if diff := cmp.Diff(m, again, cmpopts.EquateEmpty()); err != nil || diff != "" {
			t.Errorf("error %v\n%s", err, diff)
		}
	})
}

// FuzzReceive shows two messages to a leader, a follower and a receiver, in
// sessions that they accept. Whatever is said, the leader's log stays whole.
func FuzzReceive(f *testing.F) {
	for _, first := range samples() {
		for _, second := range samples() {
			f.Add(wire(first), wire(second))
		}
	}
	f.Fuzz(func(t *testing.T, first, second []byte) {
		s := newStage(t)
		s.write(1, 3)
		s.move(1, 2, 4)
		for _, frame := range [][]byte{first, second} {
			m, err := Decode(frame)
			if err != nil {
				return
			}
			m.Partition, m.Session = s.id, s.replica(2).session
			s.nodes[2].Receive(Link{Peer: 1}, m)
			if m.Session = s.tenure(1).follower(3).session; m.Kind == Follow {
				m.Token++
			}
			s.nodes[1].Receive(Link{Peer: 3, Leading: true}, m)
			pull, _ := s.replica(4).Pull(0, 0)
			_, _ = s.replica(4).Fill(1, pull, m)
			_, _ = s.replica(1).Serve(m)
			for range 10 {
				s.round()
			}
		}
		if b := s.log(1).bounds; b.Start != 0 || b.Committed != 3 || b.End != 3 {
			t.Errorf("the leader's log is now %+v", b)
		}
	})
}

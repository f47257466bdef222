package transfer

import (
	"bytes"
	"crypto/rand"
	"testing"

	"github.com/ebb/ebb/internal/logstate"
	"github.com/ebb/ebb/internal/record"
	"github.com/ebb/ebb/replication/protocol"
)

func frame(tb testing.TB, m protocol.Message) []byte {
	parts, err := new(packer).pack(m.Encode(nil))
	if err != nil {
		tb.Fatal(err)
	}
	return bytes.Join(parts, nil)
}

func data(value []byte) protocol.Message {
	batch := record.Build([]record.Record{{Value: value}})
	return protocol.Message{Kind: protocol.Data, Left: 7, Chunk: logstate.Chunk{Next: 1, Epochs: logstate.Epochs{{}}, Batches: record.Batches(batch)}}
}

func TestOnlyWhatShrinksIsPacked(t *testing.T) {
	noise := make([]byte, 64<<10)
	rand.Read(noise)
	for kind, value := range map[byte][]byte{plainAnswer: noise, packedAnswer: bytes.Repeat([]byte(`{"order":1}`), 6000)} {
		sent := data(value)
		wire := frame(t, sent)
		got, err := new(puller).unpack(wire, nil)
		if wire[0] != kind || kind == packedAnswer && len(wire) > len(value)/10 || err != nil || !bytes.Equal(got.Chunk.Batches, sent.Chunk.Batches) {
			t.Errorf("an answer of kind %d comes as kind %d in %d bytes: %v", kind, wire[0], len(wire), err)
		}
	}
}

// Whatever a source sends, the receiver has an error that is fit to print, or
// a message that means the same when it is sent again.
func FuzzAnswers(f *testing.F) {
	f.Add(frame(f, data([]byte("v"))))
	f.Add(frame(f, data(bytes.Repeat([]byte("text "), 2000))))
	f.Add(frame(f, protocol.Message{Kind: protocol.Restart}))
	f.Add([]byte("\x02no\x1b[2J\n"))
	f.Add([]byte{})
	w := new(puller)
	f.Fuzz(func(t *testing.T, wire []byte) {
		m, err := w.unpack(wire, nil)
		if err != nil {
			if text := []byte(err.Error()); len(text) > 4<<10 || bytes.ContainsAny(text, "\x1b\n") {
				t.Errorf("the error is %q", text)
			}
			return
		}
		first := frame(t, m)
		if m, err = w.unpack(first, nil); err != nil || !bytes.Equal(frame(t, m), first) {
			t.Errorf("sent again it is %+v: %v", m, err)
		}
	})
}

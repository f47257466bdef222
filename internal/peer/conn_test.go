package peer

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"runtime"
	"testing"
	"time"
)

// script is a socket that reads fixed bytes and records what is written.
type script struct {
	net.Conn
	in  io.Reader
	out bytes.Buffer
}

func (s *script) Read(p []byte) (int, error)  { return s.in.Read(p) }
func (s *script) Write(p []byte) (int, error) { return s.out.Write(p) }
func (*script) Close() error                  { return nil }
func (*script) SetDeadline(time.Time) error   { return nil }
func (*script) RemoteAddr() net.Addr          { return &net.TCPAddr{} }

func over(conn net.Conn) *Conn {
	bare := &socket{Conn: conn}
	return newConn(bare, bare)
}

func reading(input []byte) *Conn { return over(&script{in: bytes.NewReader(input)}) }

func framed(frames ...string) []byte {
	var out []byte
	for _, frame := range frames {
		out = append(binary.BigEndian.AppendUint32(out, uint32(len(frame))), frame...)
	}
	return out
}

func TestFramesOfEverySizeArriveWhole(t *testing.T) {
	socket := &script{}
	sender := over(socket)
	random := rand.NewChaCha8([32]byte{})
	var frames [][]byte
	for _, size := range []int{0, 1, largePart - 1, largePart, bufferSize, bufferSize + 1, 3 << 20, 7, 1 << 20, 0} {
		frame := make([]byte, size)
		_, _ = random.Read(frame)
		frames = append(frames, frame)
		if err := sender.Send(frame[:size/3], nil, frame[size/3:]); err != nil {
			t.Fatal(err)
		}
	}
	if err := sender.Flush(); err != nil {
		t.Fatal(err)
	}
	receiver := reading(socket.out.Bytes())
	for i, want := range frames {
		if got, err := receiver.Receive(); err != nil || !bytes.Equal(got, want) {
			t.Fatalf("frame %d: got %d bytes and %v, want %d bytes", i, len(got), err, len(want))
		}
	}
	if _, err := receiver.Receive(); !errors.Is(err, io.EOF) {
		t.Fatalf("after the last frame: %v", err)
	}
	if receiver.large != nil || cap(sender.unsent) > 2*bufferSize {
		t.Fatal("an idle connection keeps a large buffer")
	}
}

func TestAnAnnouncedSizeIsNotTrusted(t *testing.T) {
	c := reading(append(binary.BigEndian.AppendUint32(nil, MaxFrame), "little"...))
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err := c.Receive()
	runtime.ReadMemStats(&after)
	used := after.TotalAlloc - before.TotalAlloc
	if !errors.Is(err, io.ErrUnexpectedEOF) || used > 1<<20 {
		t.Fatalf("got %v after allocating %d bytes", err, used)
	}
}

func TestOversizedFramesAreRefused(t *testing.T) {
	c := reading(binary.BigEndian.AppendUint32(nil, MaxFrame+1))
	if _, err := c.Receive(); !errors.Is(err, ErrFrameTooLarge) {
		t.Errorf("Receive: %v", err)
	}
	part := make([]byte, 1<<20)
	parts := [][]byte{{0}}
	for range MaxFrame >> 20 {
		parts = append(parts, part)
	}
	if err := c.Send(parts...); !errors.Is(err, ErrFrameTooLarge) {
		t.Errorf("Send: %v", err)
	}
}

func FuzzReceive(f *testing.F) {
	f.Add(framed("one", "", "three"))
	f.Add([]byte{0, 1, 0, 0, 9})
	f.Fuzz(func(t *testing.T, input []byte) {
		c := reading(input)
		var again []byte
		for {
			frame, err := c.Receive()
			if err != nil {
				if !bytes.HasPrefix(input, again) || errors.Is(err, io.EOF) != (len(again) == len(input)) {
					t.Fatalf("read %q from %q, then %v", again, input, err)
				}
				return
			}
			again = append(again, framed(string(frame))...)
		}
	})
}

// FuzzAnswer plays a whole inbound connection: a hello, then calls.
func FuzzAnswer(f *testing.F) {
	hello := `{"version":1,"cluster":"c","channel":"call","node":2,"to":1}`
	f.Add(framed(hello, "echo\n\"x\"", "nope\n", "echo"))
	f.Add(framed(`{"version":9,"cluster":"d"}`))
	f.Add([]byte("GET / HTTP/1.1\r\n\r\n"))
	f.Fuzz(func(t *testing.T, input []byte) {
		transport := New(Config{Cluster: "c", Node: 1})
		defer transport.Close()
		serveEcho(transport)
		socket := &script{in: bytes.NewReader(input)}
		transport.answer(t.Context(), socket, func() {})
		if socket.out.Len() > 0 {
			if err := reading(socket.out.Bytes()).receiveHello(); err != nil && !errors.Is(err, ErrFrameTooLarge) {
				t.Fatalf("the answer does not start with a hello: %v", err)
			}
		}
	})
}

package proxy

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"os"
	"syscall"
	"testing"
	"time"
)

// echo starts a proxy for a node 2 that sends back whatever it gets.
func echo(t *testing.T, n *Network) *Proxy {
	t.Helper()
	node, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { node.Close() })
	go func() {
		for conn, err := node.Accept(); err == nil; conn, err = node.Accept() {
			go func() {
				defer conn.Close()
				_, _ = io.Copy(conn, conn)
			}()
		}
	}()
	p, err := n.Listen(2, "127.0.0.1:0", node.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(p.Close)
	return p
}

// dial connects as node 1, and returns a function that reads the hello back.
func dial(t *testing.T, p *Proxy, channel Channel) (conn net.Conn, size int64, read func() error) {
	t.Helper()
	conn, err := net.Dial("tcp", p.listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	hello := `{"node":1,"channel":"` + string(channel) + `"}`
	frame := append(binary.BigEndian.AppendUint32(nil, uint32(len(hello))), hello...)
	if _, err := conn.Write(frame); err != nil {
		t.Fatal(err)
	}
	return conn, int64(len(frame)), func() error {
		_, err := io.ReadFull(conn, frame)
		return err
	}
}

func TestACutTakesOneChannelUntilHealed(t *testing.T) {
	var n Network
	p := echo(t, &n)
	_, size, copying := dial(t, p, Copy)
	if err := copying(); err != nil {
		t.Fatal(err)
	}
	heal := n.Cut(Link{Any, 2, Copy})
	_, _, again := dial(t, p, Copy)
	_, _, raft := dial(t, p, Raft)
	if copying() == nil || again() == nil || raft() != nil {
		t.Error("the cut should take the old and the new copy connection, and spare raft's")
	}
	if got := n.Bytes(Link{2, 1, Copy}); got != size {
		t.Errorf("counted %d bytes, want %d", got, size)
	}
	heal()
	if _, _, healed := dial(t, p, Copy); healed() != nil {
		t.Error("the link stays cut")
	}
}

func TestAOneWayStallLosesNothing(t *testing.T) {
	var n Network
	heal := n.StallOneWay(Link{From: 2, To: 1})
	conn, _, read := dial(t, echo(t, &n), Raft)
	_ = conn.SetReadDeadline(time.Now().Add(50 * time.Millisecond))
	if err := read(); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("a stalled read ends with %v", err)
	}
	_ = conn.SetReadDeadline(time.Time{})
	heal()
	if err := read(); err != nil {
		t.Fatal(err)
	}
}

func TestASlowLinkDelays(t *testing.T) {
	var n Network
	n.Slow(Link{From: 1, To: 2}, 30*time.Millisecond)
	began := time.Now()
	if _, _, read := dial(t, echo(t, &n), Raft); read() != nil || time.Since(began) < 30*time.Millisecond {
		t.Errorf("the echo failed or took only %v", time.Since(began))
	}
}

func TestADelayedLinkLosesNothingAndKeepsTheSequence(t *testing.T) {
	var n Network
	n.Delay(Link{From: Any, To: Any}, 15*time.Millisecond)
	began := time.Now()
	conn, _, read := dial(t, echo(t, &n), Copy)
	if read() != nil || time.Since(began) < 30*time.Millisecond {
		t.Errorf("the echo failed or took only %v", time.Since(began))
	}
	sent := make([]byte, 3*maxDelayed)
	rand.Read(sent)
	go func() { _, _ = conn.Write(sent) }() // A failure shows in what comes back.
	got := make([]byte, len(sent))
	if _, err := io.ReadFull(conn, got); err != nil || !bytes.Equal(got, sent) {
		t.Errorf("other bytes came back: %v", err)
	}
}

func TestAClosedProxyRefuses(t *testing.T) {
	p := echo(t, new(Network))
	p.Close()
	if _, err := net.Dial("tcp", p.listener.Addr().String()); !errors.Is(err, syscall.ECONNREFUSED) {
		t.Errorf("dialling gives %v", err)
	}
}

func TestAThrottledLinkKeepsItsPace(t *testing.T) {
	var n Network
	n.Throttle(Link{From: 1, To: 2}, 1<<20)
	conn, _, read := dial(t, echo(t, &n), Copy)
	if err := read(); err != nil {
		t.Fatal(err)
	}
	began, data := time.Now(), make([]byte, 64<<10)
	if _, err := conn.Write(data); err != nil {
		t.Fatal(err)
	}
	if _, err := io.ReadFull(conn, data); err != nil || time.Since(began) < 50*time.Millisecond {
		t.Errorf("64 KiB at 1 MiB/s took %v, with the error %v", time.Since(began), err)
	}
}

func TestANodeThatCannotBeDialledStillDialsOut(t *testing.T) {
	for name, block := range map[string]func(*Network, int32) func(){"reject": (*Network).RejectDials, "swallow": (*Network).SwallowDials} {
		var n Network
		p := echo(t, &n)
		block(&n, 1)
		if _, _, read := dial(t, p, Raft); read() != nil {
			t.Errorf("%s: node 1 cannot dial node 2", name)
		}
		heal := block(&n, 2)
		conn, _, read := dial(t, p, Raft)
		_ = conn.SetReadDeadline(time.Now().Add(50 * time.Millisecond))
		if read() == nil {
			t.Errorf("%s: node 2 can be dialled", name)
		}
		heal()
		if _, _, read := dial(t, p, Raft); read() != nil {
			t.Errorf("%s: node 2 stays out of reach", name)
		}
	}
}

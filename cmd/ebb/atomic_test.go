package main

import (
	"encoding/binary"
	"io"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker"
)

// relay passes a connection on to a node until it has an EndTxn. It then calls ending, and hangs up.
func relay(conn net.Conn, address string, ending func()) {
	defer conn.Close()
	node, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	defer node.Close()
	go io.Copy(conn, node) //nolint:errcheck // It ends with either connection.
	for request := make([]byte, 64<<10); err == nil; {
		var n int
		n, err = conn.Read(request)
		if n >= 6 && kmsg.Key(binary.BigEndian.Uint16(request[4:])) == kmsg.EndTxn {
			ending()
			return
		}
		_, _ = node.Write(request[:n]) // The command notices a node that has gone.
	}
}

func listen(t *testing.T) net.Listener {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	return listener
}

func TestAnInterruptedCommitExits4(t *testing.T) {
	t.Parallel()
	front := listen(t)
	defer front.Close()
	// A node that advertises another address does not tell its own, so that is chosen for it.
	back := listen(t)
	address := back.Addr().String()
	back.Close()
	node, err := broker.Start(t.Context(), broker.Config{
		DataDir: t.TempDir(), Listen: address, Advertise: front.Addr().String(), PeerListen: "127.0.0.1:0",
		MaxDisk: 1 << 30, Logger: slog.New(slog.DiscardHandler),
	})
	if err != nil {
		t.Fatal(err)
	}
	defer node.Close()
	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), "ebb", "produce", "t", "--atomic", "--transactional-id", "import", "-b", front.Addr().String())
	cmd.Stdin = strings.NewReader("one\n")
	cmd.Stderr = &stderr
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	interrupt := sync.OnceFunc(func() { _ = cmd.Process.Signal(os.Interrupt) }) // The exit code shows whether it came.
	go func() {
		for conn, err := front.Accept(); err == nil; conn, err = front.Accept() {
			go relay(conn, address, interrupt)
		}
	}()
	err = cmd.Wait()
	if cmd.ProcessState.ExitCode() != 4 || !strings.Contains(stderr.String(), "`ebb txn describe import`") {
		t.Errorf("%v: %s", err, &stderr)
	}
}

package client_test

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/client"
)

// deafConn asks lose, once the answer to an EndTxn has come, whether to hang up instead of passing it on.
type deafConn struct {
	net.Conn
	lose   func() bool
	ending atomic.Bool
}

func (c *deafConn) Write(request []byte) (int, error) {
	c.ending.Store(kmsg.Key(binary.BigEndian.Uint16(request[4:])) == kmsg.EndTxn)
	return c.Conn.Write(request)
}

func (c *deafConn) Read(answer []byte) (int, error) {
	n, err := c.Conn.Read(answer)
	ending := c.ending.Swap(false)
	if ending && c.lose() {
		return 0, io.EOF
	}
	return n, err
}

func startDeaf(t *testing.T, lose func() bool) *client.Client {
	address, stop := startNode()
	t.Cleanup(stop)
	c := must(client.New(client.Config{Brokers: []string{address}}))(t)
	t.Cleanup(c.Close)
	c.WrapConnections(func(conn net.Conn) net.Conn { return &deafConn{Conn: conn, lose: lose} })
	return c
}

func TestACommitWhoseAnswerIsLostIsRepeated(t *testing.T) {
	t.Parallel()
	var tries atomic.Int32
	c := startDeaf(t, func() bool { return tries.Add(1) == 1 })
	must(c.ProduceAtomically(t.Context(), "t", client.AtomicOptions{}, sendAll(client.Record{})))(t)
	if got := read(t, c, client.ConsumeOptions{Topics: []string{"t"}, Until: new(client.End())}); got != "[0/0]" || tries.Load() != 2 {
		t.Errorf("%s is read after %d tries", got, tries.Load())
	}
}

func TestACommitThatIsNeverConfirmedIsUnknown(t *testing.T) {
	t.Parallel()
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	c := startDeaf(t, func() bool {
		interrupt()
		return true
	})
	_, err := c.ProduceAtomically(ctx, "t", client.AtomicOptions{}, sendAll(client.Record{}))
	if !errors.Is(err, client.ErrOutcomeUnknown) || errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestACommitThatIsFencedAfterALostAnswerIsUnknown(t *testing.T) {
	t.Parallel()
	opts := client.AtomicOptions{TransactionalID: "shared"}
	var tries atomic.Int32
	var successor atomic.Pointer[client.Client]
	c := startDeaf(t, func() bool {
		if tries.Add(1) > 1 {
			return false
		}
		if _, err := successor.Load().ProduceAtomically(t.Context(), "t", opts, sendAll()); err != nil {
			t.Error(err)
		}
		return true
	})
	successor.Store(c)
	if _, err := c.ProduceAtomically(t.Context(), "t", opts, sendAll(client.Record{})); !errors.Is(err, client.ErrOutcomeUnknown) {
		t.Errorf("got %v, though the transaction is committed", err)
	}
}

package client_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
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

// forgingConn passes on, in place of the node's answer to a request, what forge returns for it. That is nil or of a flexible version.
type forgingConn struct {
	net.Conn
	forge func(kmsg.Key) kmsg.Response
	// forged has the answers by their correlation ids.
	forged sync.Map
	unread bytes.Buffer
}

func (c *forgingConn) Write(request []byte) (int, error) {
	if resp := c.forge(kmsg.Key(binary.BigEndian.Uint16(request[4:]))); resp != nil {
		resp.SetVersion(int16(binary.BigEndian.Uint16(request[6:])))
		correlation := string(request[8:12])
		c.forged.Store(correlation, resp.AppendTo([]byte(correlation+"\x00")))
	}
	return c.Conn.Write(request)
}

func (c *forgingConn) Read(p []byte) (int, error) {
	if c.unread.Len() > 0 {
		return c.unread.Read(p)
	}
	var size uint32
	if err := binary.Read(c.Conn, binary.BigEndian, &size); err != nil {
		return 0, err
	}
	answer := make([]byte, size)
	if _, err := io.ReadFull(c.Conn, answer); err != nil {
		return 0, err
	}
	if forged, ok := c.forged.Load(string(answer[:4])); ok {
		answer = forged.([]byte)
	}
	c.unread.Write(binary.BigEndian.AppendUint32(nil, uint32(len(answer))))
	c.unread.Write(answer)
	return c.unread.Read(p)
}

func startForging(t *testing.T, forge func(kmsg.Key) kmsg.Response) *client.Client {
	return startWrapped(t, func(conn net.Conn) net.Conn { return &forgingConn{Conn: conn, forge: forge} })
}

func startDeaf(t *testing.T, lose func() bool) *client.Client {
	return startWrapped(t, func(conn net.Conn) net.Conn { return &deafConn{Conn: conn, lose: lose} })
}

func startWrapped(t *testing.T, wrap func(net.Conn) net.Conn) *client.Client {
	address, stop := startNode()
	t.Cleanup(stop)
	c := must(client.New(client.Config{Brokers: []string{address}}))(t)
	t.Cleanup(c.Close)
	c.WrapConnections(wrap)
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

func TestAnAtomicWriteWaitsForItsCoordinator(t *testing.T) {
	t.Parallel()
	var asked atomic.Int32
	c := startForging(t, func(key kmsg.Key) kmsg.Response {
		if key != kmsg.FindCoordinator || asked.Add(1) > 5 {
			return nil
		}
		offline := kmsg.FindCoordinatorResponseCoordinator{Key: "id", NodeID: -1, ErrorCode: kerr.CoordinatorNotAvailable.Code}
		return &kmsg.FindCoordinatorResponse{Coordinators: []kmsg.FindCoordinatorResponseCoordinator{offline}}
	})
	must(c.ProduceAtomically(t.Context(), "t", client.AtomicOptions{TransactionalID: "id"}, sendAll(client.Record{})))(t)
}

func TestATransactionThatItsCoordinatorHasLostIsExplained(t *testing.T) {
	t.Parallel()
	c := startForging(t, func(key kmsg.Key) kmsg.Response {
		if key != kmsg.EndTxn {
			return nil
		}
		return &kmsg.EndTxnResponse{ErrorCode: kerr.InvalidProducerIDMapping.Code}
	})
	_, err := c.ProduceAtomically(t.Context(), "t", client.AtomicOptions{}, sendAll(client.Record{}))
	if !errors.Is(err, client.ErrCancelled) || !strings.Contains(err.Error(), "has lost the transaction") {
		t.Errorf("got %v", err)
	}
}

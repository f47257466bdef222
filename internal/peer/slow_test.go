package peer

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ebb/ebb/internal/release"
)

// These tests run on a made-up clock, so their minutes cost nothing.
const (
	patience = time.Second
	drop     = 1 << 10
)

// drip writes a drop every half patience.
func drip(to io.Writer, data []byte) {
	for piece := range slices.Chunk(data, drop) {
		time.Sleep(patience / 2)
		if _, err := to.Write(piece); err != nil {
			return
		}
	}
}

func TestAMessageMayTakeAnyTimeWhileItsBytesArrive(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		defer near.Close()
		text := strings.Repeat("x", 200*drop)
		go drip(far, framed(text, text)[:300*drop])
		c := over(near)
		c.SetReadPatience(patience)
		if got, err := c.Receive(); err != nil || string(got) != text {
			t.Errorf("the whole message: %d bytes, %v", len(got), err)
		}
		if _, err := c.Receive(); !errors.Is(err, ErrStalled) {
			t.Errorf("the message that stops halfway: %v", err)
		}
	})
}

func TestAMessageMayTakeAnyTimeWhileItsBytesAreTaken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		defer near.Close()
		go func() {
			for range 300 {
				time.Sleep(patience / 2)
				_, _ = io.ReadFull(far, make([]byte, drop)) // the sender's errors tell
			}
		}()
		c := over(near)
		c.SetWritePatience(patience)
		if err := c.Send(make([]byte, 200*drop)); err != nil {
			t.Errorf("the message that is taken: %v", err)
		}
		if err := c.Send(make([]byte, 200*drop)); !errors.Is(err, ErrStalled) {
			t.Errorf("the message that is taken halfway: %v", err)
		}
	})
}

func TestAPatientContextLastsWhileAReplyArrives(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		defer near.Close()
		go drip(far, framed(strings.Repeat("x", 200*drop))[:100*drop])
		c := over(near)
		go func() { _, _ = c.Receive() }() // it ends with the pipe
		began := time.Now()
		ctx, cancel := WithPatience(t.Context(), patience)
		defer cancel()
		defer watchReply(ctx, c)()
		<-ctx.Done()
		if lasted := time.Since(began); lasted != 51*patience || !errors.Is(context.Cause(ctx), context.DeadlineExceeded) {
			t.Errorf("it lasted %s, and ended with %v", lasted, context.Cause(ctx))
		}
	})
}

func TestAMessageOverAFrameTravelsInPiecesToANodeThatTakesThem(t *testing.T) {
	a, b := pair(t)
	long := bytes.Repeat([]byte("1234567"), MaxFrame/7+1)
	arrived := make(chan bool)
	b.Handle(Raft, func(_ context.Context, c *Conn) {
		first, err := c.Receive()
		intact := err == nil && string(first) == "short"
		second, err := c.Receive()
		arrived <- intact && err == nil && bytes.Equal(second, long)
	})
	c, err := a.Dial(t.Context(), 2, Raft)
	if err != nil {
		t.Fatal(err)
	}
	c.remote.Release = release.Release{}
	if err := c.Send(long); !errors.Is(err, ErrFrameTooLarge) || !strings.Contains(err.Error(), "upgraded") {
		t.Errorf("to an older node: %v", err)
	}
	c.remote.Release = release.This()
	if err := errors.Join(c.Send([]byte("short")), c.Send(long), c.Flush()); err != nil {
		t.Fatal(err)
	}
	if !<-arrived {
		t.Error("the messages did not arrive as they were sent")
	}
}

package workload

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// rawTimeout outlasts the time that a request names, so that a node's own answer to a timeout is seen.
	rawTimeout   = staleRequestTimeout + 2*time.Second
	maxRawAnswer = 1 << 20
)

// rawConn pipelines requests of versions that are not flexible, and sends nothing of its own accord.
// One goroutine may send while another receives.
type rawConn struct {
	net.Conn
	in             *bufio.Reader
	sent, received int32
}

var errBadAnswer = errors.New("the answer does not fit its request")

func (c *rawConn) send(request kmsg.Request) error {
	c.sent++
	frame := kmsg.NewRequestFormatter(kmsg.FormatterClientID("ebb-stale")).AppendRequest(nil, request, c.sent)
	if err := c.SetWriteDeadline(time.Now().Add(rawTimeout)); err != nil {
		return err
	}
	_, err := c.Write(frame)
	return err
}

// receive reads the answer to the oldest request that has none.
func (c *rawConn) receive(response kmsg.Response) error {
	if err := c.SetReadDeadline(time.Now().Add(rawTimeout)); err != nil {
		return err
	}
	var head struct{ Size, Correlation int32 }
	if err := binary.Read(c.in, binary.BigEndian, &head); err != nil {
		return err
	}
	c.received++
	size := int(head.Size) - binary.Size(head.Correlation)
	if head.Correlation != c.received || size < 0 || size > maxRawAnswer {
		return fmt.Errorf("%w: %+v for request %d", errBadAnswer, head, c.received)
	}
	body := make([]byte, size)
	if _, err := io.ReadFull(c.in, body); err != nil {
		return err
	}
	if err := response.ReadFrom(body); err != nil {
		return fmt.Errorf("%w: %w", errBadAnswer, err)
	}
	return nil
}

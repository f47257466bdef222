//go:build differential

package differential

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/internal/await"
)

// client plays one scenario against one broker, and notes the answers.
type client struct {
	t       *testing.T
	address string
	isKafka bool
	conn    net.Conn
	ranges  map[int16]kmsg.ApiVersionsResponseApiKey // what this broker advertises
	common  map[int16]kmsg.ApiVersionsResponseApiKey // what ebb advertises

	// The API and version under test. Other APIs are sent at ebb's newest version.
	key     kmsg.Key
	version int16
	// prefix keeps the names of this scenario's topics and groups apart from all others.
	prefix string
	// aliases stand in the transcript for what each broker makes up by itself.
	aliases    map[string]string
	transcript transcript
	barriers   int
}

func (c *client) name(s string) string { return c.prefix + s }

func (c *client) close() {
	if c.conn != nil {
		c.conn.Close()
		c.conn = nil
	}
}

// other returns a second connection, for a request that blocks.
func (c *client) other() *client {
	o := *c
	o.conn = nil
	c.t.Cleanup(o.close)
	return &o
}

func (c *client) write(frame []byte) {
	c.t.Helper()
	if c.conn == nil {
		var err error
		if c.conn, err = net.Dial("tcp", c.address); err != nil {
			c.t.Fatal(err)
		}
	}
	_ = c.conn.SetDeadline(time.Now().Add(patience)) // the write reports a closed connection
	if _, err := c.conn.Write(frame); err != nil {
		c.t.Fatal(err)
	}
}

// read returns a frame after its correlation id, or nil if the broker hung up.
func (c *client) read() []byte {
	c.t.Helper()
	var size int32
	err := binary.Read(c.conn, binary.BigEndian, &size)
	if errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) {
		c.close()
		return nil
	}
	frame := make([]byte, size)
	if err == nil {
		_, err = io.ReadFull(c.conn, frame)
	}
	if err != nil {
		c.t.Fatal(err)
	}
	return frame[4:]
}

func (c *client) versionOf(req kmsg.Request) int16 {
	if req.Key() == c.key.Int16() {
		return c.version
	}
	return c.common[req.Key()].MaxVersion
}

// send writes a request. Kafka gets its oldest version in place of one that it has dropped.
func (c *client) send(req kmsg.Request) {
	c.t.Helper()
	req.SetVersion(max(c.versionOf(req), c.ranges[req.Key()].MinVersion))
	c.write(encode(req))
}

func encode(req kmsg.Request) []byte {
	return kmsg.NewRequestFormatter(kmsg.FormatterClientID("differential")).AppendRequest(nil, req, 1)
}

// receive returns the answer to req, or nil if the broker hung up.
func (c *client) receive(req kmsg.Request) kmsg.Response {
	c.t.Helper()
	body := c.read()
	if body == nil {
		return nil
	}
	if req.IsFlexible() && req.Key() != kmsg.ApiVersions.Int16() {
		body = body[1:]
	}
	resp := req.ResponseKind()
	if err := resp.ReadFrom(body); err != nil {
		c.t.Fatalf("%T from %s: %v", resp, c.address, err)
	}
	if wanted := c.versionOf(req); wanted != req.GetVersion() {
		if configs, ok := resp.(*kmsg.DescribeConfigsResponse); ok {
			markDefaults(configs)
		}
		resp.SetVersion(wanted)
		req.SetVersion(wanted)
		older := req.ResponseKind()
		if err := older.ReadFrom(resp.AppendTo(nil)); err != nil {
			c.t.Fatal(err)
		}
		return older
	}
	return resp
}

// markDefaults fills in the field that version 0 has in place of the source.
func markDefaults(resp *kmsg.DescribeConfigsResponse) {
	for _, r := range resp.Resources {
		for i, c := range r.Configs {
			inherited := r.ResourceType == ofTopic && c.Source != kmsg.ConfigSourceDynamicTopicConfig
			r.Configs[i].IsDefault = inherited || c.Source == kmsg.ConfigSourceDefaultConfig
		}
	}
}

// ask sends a request whose answer is not compared.
func ask[R kmsg.Response](c *client, req kmsg.Request) R {
	c.t.Helper()
	c.send(req)
	resp, ok := c.receive(req).(R)
	if !ok {
		c.t.Fatalf("%s hung up on %T", c.address, req)
	}
	return resp
}

// step sends a request and notes the answer for comparison.
func (c *client) step(name string, req kmsg.Request) kmsg.Response {
	c.t.Helper()
	c.send(req)
	resp := c.receive(req)
	c.note(name, resp)
	return resp
}

// note adds a value to the transcript.
func (c *client) note(step string, value any) {
	c.transcript.add(step, value, func(s string) string {
		if alias, ok := c.aliases[s]; ok {
			return alias
		}
		return strings.TrimPrefix(s, c.prefix)
	})
}

func (c *client) until(what string, holds func() bool) {
	c.t.Helper()
	await.Eventually(c.t, c.address+": "+what, holds)
}

// plain is c with no API under test, for setting the scene.
func (c *client) plain() *client {
	o := c.other()
	o.key = -1
	return o
}

type topic struct {
	name string
	id   [16]byte
}

// missing names a topic that does not exist.
func (c *client) missing() topic { return topic{c.name("missing"), [16]byte{9, 9, 9}} }

// topic creates a topic and waits until all its partitions serve.
func (c *client) topic(name string, partitions int32, configs ...string) topic {
	c.t.Helper()
	p := c.plain()
	defer p.close()
	created := ask[*kmsg.CreateTopicsResponse](p, createTopics(newTopic(c.name(name), partitions, 1, configs...))).Topics[0]
	if created.ErrorCode != 0 {
		c.t.Fatalf("%s: creating %s: error %d", c.address, name, created.ErrorCode)
	}
	t := topic{created.Topic, created.TopicID}
	c.aliases[fmt.Sprintf("%x", t.id)] = "id of " + name
	for i := range partitions {
		c.until(name+" serves", func() bool {
			return ask[*kmsg.ListOffsetsResponse](p, listOffsets(t, i, -1, -1)).Topics[0].Partitions[0].ErrorCode == 0
		})
	}
	return t
}

// settle waits until the broker has applied every change that its controller has accepted.
func (c *client) settle() {
	c.barriers++
	c.topic(fmt.Sprint("barrier", c.barriers), 1)
}

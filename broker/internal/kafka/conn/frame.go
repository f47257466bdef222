package kafka

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// errProtocol marks what a client sent that the protocol has no answer for.
// As in Kafka, the connection is closed.
var errProtocol = errors.New("protocol violation")

// prefixSize covers a frame's size and the fixed part of its header.
const prefixSize = 12

// header is a request's header.
type header struct {
	size          int // of the whole frame, with the size field
	key           kmsg.Key
	version       int16
	correlationID int32
	flexible      bool
}

// request is a header and the bytes after it, which are valid only until the
// handler returns.
type request struct {
	header
	body []byte
}

// parsePrefix decides from a frame's first bytes whether the rest is worth reading.
func (t table) parsePrefix(prefix []byte) (header, *endpoint, error) {
	r := kbin.Reader{Src: prefix}
	h := header{size: 4 + int(r.Int32()), key: kmsg.Key(r.Int16()), version: r.Int16(), correlationID: r.Int32()}
	e := t.find(h.key)
	switch {
	case e == nil:
		return h, nil, fmt.Errorf("%w: API %d (%s) is not served", errProtocol, h.key, h.key.Name())
	case !e.serves(h.version) && h.key != kmsg.ApiVersions:
		return h, nil, fmt.Errorf("%w: %s is served at versions %d to %d, not %d", errProtocol, h.key.Name(), e.min, e.max, h.version)
	case h.size < prefixSize || h.size > e.maxFrame:
		return h, nil, fmt.Errorf("%w: a %s request of %d bytes, and the limit is %d", errProtocol, h.key.Name(), h.size, e.maxFrame)
	}
	h.flexible = e.serves(h.version) && h.version >= e.flexibleFrom
	return h, e, nil
}

// splitFrame returns the client id and the body of a whole frame.
func splitFrame(h header, frame []byte) (clientID, body []byte, err error) {
	r := kbin.Reader{Src: frame[prefixSize:]}
	if n := r.Int16(); n > 0 {
		clientID = r.Span(int(n))
	}
	if h.flexible {
		skipTags(&r)
	}
	if !r.Ok() {
		return nil, nil, fmt.Errorf("%w: the header of a %s request is cut short", errProtocol, h.key.Name())
	}
	return clientID, r.Src, nil
}

func skipTags(r *kbin.Reader) {
	for n := r.Uvarint(); n > 0 && r.Ok(); n-- {
		r.Uvarint()
		r.Span(int(r.Uvarint()))
	}
}

// decode parses the body. Byte fields of the result alias it; strings do not.
func (r request) decode() (req kmsg.Request, err error) {
	defer contain(&err)
	req = r.key.Request()
	req.SetVersion(r.version)
	if err := req.ReadFrom(r.body); err != nil {
		return nil, r.malformed(err)
	}
	return req, nil
}

func (h header) malformed(err error) error {
	return fmt.Errorf("%w: malformed %s v%d: %w", errProtocol, h.key.Name(), h.version, err)
}

func (h header) tooManyPartitions() error {
	return fmt.Errorf("%w: a %s request may name %d partitions at most", errProtocol, h.key.Name(), maxPartitionsPerRequest)
}

// appendResponseHeader starts a frame whose size setFrameSize fills in.
func appendResponseHeader(dst []byte, h header) []byte {
	dst = kbin.AppendInt32(append(dst, 0, 0, 0, 0), h.correlationID)
	// A client must be able to read ApiVersions before it knows the version.
	if h.flexible && h.key != kmsg.ApiVersions {
		dst = append(dst, 0)
	}
	return dst
}

func setFrameSize(frame []byte, size int) { binary.BigEndian.PutUint32(frame, uint32(size-4)) }

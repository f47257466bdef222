package conn

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/internal/buffer"
)

// ErrProtocol marks what a client sent that the protocol has no answer for.
// As in Kafka, the connection is closed.
var ErrProtocol = errors.New("protocol violation")

// PrefixSize covers a frame's size and the fixed part of its header.
const PrefixSize = 12

// Header is a request's header.
type Header struct {
	Size          int // of the whole frame, with the size field
	Key           kmsg.Key
	Version       int16
	CorrelationID int32
	Flexible      bool
}

// Request is a header and the bytes after it, which are valid only until the
// handler returns.
type Request struct {
	Header
	Body []byte
	// Memory is nil for a small request. Otherwise whoever holds it keeps Body valid.
	Memory *buffer.Shared
}

// ParsePrefix decides from a frame's first bytes whether the rest is worth reading.
func (t Table) ParsePrefix(prefix []byte) (Header, *API, error) {
	r := kbin.Reader{Src: prefix}
	var h Header
	h.Size = 4 + int(r.Int32())
	h.Key = kmsg.Key(r.Int16())
	h.Version = r.Int16()
	h.CorrelationID = r.Int32()
	api := t.Find(h.Key)
	switch {
	case api == nil:
		return h, nil, fmt.Errorf("%w: API %d (%s) is not served", ErrProtocol, h.Key, h.Key.Name())
	case !api.Serves(h.Version) && h.Key != kmsg.ApiVersions:
		return h, nil, fmt.Errorf("%w: %s is served at versions %d to %d, not %d", ErrProtocol, h.Key.Name(), api.Min, api.Max, h.Version)
	case h.Size < PrefixSize || h.Size > api.MaxFrame:
		return h, nil, fmt.Errorf("%w: a %s request of %d bytes, and the limit is %d", ErrProtocol, h.Key.Name(), h.Size, api.MaxFrame)
	}
	h.Flexible = api.Flexible(h.Version)
	return h, api, nil
}

// SplitFrame returns the client id and the body of a whole frame.
func SplitFrame(h Header, frame []byte) (clientID, body []byte, err error) {
	r := kbin.Reader{Src: frame[PrefixSize:]}
	length := r.Int16()
	if length > 0 {
		clientID = r.Span(int(length))
	}
	if h.Flexible {
		SkipTags(&r)
	}
	if !r.Ok() {
		return nil, nil, fmt.Errorf("%w: the header of a %s request is cut short", ErrProtocol, h.Key.Name())
	}
	return clientID, r.Src, nil
}

// SkipTags reads past the tags that end a structure in a flexible version.
func SkipTags(r *kbin.Reader) {
	for n := r.Uvarint(); n > 0 && r.Ok(); n-- {
		r.Uvarint() // the tag's number
		r.Span(int(r.Uvarint()))
	}
}

// Decode parses a request's body. Byte fields of the result alias it; strings do not.
func Decode[Req kmsg.Request](r Request) (req Req, err error) {
	req = r.Key.Request().(Req) // a mismatch is a wrong row in the table, and must not be contained
	req.SetVersion(r.Version)
	defer Contain(&err)
	if err := req.ReadFrom(r.Body); err != nil {
		return req, r.Malformed(err)
	}
	return req, nil
}

// Malformed returns the error for a body that cannot be parsed.
func (h Header) Malformed(err error) error {
	return fmt.Errorf("%w: malformed %s v%d: %w", ErrProtocol, h.Key.Name(), h.Version, err)
}

// AppendResponseHeader starts a frame whose size SetFrameSize fills in.
func AppendResponseHeader(dst []byte, h Header) []byte {
	dst = append(dst, 0, 0, 0, 0)
	dst = kbin.AppendInt32(dst, h.CorrelationID)
	// A client must be able to read ApiVersions before it knows the version.
	if h.Flexible && h.Key != kmsg.ApiVersions {
		dst = append(dst, 0)
	}
	return dst
}

// SetFrameSize fills in the size field of a frame that has so many bytes in all.
func SetFrameSize(frame []byte, size int) { binary.BigEndian.PutUint32(frame, uint32(size-4)) }

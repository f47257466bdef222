package record

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
	"github.com/valyala/bytebufferpool"
)

// Codec is a compression codec, by Kafka's number for it.
type Codec int8

// These are Kafka's codecs.
const (
	None Codec = iota
	Gzip
	Snappy
	LZ4
	Zstd
)

func (c Codec) String() string {
	if c < None || c > Zstd {
		return fmt.Sprintf("codec %d", int8(c))
	}
	return [...]string{"none", "gzip", "snappy", "lz4", "zstd"}[c]
}

// MaxDecompressed bounds the records of one batch, so that a small request
// cannot demand much memory. It is 64 times Kafka's default batch limit.
const MaxDecompressed = 64 << 20

// maxPooled keeps the buffer of a rare huge batch from staying in the pool.
const maxPooled = 8 << 20

// xerialMagic starts the snappy framing of the Java client. Two int32 versions follow.
const (
	xerialMagic  = "\x82SNAPPY\x00"
	xerialHeader = xerialMagic + "\x00\x00\x00\x01\x00\x00\x00\x01"
	xerialBlock  = 32 << 10
)

var errInflated = fmt.Errorf("%w: its records decompress to more than %d bytes", ErrTooLarge, MaxDecompressed)

// The pools hold scratch space only, never state.
var (
	inflaters = sync.Pool{New: func() any { return new(inflater) }}
	gzippers  = sync.Pool{New: func() any { return gzip.NewWriter(nil) }}
	zstders   sync.Pool
	buffers   bytebufferpool.Pool
)

// inflater holds a buffer, and each decoder from its first use on.
type inflater struct {
	out  []byte
	src  bytes.Reader
	gzip gzip.Reader
	lz4  *lz4.Reader
	zstd *zstd.Decoder
}

func (in *inflater) release() {
	in.src.Reset(nil)
	if cap(in.out) > maxPooled {
		in.out = nil
	}
	inflaters.Put(in)
}

// inflate returns the decompressed bytes, which are valid until release.
func (in *inflater) inflate(codec Codec, src []byte) ([]byte, error) {
	in.out = in.out[:0]
	in.src.Reset(src)
	var err error
	switch codec {
	case Gzip:
		err = in.gzip.Reset(&in.src)
		if err == nil {
			err = in.drain(&in.gzip)
		}
	case Snappy:
		err = in.unsnappy(src)
	case LZ4:
		if in.lz4 == nil {
			in.lz4 = lz4.NewReader(nil)
		}
		in.lz4.Reset(&in.src)
		err = in.drain(in.lz4)
	case Zstd:
		err = in.unzstd(src)
	default:
		err = errors.New("no such codec")
	}
	if err != nil && !errors.Is(err, ErrTooLarge) {
		err = fmt.Errorf("%w: %v: %w", ErrInvalid, codec, err)
	}
	return in.out, err
}

func (in *inflater) drain(r io.Reader) error {
	for {
		in.out = slices.Grow(in.out, 64<<10)
		n, err := r.Read(in.out[len(in.out):cap(in.out)])
		in.out = in.out[:len(in.out)+n]
		switch {
		case len(in.out) > MaxDecompressed:
			return errInflated
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		}
	}
}

// maxZstdWindow is the most that consumers' libzstd streams through by default.
const maxZstdWindow = 128 << 20

// unzstd bounds memory by the output and not by the window. A streaming encoder declares the window of its
// level, 128 MiB at level 22, however little it writes, and DecodeAll allocates none.
// The library ties its limit on memory to the window, so the bound is the buffer's capacity.
func (in *inflater) unzstd(src []byte) (err error) {
	if in.zstd == nil {
		in.zstd, err = zstd.NewReader(nil,
			zstd.WithDecoderConcurrency(1),
			zstd.WithDecodeAllCapLimit(true),
			zstd.WithDecoderMaxWindow(maxZstdWindow),
		)
		if err != nil {
			return err
		}
	}
	// The buffer is kept for later batches, so a second round is rare.
	room := max(cap(in.out), 8*len(src), 64<<10)
	for {
		room = min(room, MaxDecompressed)
		in.out = slices.Grow(in.out[:0], room)
		out, err := in.zstd.DecodeAll(src, in.out[:0:room])
		switch {
		case !errors.Is(err, zstd.ErrDecoderSizeExceeded):
			in.out = out
			return err
		case room == MaxDecompressed:
			return errInflated
		}
		room *= 4
	}
}

func (in *inflater) unsnappy(src []byte) error {
	framed := len(src) >= len(xerialHeader) && string(src[:len(xerialMagic)]) == xerialMagic
	if !framed {
		return in.snappyBlock(src)
	}
	for src = src[len(xerialHeader):]; len(src) > 0; {
		if len(src) < 4 || int64(binary.BigEndian.Uint32(src)) > int64(len(src)-4) {
			return io.ErrUnexpectedEOF
		}
		end := 4 + int(binary.BigEndian.Uint32(src))
		if err := in.snappyBlock(src[4:end]); err != nil {
			return err
		}
		src = src[end:]
	}
	return nil
}

func (in *inflater) snappyBlock(block []byte) error {
	n, err := snappy.DecodedLen(block)
	if err != nil {
		return err
	}
	at := len(in.out)
	if n > MaxDecompressed-at {
		return errInflated
	}
	in.out = slices.Grow(in.out, n)[:at+n]
	// It is strict because consumers cannot read the S2 extensions that Decode accepts.
	_, err = snappy.DecodeStrict(in.out[at:], block)
	return err
}

// deflate appends src to dst in the form of the codec that every client reads.
func deflate(dst []byte, codec Codec, src []byte) ([]byte, error) {
	switch codec {
	case None:
		return append(dst, src...), nil
	case Gzip:
		w := gzippers.Get().(*gzip.Writer)
		defer gzippers.Put(w)
		out := bytes.NewBuffer(dst)
		w.Reset(out)
		_, err := w.Write(src)
		err = errors.Join(err, w.Close())
		return out.Bytes(), err
	case Snappy:
		dst = append(dst, xerialHeader...)
		var block []byte
		for part := range slices.Chunk(src, xerialBlock) {
			block = snappy.Encode(block[:cap(block)], part)
			dst = binary.BigEndian.AppendUint32(dst, uint32(len(block)))
			dst = append(dst, block...)
		}
		return dst, nil
	case LZ4:
		out := bytes.NewBuffer(dst)
		w := lz4.NewWriter(out)
		err := w.Apply(lz4.BlockSizeOption(lz4.Block64Kb), lz4.ChecksumOption(false))
		if err == nil {
			_, err = w.Write(src)
		}
		err = errors.Join(err, w.Close())
		return out.Bytes(), err
	case Zstd:
		w, ok := zstders.Get().(*zstd.Encoder)
		if !ok {
			var err error
			w, err = zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(1<<20))
			if err != nil {
				return nil, err
			}
		}
		defer zstders.Put(w)
		return w.EncodeAll(src, dst), nil
	}
	return nil, fmt.Errorf("%w: unknown %v", ErrInvalid, codec)
}

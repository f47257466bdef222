// Package lines turns a stream of text into records and records into text: as
// plain lines, after a format, or as JSON that loses nothing.
package lines

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/ebb/ebb/client"
)

// maxLine holds the largest record that a producer sends, as base64, and keeps
// input without a delimiter from filling the memory.
const maxLine = 96 << 20

// ErrInput marks input that cannot be read as records.
var ErrInput = errors.New("invalid input")

// Syntax says how records are written in a stream.
type Syntax struct {
	// Delimiter ends a record. Without one the stream is text: lines end in LF
	// or CRLF, and a byte order mark says how they are encoded.
	Delimiter string
	// KeyDelimiter, if it occurs in a line, ends the key.
	KeyDelimiter string
	// KeepEmpty makes a record of an empty line.
	KeepEmpty bool
	// EmptyAsNull makes an empty key or value null.
	EmptyAsNull bool
	JSON        bool
}

// Read passes each record of in to send, and adds the line number to any error.
// A record that names no partition has -1.
func (s Syntax) Read(in io.Reader, send func(client.Record) error) error {
	source := &source{Reader: in}
	buffered := bufio.NewReader(source)
	in = buffered
	// The decoder holds back a first line of under three bytes until there is
	// a second, so it gets only input that could begin with a mark.
	first, err := buffered.Peek(1)
	if err != nil && source.failed {
		return err
	}
	if s.Delimiter == "" && err == nil && first[0] >= 0xef {
		in = transform.NewReader(in, unicode.BOMOverride(transform.Nop))
	}
	scanner := bufio.NewScanner(in)
	scanner.Buffer(make([]byte, 64<<10), maxLine)
	scanner.Split(s.split(source))
	number := 1
	for ; scanner.Scan(); number++ {
		line := scanner.Bytes()
		unwantedEmpty := len(line) == 0 && !s.KeepEmpty
		blankJSON := s.JSON && len(bytes.TrimSpace(line)) == 0
		if unwantedEmpty || blankJSON {
			continue
		}
		record, err := s.parse(line)
		if err == nil {
			err = send(record)
		}
		if err != nil {
			return fmt.Errorf("line %d: %w", number, err)
		}
	}
	if errors.Is(scanner.Err(), bufio.ErrTooLong) {
		return fmt.Errorf("line %d: %w: it is over %d MiB long; split it, or name the delimiter with -D", number, ErrInput, maxLine>>20)
	}
	return scanner.Err()
}

// source remembers a failed read, which a Scanner would pass off as the end.
type source struct {
	io.Reader
	failed bool
}

func (s *source) Read(p []byte) (int, error) {
	n, err := s.Reader.Read(p)
	s.failed = err != nil && !errors.Is(err, io.EOF)
	return n, err
}

func (s Syntax) split(in *source) bufio.SplitFunc {
	delimiter, text := []byte(s.Delimiter), s.Delimiter == ""
	if text {
		delimiter = []byte("\n")
	}
	searched := 0 // a long line arrives in many reads, and is searched once
	return func(data []byte, atEnd bool) (advance int, line []byte, err error) {
		if i := bytes.Index(data[searched:], delimiter); i >= 0 {
			advance, line = searched+i+len(delimiter), data[:searched+i]
		} else if atEnd && len(data) > 0 && !in.failed { // a line that was cut short is no record
			advance, line = len(data), data
		} else {
			searched = max(len(data)-len(delimiter)+1, 0)
			return 0, nil, nil
		}
		searched = 0
		if text {
			line = bytes.TrimRight(line, "\r")
		}
		if line == nil {
			line = []byte{}
		}
		return advance, line, nil
	}
}

func (s Syntax) parse(line []byte) (client.Record, error) {
	if s.JSON {
		return parseJSON(line)
	}
	r := client.Record{Partition: -1, Value: bytes.Clone(line)}
	if s.KeyDelimiter != "" {
		if key, value, ok := bytes.Cut(r.Value, []byte(s.KeyDelimiter)); ok {
			r.Key, r.Value = key, value
		}
	}
	if s.EmptyAsNull && len(r.Key) == 0 {
		r.Key = nil
	}
	if s.EmptyAsNull && len(r.Value) == 0 {
		r.Value = nil
	}
	return r, nil
}

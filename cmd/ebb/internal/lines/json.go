package lines

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/ebb/ebb/client"
	"github.com/ebb/ebb/cmd/ebb/internal/view"
)

// document is a record as JSON. Text is *string on the way out, and field on
// the way in.
type document[Text interface{ *string | field }] struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Offset    int64  `json:"offset"`
	// Timestamp counts milliseconds since 1970, as Kafka does.
	Timestamp *int64 `json:"timestamp"`
	pair[Text]
	Headers []pair[Text] `json:"headers"`
}

// pair is a key and a value. Each is null, text, or base64 if it is not UTF-8.
type pair[Text interface{ *string | field }] struct {
	Key           Text   `json:"key"`
	KeyEncoding   string `json:"key_encoding,omitempty"`
	Value         Text   `json:"value"`
	ValueEncoding string `json:"value_encoding,omitempty"`
}

// field tells null from absent, so that a forgotten value deletes no key.
type field struct {
	text    *string
	present bool
}

func (f *field) UnmarshalJSON(data []byte) error {
	f.present = true
	if err := json.Unmarshal(data, &f.text); err != nil {
		return errors.New("a key or value must be a string or null")
	}
	return nil
}

func encode(data []byte) (text *string, encoding string) {
	switch {
	case data == nil:
		return nil, ""
	case utf8.Valid(data):
		return new(string(data)), ""
	}
	return new(base64.StdEncoding.EncodeToString(data)), "base64"
}

func (f field) decode(encoding string) ([]byte, error) {
	switch {
	case encoding != "" && encoding != "base64":
		return nil, fmt.Errorf("the encoding %q is unknown, and only base64 is", encoding)
	case f.text == nil:
		return nil, nil
	case encoding == "":
		return []byte(*f.text), nil
	}
	return base64.StdEncoding.DecodeString(*f.text)
}

func newPair(key, value []byte) (p pair[*string]) {
	p.Key, p.KeyEncoding = encode(key)
	p.Value, p.ValueEncoding = encode(value)
	return p
}

func decodePair(p pair[field]) (key, value []byte, err error) {
	if !p.Value.present {
		return nil, nil, errors.New(`"value" is missing`)
	}
	key, keyErr := p.Key.decode(p.KeyEncoding)
	value, valueErr := p.Value.decode(p.ValueEncoding)
	return key, value, cmp.Or(keyErr, valueErr)
}

// WriteJSON writes a record as one line, which Read turns into the same record.
func WriteJSON(w io.Writer, r client.Record) error {
	doc := document[*string]{r.Topic, r.Partition, r.Offset, new(r.Time.UnixMilli()), newPair(r.Key, r.Value), []pair[*string]{}}
	for _, h := range r.Headers {
		doc.Headers = append(doc.Headers, newPair([]byte(h.Key), h.Value))
	}
	return view.JSON(w, doc)
}

func parseJSON(line []byte) (client.Record, error) {
	r, err := decodeDocument(line)
	if err != nil {
		return r, fmt.Errorf(`%w: %s; with --json each line is like {"key":"k","value":"v"}, and without it lines are sent as they are`,
			ErrInput, strings.TrimPrefix(err.Error(), "json: "))
	}
	return r, nil
}

func decodeDocument(line []byte) (r client.Record, err error) {
	if !utf8.Valid(line) { // the decoder would replace such bytes without a word
		return r, errors.New("the line is not UTF-8")
	}
	doc := document[field]{Partition: -1}
	decoder := json.NewDecoder(bytes.NewReader(line))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&doc); err != nil {
		if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
			return r, fmt.Errorf("%s cannot be a JSON %s", cmp.Or(wrong.Field, "a record"), wrong.Value)
		}
		return r, err
	}
	if len(bytes.TrimSpace(line[decoder.InputOffset():])) > 0 {
		return r, errors.New("there is more after the first object")
	}
	r.Partition = doc.Partition
	if doc.Timestamp != nil {
		r.Time = time.UnixMilli(*doc.Timestamp)
	}
	r.Key, r.Value, err = decodePair(doc.pair)
	if err != nil {
		return r, err
	}
	for i, h := range doc.Headers {
		key, value, err := decodePair(h)
		if err != nil {
			return r, fmt.Errorf("header %d: %w", i+1, err)
		}
		r.Headers = append(r.Headers, client.Header{Key: string(key), Value: value})
	}
	return r, nil
}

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

// document is a record as JSON.
type document struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Offset    int64  `json:"offset"`
	// Timestamp counts milliseconds since 1970, as Kafka does.
	Timestamp *int64 `json:"timestamp"`
	pair
	Headers []pair `json:"headers"`
}

// pair is a key and a value. Each is null, text, or base64 if it is not UTF-8.
type pair struct {
	Key           field  `json:"key"`
	KeyEncoding   string `json:"key_encoding,omitempty"`
	Value         field  `json:"value"`
	ValueEncoding string `json:"value_encoding,omitempty"`
}

// field tells null from absent, so that a forgotten value deletes no key.
type field struct {
	text    *string
	present bool
}

func (f field) MarshalJSON() ([]byte, error) {
	var b bytes.Buffer
	err := view.JSON(&b, f.text)
	return b.Bytes(), err
}

func (f *field) UnmarshalJSON(data []byte) error {
	f.present = true
	if json.Unmarshal(data, &f.text) != nil {
		return errors.New("a key or value must be a string or null")
	}
	return nil
}

func encode(data []byte) (f field, encoding string) {
	switch {
	case data == nil:
		return field{}, ""
	case utf8.Valid(data):
		return field{text: new(string(data))}, ""
	}
	return field{text: new(base64.StdEncoding.EncodeToString(data))}, "base64"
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

func newPair(key, value []byte) (p pair) {
	p.Key, p.KeyEncoding = encode(key)
	p.Value, p.ValueEncoding = encode(value)
	return p
}

func (p pair) decode() (key, value []byte, err error) {
	if !p.Value.present {
		return nil, nil, errors.New(`"value" is missing`)
	}
	key, keyErr := p.Key.decode(p.KeyEncoding)
	value, valueErr := p.Value.decode(p.ValueEncoding)
	return key, value, cmp.Or(keyErr, valueErr)
}

// WriteJSON writes a record as one line, which Read turns into the same record.
func WriteJSON(w io.Writer, r client.Record) error {
	doc := document{r.Topic, r.Partition, r.Offset, new(r.Time.UnixMilli()), newPair(r.Key, r.Value), []pair{}}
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
	doc := document{Partition: -1}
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
	if r.Key, r.Value, err = doc.decode(); err != nil {
		return r, err
	}
	for i, h := range doc.Headers {
		key, value, err := h.decode()
		if err != nil {
			return r, fmt.Errorf("header %d: %w", i+1, err)
		}
		r.Headers = append(r.Headers, client.Header{Key: string(key), Value: value})
	}
	return r, nil
}

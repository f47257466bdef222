package kafkatest

import (
	"math/rand/v2"
	"reflect"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/kafka"
	"github.com/ebb/ebb/broker/internal/kafka/conn"
	"github.com/ebb/ebb/internal/metadata"
)

// APIs returns the real table. Its handlers have no node behind them.
func APIs() conn.Table { return kafka.New(kafka.Config{}).APIs() }

// FrameOf encodes a request as a client sends it.
func FrameOf(req kmsg.Request, correlationID int32) []byte {
	return kmsg.NewRequestFormatter(kmsg.FormatterClientID("test")).AppendRequest(nil, req, correlationID)
}

// ParseFrame does to a frame all that a connection does before it serves it.
func ParseFrame(t conn.Table, frame []byte) (conn.Request, error) {
	if len(frame) < conn.PrefixSize {
		return conn.Request{}, conn.ErrProtocol
	}
	h, _, err := t.ParsePrefix(frame[:conn.PrefixSize])
	if err != nil {
		return conn.Request{}, err
	}
	if h.Size > len(frame) {
		return conn.Request{}, conn.ErrProtocol
	}
	_, body, err := conn.SplitFrame(h, frame[:h.Size])
	return conn.Request{Header: h, Body: body}, err
}

// FilledRequest has up to three items in every list, and values that are likely to matter or to break something.
func FilledRequest(random *rand.Rand, key kmsg.Key, version int16) kmsg.Request {
	req := key.Request()
	fill(random, reflect.ValueOf(req).Elem())
	req.SetVersion(version)
	return req
}

// FilledResponse is FilledRequest for a response, with the fields of all its versions.
func FilledResponse(random *rand.Rand, key kmsg.Key) kmsg.Response {
	resp := key.Response()
	fill(random, reflect.ValueOf(resp).Elem())
	return resp
}

func fill(random *rand.Rand, v reflect.Value) {
	switch v.Kind() {
	case reflect.Struct:
		if tags, ok := v.Addr().Interface().(*kmsg.Tags); ok {
			if random.IntN(4) == 0 {
				tags.Set(9, []byte("later"))
			}
			return
		}
		for i := range v.NumField() {
			fill(random, v.Field(i))
			if name := v.Type().Field(i).Name; name == "MaxWaitMillis" || name == "RebalanceTimeoutMillis" {
				v.Field(i).SetInt(min(v.Field(i).Int(), 1))
			}
		}
	case reflect.Slice:
		n := random.IntN(5) - 1
		if n >= 0 {
			v.Set(reflect.MakeSlice(v.Type(), n, n))
		}
		for i := range v.Len() {
			fill(random, v.Index(i))
		}
	case reflect.Pointer:
		if random.IntN(3) > 0 {
			v.Set(reflect.New(v.Type().Elem()))
			fill(random, v.Elem())
		}
	case reflect.String:
		texts := []string{"", "t", "t", "t", "1", "g", "\xff", "retention.ms", metadata.OffsetsTopic}
		v.SetString(texts[random.IntN(len(texts))])
	case reflect.Bool:
		v.SetBool(random.IntN(2) == 0)
	case reflect.Int8, reflect.Int16, reflect.Int32, reflect.Int64:
		most := int64(1)<<(v.Type().Bits()-1) - 1
		numbers := []int64{0, 0, 1, 1, 2, 4, -1, -1, -2, -3, most, -most - 1}
		v.SetInt(numbers[random.IntN(len(numbers))])
	}
}

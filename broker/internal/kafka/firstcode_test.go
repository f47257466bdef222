package kafka_test

import (
	"math/rand/v2"
	"reflect"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/kafka/kafkatest"
)

// errorCodes returns every ErrorCode field of a response, in the sequence of its fields.
func errorCodes(v reflect.Value) (fields []reflect.Value) {
	for i := range v.NumField() {
		field := v.Field(i)
		switch {
		case v.Type().Field(i).Name == "ErrorCode":
			fields = append(fields, field)
		case field.Kind() == reflect.Slice && field.Type().Elem().Kind() == reflect.Struct:
			for j := range field.Len() {
				fields = append(fields, errorCodes(field.Index(j))...)
			}
		}
	}
	return fields
}

func TestEveryHandlerFindsTheFirstErrorCode(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for api := range kafkatest.APIs().All() {
		if api.Key == kmsg.Produce || api.Key == kmsg.Fetch {
			continue // their replies look at their errors, and not at a response
		}
		for range 50 {
			resp := kafkatest.FilledResponse(random, api.Key)
			fields := errorCodes(reflect.ValueOf(resp).Elem())
			for i, field := range fields {
				field.SetInt(int64(i + 1))
			}
			for i, field := range fields {
				if got := api.FirstCode(resp); int(got) != i+1 {
					t.Fatalf("%s: got code %d, want %d, in %+v", api.Key.Name(), got, i+1, resp)
				}
				field.SetInt(0)
			}
			if got := api.FirstCode(resp); got != 0 {
				t.Fatalf("%s: got code %d from a response without errors", api.Key.Name(), got)
			}
		}
	}
}

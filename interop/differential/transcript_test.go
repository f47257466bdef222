//go:build differential

package differential

import (
	"crypto/sha256"
	"fmt"
	"reflect"
)

// transcript holds every field of every answer, by a path such as "step: .Topics[0].ErrorCode".
type transcript map[string]string

func (tr transcript) add(step string, value any, alias func(string) string) {
	if _, twice := tr[step+": answered"]; twice {
		panic("two steps are called " + step)
	}
	tr[step+": answered"] = fmt.Sprint(value != nil)
	if value != nil {
		tr.flatten(step+": ", reflect.Indirect(reflect.ValueOf(value)), alias)
	}
}

func (tr transcript) flatten(path string, v reflect.Value, alias func(string) string) {
	switch v.Kind() {
	case reflect.Pointer:
		if v.IsNil() {
			tr[path] = "null"
			return
		}
		tr.flatten(path, v.Elem(), alias)
	case reflect.Struct:
		for field, value := range v.Fields() {
			tr.field(path+"."+field.Name, field.Name, value, alias)
		}
	case reflect.Array:
		tr[path] = alias(fmt.Sprintf("%x", v.Interface()))
	case reflect.Slice:
		if bytes, ok := v.Interface().([]byte); ok {
			tr[path] = describeBytes(bytes)
			return
		}
		tr[path+".len"] = fmt.Sprint(v.Len())
		for i := range v.Len() {
			tr.flatten(fmt.Sprintf("%s[%d]", path, i), v.Index(i), alias)
		}
	case reflect.String:
		tr[path] = alias(v.String())
	default:
		tr[path] = fmt.Sprint(v.Interface())
	}
}

func (tr transcript) field(path, name string, v reflect.Value, alias func(string) string) {
	switch name {
	case "Version", "UnknownTags", "ErrorMessage", "Documentation":
		// The wording is each broker's own.
	case "Port", "ProducerID", "LogAppendTime", "StartTimestamp", "LastTimestamp", "TotalBytes", "UsableBytes":
		if v.Int() < 0 || v.Int() == 0 && name != "ProducerID" {
			tr[path] = fmt.Sprint(v.Int())
		} else {
			tr[path] = "set"
		}
	case "ClusterID", "Dir":
		s := reflect.Indirect(v)
		tr[path] = fmt.Sprint("set: ", s.IsValid() && s.Len() > 0)
	default:
		tr.flatten(path, v, alias)
	}
}

func describeBytes(b []byte) string {
	switch {
	case b == nil:
		return "null"
	case len(b) <= 32:
		return fmt.Sprintf("%q", b)
	}
	sum := sha256.Sum256(b)
	return fmt.Sprintf("%d bytes, %x", len(b), sum[:4])
}

package metadata

import (
	"encoding"
	"encoding/json"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
)

// storedFields lists where the JSON of a type has values, and of which kind.
func storedFields(path string, t reflect.Type) (fields []string) {
	switch own := reflect.PointerTo(t); {
	case own.Implements(reflect.TypeFor[json.Marshaler]()), own.Implements(reflect.TypeFor[encoding.TextMarshaler]()):
		return []string{path + " text"}
	case t.Kind() == reflect.Pointer:
		return storedFields(path, t.Elem())
	case t.Kind() == reflect.Slice, t.Kind() == reflect.Array, t.Kind() == reflect.Map:
		return storedFields(fmt.Sprintf("%s[%v]", path, t.Kind()), t.Elem())
	case t.Kind() != reflect.Struct:
		return []string{fmt.Sprint(path, " ", t.Kind())}
	}
	for f := range t.Fields() {
		switch name, _, _ := strings.Cut(f.Tag.Get("json"), ","); {
		case name == "-":
		case name != "":
			fields = append(fields, storedFields(path+"."+name, f.Type)...)
		case f.Anonymous:
			fields = append(fields, storedFields(path, f.Type)...)
		case f.IsExported():
			fields = append(fields, storedFields(path+"."+f.Name, f.Type)...)
		}
	}
	return fields
}

// JSON skips what it does not know, so a renamed field would be lost without a word.
func TestNoStoredFieldIsRenamedOrRetyped(t *testing.T) {
	const list = "testdata/stored-fields.txt"
	text, err := os.ReadFile(list)
	if err != nil {
		t.Fatal(err)
	}
	listed := strings.Split(strings.TrimSpace(string(text)), "\n")
	fields := append(storedFields("snapshot", reflect.TypeFor[snapshot]()), storedFields("command", reflect.TypeFor[Command]())...)
	for _, field := range listed {
		if !slices.Contains(fields, field) {
			t.Errorf("old data has %q, which would no longer be read", field)
		}
	}
	for _, field := range fields {
		if !slices.Contains(listed, field) {
			t.Errorf("add to %s: %s", list, field)
		}
	}
}

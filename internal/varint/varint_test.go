package varint

import (
	"bytes"
	"reflect"
	"testing"
)

type sample struct {
	number int64
	flag   bool
	list   []int32
}

func (s *sample) fields(r *Row) {
	Number(r, &s.number)
	Flag(r, &s.flag)
	Length(r, &s.list, 1)
	for i := range s.list {
		Number(r, &s.list[i])
	}
}

var encoded = []byte{0xd7, 0x04, 0x02, 0x04, 0x0e, 0x01}

func TestARowIsZigzagVarints(t *testing.T) {
	want := sample{number: -300, flag: true, list: []int32{7, -1}}
	var out Row
	want.fields(&out)
	if !bytes.Equal(out.Bytes, encoded) {
		t.Errorf("wrote %x, want %x", out.Bytes, encoded)
	}
	var got sample
	in := Row{Bytes: encoded, Reading: true}
	got.fields(&in)
	if in.Malformed || len(in.Bytes) > 0 || !reflect.DeepEqual(got, want) {
		t.Errorf("read %+v, and the row is %+v", got, in)
	}
}

func TestARowThatIsCutShortIsMalformed(t *testing.T) {
	for size := range encoded {
		in := Row{Bytes: encoded[:size], Reading: true}
		new(sample).fields(&in)
		if !in.Malformed {
			t.Errorf("%d bytes pass", size)
		}
	}
}

package metadata

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"reflect"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/ebb/ebb/internal/ids"
)

// busy is a state with some of everything.
func busy(t testing.TB) *script {
	s := onNodes(t, 1, 2, 3)
	s.do(Command{CreateTopic: &CreateTopic{Name: "u", ID: ids.Topic{2}, Assignment: []Nodes{{5}}, Settings: map[string]string{"retention.ms": "5"}}})
	s.do(Command{Configure: &Configure{Set: map[string]string{"move-rate": "1MiB/s", "default-segment.ms": "1d"}}})
	s.do(limiting(Subject{User: "ann"}, 5, 0))
	s.drain(1, 4, 2, 3)
	s.restart(3, 3)
	s.fence(5)
	return s
}

func TestASnapshotHoldsTheWholeState(t *testing.T) {
	want := busy(t).State
	got, err := Decode(want.Encode())
	if diff := cmp.Diff(want, got, cmp.AllowUnexported(State{}, topicName{}), cmpopts.EquateEmpty()); err != nil || diff != "" {
		t.Errorf("error %v\n%s", err, diff)
	}
	if _, err := Decode([]byte(`{"version": 999, "state": []}`)); !errors.Is(err, ErrNewerFormat) {
		t.Errorf("a newer format: %v", err)
	}
}

// choices turns bytes into commands whose every field is nearly plausible.
// Mutating their JSON would seldom get past the parser.
type choices []byte

func (c *choices) next(n int) int {
	if len(*c) == 0 {
		return 0
	}
	choice := int((*c)[0]) % n
	*c = (*c)[1:]
	return choice
}

func (c *choices) command() (command Command) {
	fields := reflect.ValueOf(&command).Elem()
	c.fill(fields.Field(c.next(fields.NumField())), true)
	return command
}

func (c *choices) fill(v reflect.Value, needed bool) {
	words := []string{"t", "u", OffsetsTopic, "drain", "repair", "rescue", "reassign", "rebalance", "voter", "learner", "none", minISRSetting, "1"}
	switch kind := v.Kind(); {
	case v.Type() == reflect.TypeFor[time.Time](), !v.CanSet():
	case kind == reflect.Struct:
		for i := range v.NumField() {
			c.fill(v.Field(i), false)
		}
	case kind == reflect.Array:
		v.Index(0).SetUint(uint64(c.next(3)))
	case !needed && c.next(3) == 0:
	case kind == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		c.fill(v.Elem(), true)
	case kind == reflect.Slice:
		for range 1 + c.next(3) {
			v.Set(reflect.Append(v, reflect.Zero(v.Type().Elem())))
			c.fill(v.Index(v.Len()-1), true)
		}
	case kind == reflect.Map:
		key, value := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
		c.fill(key, true)
		c.fill(value, true)
		v.Set(reflect.MakeMap(v.Type()))
		v.SetMapIndex(key, value)
	case kind == reflect.String:
		v.SetString(words[c.next(len(words))])
	case kind == reflect.Bool:
		v.SetBool(true)
	case v.CanInt():
		v.SetInt(int64(c.next(8) - 1))
	case v.CanUint():
		v.SetUint(uint64(c.next(10)))
	}
}

func randomChoices(seed uint64, size int) choices {
	c := make(choices, size)
	_, _ = rand.NewChaCha8([32]byte{byte(seed), byte(seed >> 8)}).Read(c) // never fails
	return c
}

// exercise applies commands, and asks what a controller would.
func exercise(s *State, c choices) *State {
	for len(c) > 0 {
		s, _, _ = s.Apply(s.Index+1, c.command())
		for t, p := range s.Partitions() {
			s.Successor(p)
			s.Releasable(t, p)
			p.Adding()
		}
		for _, j := range s.Jobs {
			s.Finished(j)
		}
	}
	return s
}

// FuzzApply holds that no command panics, and that none leads to a state that cannot be restored.
func FuzzApply(f *testing.F) {
	for seed := range uint64(300) {
		f.Add([]byte(randomChoices(seed, 1000)))
	}
	start := busy(f).State
	before := start.Encode()
	f.Fuzz(func(t *testing.T, c []byte) {
		encoded := exercise(start, c).Encode()
		if restored, err := Decode(encoded); err != nil || !bytes.Equal(restored.Encode(), encoded) {
			t.Errorf("cannot restore %s: %v", encoded, err)
		}
		if !bytes.Equal(start.Encode(), before) {
			t.Fatal("a command wrote to an earlier state")
		}
	})
}

// FuzzDecode holds that whatever is accepted as a snapshot can be worked on.
func FuzzDecode(f *testing.F) {
	good := busy(f).Encode()
	for _, at := range regexp.MustCompile(`\[[\d,]+\]|"id":\d+|"node":\d+`).FindAllIndex(good, -1) {
		for _, other := range []string{`[]`, `[9]`, `[1,2,3,4,5]`, `"id":9`, `"node":9`, `"node":-1`} {
			if other[0] == good[at[0]] {
				f.Add(slices.Concat(good[:at[0]], []byte(other), good[at[1]:]))
			}
		}
	}
	f.Add(bytes.Replace(good, []byte(`"partitions"`), []byte(`"other"`), 1))
	f.Fuzz(func(_ *testing.T, raw []byte) {
		if s, err := Decode(raw); err == nil {
			exercise(s, randomChoices(uint64(len(raw)), 2000))
		}
	})
}

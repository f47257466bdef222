package flags

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"
)

// Value makes a flag that stores what parse returns. kind is its placeholder in
// the help, and initial, unless empty, is parsed as its default.
func Value[T any](target *T, kind, initial string, parse func(string) (T, error)) pflag.Value {
	v := &value{kind: kind, set: func(s string) (err error) {
		*target, err = parse(s)
		return err
	}}
	if initial != "" {
		if err := v.Set(initial); err != nil {
			panic(err)
		}
	}
	return v
}

// Each makes a flag that may be repeated, and calls add with each value.
func Each(kind string, add func(string) error) pflag.Value {
	return repeatable{value: &value{kind: kind, set: add}}
}

// List makes a flag that takes values between commas and may be repeated. An
// empty one leaves the target empty but not nil.
func List[T any](target *[]T, kind string, parse func(string) (T, error)) pflag.Value {
	return Each(kind, func(s string) error {
		items, err := Split(s, parse)
		*target = append(append([]T{}, *target...), items...)
		return err
	})
}

// Pairs makes a flag that takes NAME=VALUE between commas, and may be repeated. In a file it may also be a mapping.
func Pairs(kind string, add func(string) error) pflag.Value {
	set := func(s string) error {
		for item := range strings.SplitSeq(s, ",") {
			if strings.TrimSpace(item) == "" {
				continue
			}
			if err := add(item); err != nil {
				return err
			}
		}
		return nil
	}
	return repeatable{value: &value{kind: kind, set: set}, pairs: true}
}

// Split parses values that commas or spaces set apart.
func Split[T any](s string, parse func(string) (T, error)) ([]T, error) {
	var items []T
	for field := range strings.FieldsSeq(strings.ReplaceAll(s, ",", " ")) {
		item, err := parse(field)
		if err != nil {
			return nil, err
		}
		items = append(items, item)
	}
	return items, nil
}

type value struct {
	kind, text string
	set        func(string) error
}

func (v *value) String() string { return v.text }
func (v *value) Type() string   { return v.kind }

func (v *value) Set(s string) error {
	v.text = s
	return v.set(s)
}

type repeatable struct {
	*value
	pairs bool
}

// Text accepts anything.
func Text(s string) (string, error) { return s, nil }

// Checked accepts what parse does and keeps it as typed, for the cluster to read.
func Checked[T any](parse func(string) (T, error)) func(string) (string, error) {
	return func(s string) (string, error) {
		_, err := parse(s)
		return s, err
	}
}

// OneOf accepts one of the choices, in any letter case.
func OneOf(choices ...string) func(string) (string, error) {
	return func(s string) (string, error) {
		if choice := strings.ToLower(strings.TrimSpace(s)); slices.Contains(choices, choice) {
			return choice, nil
		}
		return "", fmt.Errorf("%q is not one of %s", s, strings.Join(choices, ", "))
	}
}

// Count reads a whole number from 1 up.
func Count(s string) (int, error) {
	n, err := strconv.ParseInt(strings.TrimSpace(s), 10, 32)
	if err != nil || n < 1 {
		return 0, fmt.Errorf("%q is not a whole number from 1 to %d", s, math.MaxInt32)
	}
	return int(n), nil
}

// Node reads a node's id.
func Node(s string) (int32, error) {
	n, err := Count(s)
	if err != nil {
		return 0, fmt.Errorf("%q is not a node id: ids are whole numbers from 1 up, as `ebb node list` shows them", s)
	}
	return int32(n), nil
}

// Partition reads a partition's number.
func Partition(s string) (int32, error) {
	n, err := strconv.ParseInt(strings.TrimSpace(s), 10, 32)
	if err != nil || n < 0 {
		return 0, fmt.Errorf("%q is not a partition: partitions are numbered from 0", s)
	}
	return int32(n), nil
}

// Path expands a leading ~/, which no shell has done for a value from a file.
func Path(s string) (string, error) {
	rest, ok := strings.CutPrefix(s, "~/")
	if !ok {
		return s, nil
	}
	home, err := os.UserHomeDir()
	return filepath.Join(home, rest), err
}

// AddPair reads KEY=VALUE into pairs.
func AddPair(pairs map[string]string, s string) error {
	key, value, ok := strings.Cut(s, "=")
	key, value = strings.TrimSpace(key), strings.TrimSpace(value)
	if !ok || key == "" {
		return fmt.Errorf("%q is not KEY=VALUE; KEY= returns a setting to its default", s)
	}
	if earlier, twice := pairs[key]; twice && earlier != value {
		return fmt.Errorf("%q is set twice: keep one", key)
	}
	pairs[key] = value
	return nil
}

// Unbroken guards list flags of a command whose arguments look like their items. After parsing, the function that it
// returns fails if a space may have cut a list short, and so made an argument of its end.
func Unbroken(set *pflag.FlagSet, names ...string) func() error {
	var lists []*watchedList
	for _, name := range names {
		flag := set.Lookup(name)
		list := &watchedList{Value: flag.Value, set: set, name: name}
		flag.Value = repeatable{value: &value{kind: flag.Value.Type(), set: list.Set}}
		lists = append(lists, list)
	}
	return func() error {
		for _, l := range lists {
			if l.mayGoOn && set.NArg() > l.argsBefore {
				return fmt.Errorf("it is not clear whether %s belongs to --%s: write that list without spaces, and all other nodes before it",
					set.Arg(l.argsBefore), l.name)
			}
		}
		return nil
	}
}

type watchedList struct {
	pflag.Value
	set  *pflag.FlagSet
	name string
	// argsBefore is how many arguments had been parsed when the flag was.
	argsBefore int
	mayGoOn    bool
}

func (l *watchedList) Set(s string) error {
	l.argsBefore = l.set.NArg()
	l.mayGoOn = l.argsBefore > 0 || strings.HasSuffix(s, ",")
	return l.Value.Set(s)
}

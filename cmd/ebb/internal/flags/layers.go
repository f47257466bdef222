// Package flags gives a command's flags their values from the command line, the
// environment and a YAML file, ranked in that sequence, and reads those values as
// people type them.
package flags

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/ebb/ebb/internal/spell"
)

// Config is the flag that names the YAML file.
const Config = "config"

const (
	typedOnlyMark = "ebb-typed-only"
	namesakeMark  = "ebb-namesake"
	rivalMark     = "ebb-rival"
)

// TypedOnly makes flags count on the command line only. It is for those that
// accept a risk or change what exit 0 means, which nobody should inherit.
func TypedOnly(set *pflag.FlagSet, names ...string) {
	for _, name := range names {
		mark(set.Lookup(name), typedOnlyMark, "")
	}
}

// Namesake is TypedOnly for a flag whose name means something else to `ebb serve`.
// The variable is meant for that, so it is passed over without a warning.
func Namesake(set *pflag.FlagSet, name string) {
	TypedOnly(set, name)
	mark(set.Lookup(name), namesakeMark, "")
}

// Rivals makes two flags exclude each other. The one of higher rank wins, and
// both in one place are an error.
func Rivals(set *pflag.FlagSet, a, b string) {
	mark(set.Lookup(a), rivalMark, b)
	mark(set.Lookup(b), rivalMark, a)
}

func mark(f *pflag.Flag, key, value string) {
	if f.Annotations == nil {
		f.Annotations = map[string][]string{}
	}
	f.Annotations[key] = []string{value}
}

func typedOnly(f *pflag.Flag) bool { return f.Name == "help" || f.Annotations[typedOnlyMark] != nil }

// setting is a flag's value from somewhere other than the command line.
type setting struct {
	origin string
	values []string
	// mapped says that some values were a mapping in the file, and are now KEY=VALUE.
	mapped bool
}

// Fill sets the flags of cmd that the command line left alone. It returns
// warnings about what it ignored.
func Fill(cmd *cobra.Command) (warnings []string, err error) {
	set := cmd.Flags()
	environment := map[string]setting{}
	set.VisitAll(func(f *pflag.Flag) {
		name := "EBB_" + strings.ToUpper(strings.ReplaceAll(f.Name, "-", "_"))
		switch value := strings.TrimSpace(os.Getenv(name)); {
		case value == "", f.Annotations[namesakeMark] != nil:
		case !typedOnly(f):
			environment[f.Name] = setting{origin: name, values: []string{value}}
		case !f.Changed:
			warnings = append(warnings, fmt.Sprintf("%s is ignored: --%s counts on the command line only", name, f.Name))
		}
	})
	if err := apply(set, environment); err != nil {
		return warnings, err
	}
	path := set.Lookup(Config)
	if path == nil || path.Value.String() == "" {
		return warnings, nil
	}
	file, err := readFile(path.Value.String(), fileKeys(cmd.Root()))
	if err != nil {
		return warnings, err
	}
	return warnings, apply(set, file)
}

// apply sets each flag that has no value of higher rank.
func apply(set *pflag.FlagSet, layer map[string]setting) error {
	given := func(names []string) bool { return len(names) > 0 && set.Changed(names[0]) }
	maps.DeleteFunc(layer, func(name string, _ setting) bool {
		f := set.Lookup(name)
		return f == nil || f.Changed || typedOnly(f) || given(f.Annotations[rivalMark])
	})
	for _, name := range slices.Sorted(maps.Keys(layer)) {
		if err := layer[name].applyTo(set.Lookup(name)); err != nil {
			return fmt.Errorf("%s: %w", layer[name].origin, err)
		}
	}
	var err error
	set.VisitAll(func(f *pflag.Flag) {
		if rival := f.Annotations[rivalMark]; err == nil && f.Changed && given(rival) {
			err = fmt.Errorf("--%s and --%s exclude each other: give one", f.Name, rival[0])
		}
	})
	return err
}

func (s setting) applyTo(f *pflag.Flag) error {
	list, many := f.Value.(repeatable)
	switch {
	case s.mapped && !list.pairs:
		return errors.New(notAValue)
	case len(s.values) > 1 && !many:
		return errors.New("takes one value, not a list")
	}
	for _, value := range s.values {
		if f.Value.Type() == "bool" {
			switch strings.ToLower(value) {
			case "true", "yes", "on", "1":
				value = "true"
			case "false", "no", "off", "0":
				value = "false"
			default:
				return fmt.Errorf("%q is neither true nor false", value)
			}
		}
		if err := f.Value.Set(value); err != nil {
			return err
		}
		f.Changed = true
	}
	return nil
}

// fileKeys lists the flags of every command, and whether a file may set each,
// so that one file serves a node and the commands that are run beside it.
func fileKeys(root *cobra.Command) map[string]bool {
	keys := map[string]bool{}
	var walk func(*cobra.Command)
	walk = func(cmd *cobra.Command) {
		cmd.LocalFlags().VisitAll(func(f *pflag.Flag) {
			settable := !typedOnly(f) && f.Name != Config
			keys[f.Name] = keys[f.Name] || settable
		})
		for _, sub := range cmd.Commands() {
			walk(sub)
		}
	}
	walk(root)
	return keys
}

// Explain rewords an error from parsing cmd's command line.
func Explain(cmd *cobra.Command, err error) error {
	if invalid, ok := errors.AsType[*pflag.InvalidValueError](err); ok {
		return fmt.Errorf("--%s: %w", invalid.GetFlag().Name, invalid.Unwrap())
	}
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok && unknown.GetSpecifiedShortnames() == "" {
		var names []string
		cmd.Flags().VisitAll(func(f *pflag.Flag) { names = append(names, f.Name) })
		if meant, ok := spell.Closest(unknown.GetSpecifiedName(), names); ok {
			return fmt.Errorf("%w; did you mean --%s?", err, meant)
		}
	}
	return err
}

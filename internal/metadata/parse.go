package metadata

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ebb/ebb/internal/spell"
	"github.com/ebb/ebb/internal/units"
)

func into[T time.Duration | int64 | bool | string](field *T, parse func(string) (T, error)) func(string) error {
	return func(value string) (err error) {
		*field, err = parse(value)
		return err
	}
}

func durationOrNever(value string) (time.Duration, error) {
	if strings.EqualFold(value, "never") {
		return Forever, nil
	}
	return units.ParseDuration(value)
}

func trueOrFalse(value string) (bool, error) {
	b, err := strconv.ParseBool(value)
	if err != nil {
		return false, errors.New("use true or false")
	}
	return b, nil
}

// unlessEmpty is for a setting whose default is no value.
func unlessEmpty(parse func(string) error) func(string) error {
	return func(value string) error {
		if value == "" {
			return nil
		}
		return parse(value)
	}
}

func oneOf(allowed ...string) func(string) error {
	return func(value string) error {
		if slices.ContainsFunc(allowed, func(a string) bool { return strings.EqualFold(a, value) }) {
			return nil
		}
		return fmt.Errorf("ebb honours only %s", strings.Join(allowed, " or "))
	}
}

func whole[T int | int64](into *T, least, most int64) func(string) error {
	return func(value string) error {
		n, err := strconv.ParseInt(value, 10, 64)
		if err != nil || n < least || n > most {
			return fmt.Errorf("use a whole number from %d to %d", least, most)
		}
		*into = T(n)
		return nil
	}
}

// size is whole for a number of bytes, which plainValue may have made.
func size(into *int64, least, most int64) func(string) error {
	parse := whole(into, least, most)
	return func(value string) error {
		if err := parse(value); err != nil {
			return fmt.Errorf("%w, or a size such as 1.5MiB", err)
		}
		return nil
	}
}

func millis(into *time.Duration, least int64) func(string) error {
	return func(value string) error {
		ms, err := strconv.ParseInt(value, 10, 64)
		switch {
		case err != nil || ms < least:
			return fmt.Errorf("use a whole number of milliseconds, %d or more, or a time such as 90s or 7d", least)
		case ms > Forever.Milliseconds():
			*into = Forever
		default:
			*into = time.Duration(ms) * time.Millisecond
		}
		return nil
	}
}

func didYouMean(name string, names []string) string {
	if closest, ok := spell.Closest(name, names); ok {
		return fmt.Sprintf("; did you mean %s?", closest)
	}
	return ""
}

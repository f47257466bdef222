package metadata

import (
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/ebb/ebb/internal/units"
)

// plainValue turns a topic setting's value as people type it, such as 7d or 1GiB, into Kafka's number.
// It returns anything else as it is, for the setting's parser to judge.
func plainValue(name, typed string) string {
	text := strings.TrimSpace(typed)
	if !strings.ContainsFunc(text, unicode.IsLetter) {
		return typed
	}
	limitless := strings.EqualFold(text, "unlimited") || strings.EqualFold(text, "forever")
	switch {
	case limitless && (name == "retention.ms" || name == "retention.bytes"):
		return "-1"
	case strings.HasSuffix(name, ".ms"):
		d, err := units.ParseDuration(text)
		if err == nil && d%time.Millisecond == 0 {
			return strconv.FormatInt(d.Milliseconds(), 10)
		}
	case strings.HasSuffix(name, ".bytes"):
		n, err := units.ParseSize(text)
		if err == nil {
			return strconv.FormatInt(n, 10)
		}
	}
	return typed
}

package units

import (
	"fmt"
	"strings"
	"time"
)

// ParseTime reads a moment: "now"; "+2h" or "-15m" from now; RFC 3339; a date
// with or without a time, in now's zone; or a time of day, which is today's.
// clock reports that last form, for a caller that means the next such time.
func ParseTime(s string, now time.Time) (t time.Time, clock bool, err error) {
	text := strings.ToUpper(strings.TrimSpace(s))
	if text == "NOW" {
		return now, false, nil
	}
	if strings.HasPrefix(text, "+") || strings.HasPrefix(text, "-") {
		d, err := ParseDuration(text[1:])
		if text[0] == '-' {
			d = -d
		}
		if err == nil {
			return now.Add(d), false, nil
		}
	}
	dated := strings.ReplaceAll(strings.Replace(text, " ", "T", 1), " ", "")
	for _, layout := range []string{"2006-01-02T15:04:05", "2006-01-02T15:04"} {
		for _, zone := range []string{"", "Z07:00", "Z0700"} {
			if t, err := time.ParseInLocation(layout+zone, strings.Replace(dated, "UTC", "Z", 1), now.Location()); err == nil {
				return t, false, nil
			}
		}
	}
	if t, err := time.ParseInLocation(time.DateOnly, text, now.Location()); err == nil {
		return t, false, nil
	}
	for _, layout := range []string{"15:04", time.TimeOnly} {
		if t, err := time.Parse(layout, text); err == nil {
			return time.Date(now.Year(), now.Month(), now.Day(), t.Hour(), t.Minute(), t.Second(), 0, now.Location()), true, nil
		}
	}
	return time.Time{}, false, fmt.Errorf(
		"%q is not a time: write 22:30, 2030-01-31 22:30, 2030-01-31T22:30:00Z, or +2h or -15m from now", s)
}

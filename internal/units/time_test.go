package units

import (
	"testing"
	"time"
)

func TestParseTime(t *testing.T) {
	now := time.Date(2030, 1, 31, 12, 0, 0, 0, time.FixedZone("", 3600))
	for in, want := range map[string]string{
		"now": "2030-01-31T11:00:00Z", "+2h": "2030-01-31T13:00:00Z", "-1d": "2030-01-30T11:00:00Z",
		"2030-02-01T22:30:00Z": "2030-02-01T22:30:00Z", "2030-02-01t22:30z": "2030-02-01T22:30:00Z",
		"2030-02-01 22:30": "2030-02-01T21:30:00Z", "2030-02-01 22:30:05 +0200": "2030-02-01T20:30:05Z",
		"2030-02-01 22:30:05 UTC": "2030-02-01T22:30:05Z", "2030-02-01T22:30:05.25-01:00": "2030-02-01T23:30:05.25Z",
		"2030-02-01": "2030-01-31T23:00:00Z", "9:30": "2030-01-31T08:30:00Z", "22:30:05": "2030-01-31T21:30:05Z",
	} {
		got, clock, err := ParseTime(in, now)
		if err != nil || got.UTC().Format(time.RFC3339Nano) != want || clock != (in == "9:30" || in == "22:30:05") {
			t.Errorf("ParseTime(%q) = %v, %v, %v; want %s", in, got.UTC(), clock, err, want)
		}
	}
	for _, in := range []string{"", "2h", "+", "--2h", "01/02/2030", "2030-02-30", "25:00", "2030-02-01 22:30 CET", "tomorrow"} {
		if got, _, err := ParseTime(in, now); err == nil {
			t.Errorf("ParseTime(%q) = %v; want an error", in, got)
		}
	}
}

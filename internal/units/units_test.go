package units

import (
	"math"
	"strings"
	"testing"
	"time"
)

func TestParseRate(t *testing.T) {
	for in, want := range map[string]int64{
		"50MB/s": 50e6, "50 MiB/s": 50 << 20, "50m": 50e6, "50mib": 50 << 20, "1.5GiB": 3 << 29,
		" 50 MB / S ": 50e6, "50\u00a0MB/sec": 50e6, "1024": 1024, "50B/s": 50, "Unlimited": Unlimited,
	} {
		if got, err := ParseRate(in); err != nil || got != want {
			t.Errorf("ParseRate(%q) = %d, %v; want %d", in, got, err, want)
		}
	}
	for in, cause := range map[string]string{
		"0": "nothing", "0MB/s": "nothing", "0.1": "nothing", "1,5GiB": "comma", "1,500MB": "comma", "50MB/h": "a second",
		"50": "needs its unit", "1023/s": "needs its unit",
		"": "unit", "-1": "unit", "fast": "unit", "50Mbit": "unit", "50Mbps": "unit", "9EiB": "unit", "1 500MB": "unit",
	} {
		if got, err := ParseRate(in); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("ParseRate(%q) = %d, %v; want an error about %q", in, got, err, cause)
		}
	}
}

func TestParseSize(t *testing.T) {
	if got, err := ParseSize("0"); err != nil || got != 0 {
		t.Errorf("ParseSize(0) = %d, %v", got, err)
	}
	for _, in := range []string{"unlimited", "5MB/s", "1,5GiB"} {
		if got, err := ParseSize(in); err == nil {
			t.Errorf("ParseSize(%q) = %d; want an error", in, got)
		}
	}
}

func TestParseDuration(t *testing.T) {
	for in, want := range map[string]time.Duration{
		"0": 0, "90s": 90 * time.Second, "7d": 7 * day, "1d12h": 36 * time.Hour, "1.5d": 36 * time.Hour,
		"1h 30m": 90 * time.Minute, "6 H": 6 * time.Hour, "50ms": 50 * time.Millisecond,
	} {
		if got, err := ParseDuration(in); err != nil || got != want {
			t.Errorf("ParseDuration(%q) = %v, %v; want %v", in, got, err, want)
		}
	}
	for _, in := range []string{"", "30", "-5s", "1d-2h", "1,5h", "d", "1 30m", "1d5", "999999999d", "soon"} {
		if got, err := ParseDuration(in); err == nil {
			t.Errorf("ParseDuration(%q) = %v; want an error", in, got)
		}
	}
}

func TestWriting(t *testing.T) {
	for _, c := range []struct{ got, want string }{
		{Size(0), "0 B"}, {Size(100), "100 B"}, {Size(20), "20 B"}, {Size(3 << 29), "1.5 GiB"}, {Size(100 << 20), "100 MiB"},
		{Size(-2048), "-2 KiB"}, {Size(math.MinInt64), "-8 EiB"}, {Rate(50e6), "47.7 MiB/s"}, {Rate(Unlimited), "unlimited"},
		{Duration(0), "0s"}, {Duration(850400 * time.Microsecond), "850ms"}, {Duration(2520 * time.Millisecond), "2.5s"},
		{Duration(59990 * time.Millisecond), "1m"}, {Duration(200 * time.Second), "3m20s"}, {Duration(15 * time.Minute), "15m"},
		{Duration(6 * time.Hour), "6h"}, {Duration(36 * time.Hour), "1d12h"}, {Duration(-time.Second), "-1s"},
	} {
		if c.got != c.want {
			t.Errorf("got %q, want %q", c.got, c.want)
		}
	}
}

// Package units reads sizes, rates and durations as people type them, and
// writes them for people to read. What it writes is rounded: store the number.
package units

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/dustin/go-humanize"
)

// Unlimited is the rate that sets no limit.
const Unlimited = -1

const day = 24 * time.Hour

// ParseSize reads a number of bytes such as "1.5GiB" or "50 mb". MB and M are
// 10^6, MiB and Mi 2^20, in any letter case.
func ParseSize(s string) (int64, error) {
	n, err := parseBytes(strings.TrimSpace(s))
	if err != nil {
		return 0, fmt.Errorf("%q is not a size: %w", s, err)
	}
	return n, nil
}

// ParseRate reads bytes a second: a size with or without "/s", or "unlimited".
// A bare number under 1 KiB is refused, since whoever types 50 means megabytes.
func ParseRate(s string) (int64, error) {
	n, err := ParseStoredRate(s)
	if err != nil {
		return 0, err
	}
	number, _, _ := strings.Cut(s, "/")
	bare := !strings.ContainsFunc(number, unicode.IsLetter)
	if bare && n < 1024 {
		return 0, fmt.Errorf("a rate under 1 KiB/s needs its unit: write %[1]sMiB/s, or %[1]sB/s if bytes are meant",
			strings.TrimSpace(number))
	}
	return n, nil
}

// ParseStoredRate is ParseRate for the metadata, in which a bare number is bytes however small.
func ParseStoredRate(s string) (int64, error) {
	text := strings.ToLower(strings.TrimSpace(s))
	if text == "unlimited" {
		return Unlimited, nil
	}
	size, per, divided := strings.Cut(text, "/")
	per = strings.TrimSpace(per)
	if divided && per != "s" && per != "sec" {
		return 0, fmt.Errorf("%q is not a rate: give bytes a second, such as 50MiB/s", s)
	}
	n, err := parseBytes(strings.TrimSpace(size))
	if err != nil {
		return 0, fmt.Errorf("%q is not a rate: %w", s, err)
	}
	if n == 0 {
		return 0, fmt.Errorf("a rate of %q would move nothing: give one such as 50MiB/s, or unlimited", s)
	}
	return n, nil
}

func parseBytes(s string) (int64, error) {
	// humanize drops commas, which would read 1,5GiB as 15GiB.
	if strings.Contains(s, ",") {
		return 0, errors.New("a comma could mark decimals or thousands; write 1.5GiB or 1500MiB")
	}
	n, err := humanize.ParseBytes(s)
	if err != nil || n > math.MaxInt64 {
		return 0, errors.New("write a number and a unit of bytes, such as 50MB or 1.5GiB")
	}
	return int64(n), nil
}

var leadingDays = regexp.MustCompile(`^([0-9]+(?:\.[0-9]+)?)d(.*)$`)

// ParseDuration reads a length of time such as "90s", "1h 30m" or "1d12h". It
// is never negative, and only 0 may go without a unit.
func ParseDuration(s string) (time.Duration, error) {
	invalid := fmt.Errorf("%q is not a duration: write a number and a unit, such as 500ms, 90s, 15m, 1.5h or 7d", s)
	text := strings.ToLower(strings.Join(strings.Fields(s), " "))
	if splitNumber.MatchString(text) {
		return 0, invalid
	}
	text = strings.ReplaceAll(text, " ", "")
	if m := leadingDays.FindStringSubmatch(text); m != nil {
		days, _ := strconv.ParseFloat(m[1], 64) // too many digits give +Inf, which is refused below
		text = strconv.FormatFloat(days*24, 'f', -1, 64) + "h" + m[2]
	}
	d, err := time.ParseDuration(text)
	if err != nil || d < 0 {
		return 0, invalid
	}
	return d, nil
}

// splitNumber finds "1 30m", which must not be read as 130m.
var splitNumber = regexp.MustCompile(`[0-9.] [0-9.]`)

// Size writes a number of bytes with up to three digits, such as "1.5 GiB".
func Size(n int64) string {
	if n < 0 {
		return "-" + Size(-max(n, -math.MaxInt64))
	}
	number, unit, _ := strings.Cut(humanize.IBytesN(uint64(n), 3), " ")
	if strings.Contains(number, ".") {
		number = strings.TrimSuffix(strings.TrimRight(number, "0"), ".")
	}
	return number + " " + unit
}

// Rate writes bytes a second, such as "50 MiB/s", or "unlimited".
func Rate(n int64) string {
	if n == Unlimited {
		return "unlimited"
	}
	return Size(n) + "/s"
}

// Duration writes a length of time in its two largest units, such as "850ms",
// "2.5s", "3m20s" or "1d12h".
func Duration(d time.Duration) string {
	switch {
	case d < 0:
		return "-" + Duration(-max(d, -math.MaxInt64))
	case d < time.Millisecond:
		return d.Round(time.Microsecond).String()
	case d < time.Second:
		return d.Round(time.Millisecond).String()
	case d.Round(100*time.Millisecond) < time.Minute:
		return d.Round(100 * time.Millisecond).String()
	case d.Round(time.Second) < time.Hour:
		return twoUnits(d, time.Minute, "m", time.Second, "s")
	case d.Round(time.Minute) < day:
		return twoUnits(d, time.Hour, "h", time.Minute, "m")
	}
	return twoUnits(d, day, "d", time.Hour, "h")
}

func twoUnits(d, large time.Duration, largeName string, small time.Duration, smallName string) string {
	d = d.Round(small)
	s := fmt.Sprintf("%d%s", d/large, largeName)
	if rest := d % large / small; rest > 0 {
		s += fmt.Sprintf("%d%s", rest, smallName)
	}
	return s
}

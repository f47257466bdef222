package main

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/ebb/ebb/client"
	"github.com/ebb/ebb/internal/units"
)

const offsetHelp = `An OFFSET is beginning, end, a number, -N for N records before the end, or a time:
-15m, 09:30, 2030-01-31T09:30:00Z, or @ and milliseconds since 1970.`

func parsePosition(s string) (client.Position, error) { return positionAt(s, time.Now()) }

func positionAt(s string, now time.Time) (client.Position, error) {
	text := strings.ToLower(strings.TrimSpace(s))
	switch text {
	case "beginning", "start", "earliest":
		return client.Start(), nil
	case "end", "latest":
		return client.End(), nil
	}
	text, stamp := strings.CutPrefix(text, "@")
	if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		const secondsHaveDigits = 10
		notMillis := n < 0 || len(text) == secondsHaveDigits
		switch {
		case stamp && notMillis:
			return client.Position{}, fmt.Errorf("%q is not in milliseconds since 1970: for seconds, add 000", s)
		case stamp:
			return client.AtTime(time.UnixMilli(n)), nil
		case text[0] == '-':
			return client.BeforeEnd(-n), nil
		}
		return client.AtOffset(n), nil
	}
	t, clock, err := units.ParseTime(text, now)
	if err != nil {
		return client.Position{}, fmt.Errorf(
			"%q is not an offset: write beginning, end, 42, -10, or a time such as -15m or 2030-01-31T09:30:00Z", s)
	}
	if clock && t.After(now) { // records lie in the past
		t = t.AddDate(0, 0, -1)
	}
	return client.AtTime(t), nil
}

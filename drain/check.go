package drain

import (
	"errors"
	"fmt"
	"time"

	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/units"
)

// This file has the rules for a job's options. Every request meets them in Specify, whichever interface it came through.
// The command line also applies them to each flag, so that it needs no cluster to name a mistake.

// startGrace is how far in the past a start may lie. It covers a request's way, a clock that is a little off, and a form that
// takes only whole minutes.
const startGrace = time.Minute

// CheckOptions refuses options that are wrong whatever state the cluster is in.
func CheckOptions(given api.JobOptions, now time.Time) *metadata.Error {
	return steer(&metadata.Options{}, given, now)
}

// CheckStart refuses a start that has passed. Taken as it is, it would move data at once.
func CheckStart(at, now time.Time) error {
	if now.Sub(at) <= startGrace {
		return nil
	}
	const layout = "2006-01-02 15:04 MST"
	return fmt.Errorf("the start at %s has passed, since it is %s: give a later time, or start now",
		at.Format(layout), now.In(at.Location()).Format(layout))
}

// ParseWithin reads the time that a job is to finish within.
func ParseWithin(s string) (time.Duration, error) {
	d, err := units.ParseDuration(s)
	if err == nil && d == 0 {
		err = errors.New("nothing finishes in no time: for the fastest pace give the rate unlimited")
	}
	return d, err
}

package metadata

import (
	"slices"
	"time"
)

// maxEvents bounds a job's receipt. Past it the oldest events go.
const maxEvents = 200

// Event is a pause, block or change of rate in the course of a job.
type Event struct {
	At   time.Time `json:"at"`
	What string    `json:"what"`
}

func (j *Job) note(at time.Time, what string) {
	j.Events = append(slices.Clip(j.Events[max(len(j.Events)+1-maxEvents, 0):]), Event{At: at, What: what})
}

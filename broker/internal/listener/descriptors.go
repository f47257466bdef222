package listener

import (
	"math"
	"syscall"
)

// The client port has a share of the limit on open files. The storage engine, the
// metadata log and the peers keep the rest, so no number of clients can stop a write.
const (
	// maxKept is all that those need. Under a low limit they keep half.
	maxKept = 4096
	// minorPart divides the share. HTTP gets one such part, connections that have yet to speak get another, and Kafka gets the rest.
	minorPart = 8
	// maxCrowd bounds each of those two parts where descriptors are plenty. The Kafka server has a limit of its own.
	maxCrowd = 4096
)

// descriptorLimit is read for every connection, since it can be changed while the node runs.
func descriptorLimit() int {
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		return math.MaxInt32
	}
	return int(min(limit.Cur, math.MaxInt32))
}

// shares says how many connections of each kind fit a limit on open files.
type shares struct{ all, kafka, http int }

func sharesOf(limit int) shares {
	all := limit - min(limit/2, maxKept)
	minor := min(max(all/minorPart, 1), maxCrowd)
	return shares{all: all, kafka: all - 2*minor, http: minor}
}

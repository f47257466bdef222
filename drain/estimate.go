package drain

import (
	"time"

	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/units"
)

const (
	// copyRate is how many copies a job begins each second at most. Even an empty copy costs commits of the metadata, syncs and
	// new subscriptions. At a rate that small machines sustain, that cost can be predicted, and leaves clients room.
	copyRate = 1000
	// headStart is how many copies a job may begin at once, so that a small job is not held back at all.
	headStart = 100

	// modestSpeed is the fewest bytes a second that an unlimited job is taken to copy, before any has been measured.
	modestSpeed = 50 << 20
	// unmeasurable is a size of job whose time goes on handovers, elections and waiting rather than on bytes.
	unmeasurable = 50 << 20
	// tolerance is how uncertain an estimate may be, and still be given.
	tolerance = time.Second
)

// speed is how many bytes a job copies in a second, which may be units.Unlimited, and how many copies it begins.
type speed struct {
	bytes  int64
	copies float64
}

func atRate(bytes int64) speed { return speed{bytes: bytes, copies: copyRate} }

// small reports whether a copy's bytes take less time than the wait for the next copy to begin.
func (s speed) small(bytes int64) bool {
	return s.bytes == units.Unlimited || float64(bytes)*s.copies <= float64(s.bytes)
}

// begin is the time until so many copies have begun.
func (s speed) begin(copies int) time.Duration {
	return time.Duration(float64(max(copies-headStart, 0)) / s.copies * float64(time.Second))
}

// follow is begin for copies that come after large ones, during which the job has saved up its credit.
func (s speed) follow(copies int) time.Duration { return s.begin(copies - (copyCredit - headStart)) }

// takes is the estimate: large copies take the time of their bytes, and then small ones that of their number.
// Empty ones need no bytes, so they begin beside the large ones.
func (b backlog) takes(s speed) time.Duration {
	all := s.begin(len(b.copies))
	if s.bytes == units.Unlimited {
		return all
	}
	largeBytes, small := b.divide(s)
	return max(duration(largeBytes, s.bytes)+s.follow(small), duration(b.bytes, s.bytes), all)
}

// divide returns the bytes of the large copies, and the number of the small ones that are not empty.
func (b backlog) divide(s speed) (largeBytes int64, small int) {
	largeBytes = b.bytes
	for _, left := range b.copies {
		if left > 0 && s.small(left) {
			largeBytes -= left
			small++
		}
	}
	return largeBytes, small
}

// rateFor is the inverse of takes: the lowest rate at which the backlog is done in some time. It is units.Unlimited if none is enough.
func (b backlog) rateFor(d time.Duration) int64 {
	if d-atRate(units.Unlimited).begin(len(b.copies)) < credit/10 {
		return units.Unlimited
	}
	// At a higher rate more copies are small, and leave less time for the others. A few rounds settle that.
	rate := max(int64(float64(b.bytes)/d.Seconds()), 1)
	for {
		largeBytes, small := b.divide(atRate(rate))
		needed := int64(float64(largeBytes) / (d - atRate(rate).follow(small)).Seconds())
		if needed <= rate {
			return rate
		}
		rate = needed
	}
}

// duration is how long so many bytes take at a rate. It is capped, so that it cannot overflow.
func duration(bytes, rate int64) time.Duration {
	return time.Duration(min(float64(bytes)/float64(rate)*float64(time.Second), float64(metadata.Forever/2)))
}

// predict says how long a backlog takes at a limit. Without a limit it goes by the latest job that had none.
// If there was no such job it makes no guess, unless the bytes are too few to matter.
func (v View) predict(b backlog, limit int64) (takes time.Duration, known bool) {
	if limit != units.Unlimited {
		return b.takes(atRate(limit)), true
	}
	if top := v.topSpeed(); top.bytes > 0 {
		return b.takes(atRate(top.bytes)), true
	}
	least, most := b.takes(atRate(units.Unlimited)), b.takes(atRate(modestSpeed))
	return (least + most) / 2, most-least <= tolerance
}

// measurement is how many bytes a second a job has copied, and when it ended.
type measurement struct {
	bytes int64
	at    time.Time
}

// topSpeed returns the speed of the latest job that only the hardware held back. It is zero if there was none.
func (v View) topSpeed() measurement {
	latest := v.recalled
	for _, j := range v.State.Jobs {
		ended, finished := j.End()
		unhindered := finished && j.Rate == units.Unlimited && j.MaxLatency == 0 && len(j.Events) == 0
		if !unhindered || !ended.After(latest.at) {
			continue
		}
		// A job that was over in a moment, or that took its time for the number of its copies, says nothing of bytes.
		took := ended.Sub(j.Started)
		telling := took > tolerance+2*atRate(units.Unlimited).begin(j.Copies) && j.BytesTotal > unmeasurable
		if telling {
			latest = measurement{bytes: int64(float64(j.BytesTotal) / took.Seconds()), at: ended}
		}
	}
	return latest
}

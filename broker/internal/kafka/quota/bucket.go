// Package quota keeps a node's account of what clients have moved under their quotas. Bucket is its core.
// Which limit holds for a client is for the metadata to say, and package conn does the waiting.
package quota

import (
	"math"
	"time"
)

// These are in time at the bucket's rate. Credit and Overdraft together are all that a
// flood can be ahead of its limit, which is less than a tenth of what 10 s allow.
const (
	// Credit is what a client that has been quiet can move without being told to pause.
	Credit = 250 * time.Millisecond
	// Overdraft is the debt up to which a write is served. A client that pauses as it is told stays within it, unless its requests are large.
	Overdraft = 500 * time.Millisecond
	// MaxDebt bounds how long a flood is held against a client after it has ended.
	MaxDebt = time.Minute
)

// Bucket is the bytes that a client has moved beyond its rate. The zero value has its whole Credit.
// It counts bytes and not time, so that a higher rate pays an old debt sooner.
type Bucket struct {
	// used is how far the bucket was from full at a time.
	used float64
	at   time.Time
}

// Charge counts bytes, or gives them back if they are negative. It returns the debt, as the time that the rate takes to pay it.
func (b *Bucket) Charge(now time.Time, rate int64, bytes int) time.Duration {
	perSecond := float64(rate)
	if now.After(b.at) {
		b.used = max(b.used-now.Sub(b.at).Seconds()*perSecond, 0)
		b.at = now
	}
	b.used = min(max(b.used+float64(bytes), 0), (Credit+MaxDebt).Seconds()*perSecond)
	return max(time.Duration(math.Round(b.used/perSecond*float64(time.Second)))-Credit, 0)
}

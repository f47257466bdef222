package client

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ebb/ebb/client/api"
)

const (
	// causeWait bounds the question why a record has timed out.
	causeWait = 3 * time.Second
	// causeHolds is how long one answer serves, since records time out by the thousand.
	causeHolds = 5 * time.Second
)

// writeCause says why a topic takes no writes. franz-go retries a refused batch
// without passing on the node's message, so the cause comes from the status.
type writeCause struct {
	mu    sync.Mutex
	text  string
	asked time.Time
}

// get returns the end of a sentence, or nothing if no cause is known. It takes the lock, and holds it while it asks.
func (w *writeCause) get(ctx context.Context, c *Client, topic string) string {
	w.mu.Lock()
	defer w.mu.Unlock()
	if time.Since(w.asked) < causeHolds {
		return w.text
	}
	ctx, cancel := context.WithTimeout(ctx, causeWait)
	defer cancel()
	status, _ := c.Status(ctx) // the timeout is reported anyway, also to a user who may not see the status
	w.text = ""
	w.asked = time.Now()
	for _, p := range status.Problems {
		if stopsWrites(p, topic) {
			w.text += fmt.Sprintf("; %s (%s)", p.Message, p.Remedy)
		}
	}
	return w.text
}

func stopsWrites(p api.Problem, topic string) bool {
	switch p.Code {
	case api.NoSpace, api.NoQuorum, api.Exhausted, api.Unreachable:
		return true
	case api.WritesBlocked, api.OnlyCopyOffline, api.DataLost, api.Forked:
		return slices.ContainsFunc(p.Partitions, func(name string) bool { return strings.HasPrefix(name, topic+"/") })
	}
	return false
}

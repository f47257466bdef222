package interop

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ebb/ebb/internal/await"
)

// numberEvery is short enough for a record to be on its way at nearly any moment.
const numberEvery = 10 * time.Millisecond

// feed writes one numbered value after another, until it is stopped.
type feed struct {
	prefix  string
	written atomic.Int64
	cancel  context.CancelFunc
	running sync.WaitGroup
}

func startFeed(t *testing.T, prefix string, write func(value string) error) *feed {
	ctx, cancel := context.WithCancel(t.Context())
	f := &feed{prefix: prefix, cancel: cancel}
	f.running.Go(func() {
		for await.Pause(ctx, numberEvery) {
			if err := write(fmt.Sprint(prefix, f.written.Load())); err != nil {
				t.Errorf("the feed: %v", err)
				return
			}
			f.written.Add(1)
		}
	})
	t.Cleanup(f.running.Wait)
	return f
}

// advance waits until values that are written from now on have arrived.
func (f *feed) advance(c *cluster, arrived func() ([]string, error)) {
	c.t.Helper()
	const more = 50 // These reach every partition.
	want := numbered(f.prefix, int(f.written.Load())+more)
	c.must("wait for the feed's values", func() error {
		time.Sleep(askEvery)
		got, err := arrived()
		if err != nil {
			return err
		}
		return includes(got, want)
	})
}

// stop returns all that was written.
func (f *feed) stop() []string {
	f.cancel()
	f.running.Wait()
	return numbered(f.prefix, int(f.written.Load()))
}

func numbered(prefix string, n int) []string {
	values := make([]string, n)
	for i := range values {
		values[i] = fmt.Sprint(prefix, i)
	}
	return values
}

func includes(got, want []string) error {
	sorted := slices.Sorted(slices.Values(got))
	for _, value := range want {
		if _, found := slices.BinarySearch(sorted, value); !found {
			return fmt.Errorf("%.200q is missing", value)
		}
	}
	return nil
}

// eachOnce wants got to be the distinct values of want, in any order.
func eachOnce(got, want []string) error {
	if err := includes(got, want); err != nil {
		return err
	}
	if err := includes(want, got); err != nil {
		return fmt.Errorf("among the expected values, %w", err)
	}
	if len(got) != len(want) {
		return fmt.Errorf("%d values come more than once", len(got)-len(want))
	}
	return nil
}

func (c *cluster) committedValues(topic string) ([]string, error) {
	records, _, err := c.readCommitted(topic)
	var values []string
	for _, r := range records {
		values = append(values, string(r.Value))
	}
	return values, err
}

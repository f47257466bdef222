package moveon

import (
	"testing"
	"time"
)

func TestKafkaJSIsMadeToRefreshOnceBeforeTheNodeIsUnlistedAndOnceAfter(t *testing.T) {
	c := newClient(kafkaJSVersions, false)
	lookUp := func(now time.Duration, want bool) {
		t.Helper()
		if got := c.LookedUp(kafkaJSLookup, at(now)); got != want {
			t.Errorf("refresh is %v", got)
		}
	}
	expect := func(now time.Duration, want bool) {
		t.Helper()
		if got := c.Stale(at(now)) || c.stop.Refreshing(at(now)); got != want {
			t.Errorf("awaited is %v", got)
		}
	}
	lookUp(0, false)
	expect(0, false)

	c.stop.Leave()
	expect(lookupWithin/2, true)
	expect(lookupWithin, false)
	lookUp(past, true)
	lookUp(past+refreshWithin/2, false)
	expect(past+refreshWithin/2, true)
	expect(past+refreshWithin, false)

	c.stop.Unlist()
	expect(past+refreshWithin, true)
	lookUp(past+refreshWithin, true)
	lookUp(past+refreshWithin, false)
}

func TestNoOtherClientIsMadeToRefreshOrAwaited(t *testing.T) {
	for name, c := range map[string]struct{ apiVersions, lookup int16 }{"kafka-go": {0, 2}, "librdkafka": {3, 2}, "another lookup": {2, 1}} {
		client := newClient(c.apiVersions, true)
		if client.LookedUp(c.lookup, at(0)) || client.Stale(at(0)) {
			t.Errorf("%s is taken for kafkajs", name)
		}
	}
}

package auth

import (
	"errors"
	"net/netip"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ebb/ebb/internal/metadata"
)

func TestGuessesAreSlowedBySourceAndLockNobodyOut(t *testing.T) {
	credentials, err := Credentials("right")
	if err != nil {
		t.Fatal(err)
	}
	state := &metadata.State{Users: []*metadata.User{{Name: "ann", Credentials: credentials}, {Name: "bob", Credentials: credentials}}}
	synctest.Test(t, func(t *testing.T) {
		logins := NewLogins()
		expect := func(from, user, password string, delay time.Duration) {
			t.Helper()
			began := time.Now()
			_, err := logins.Password(t.Context(), state, netip.MustParseAddr(from), user, password)
			if took := time.Since(began); took != delay || errors.Is(err, ErrLogin) != (password != "right") {
				t.Errorf("%s from %s with the %s password: %v after %v, want it after %v", user, from, password, err, took, delay)
			}
		}
		const guesser = "2001:db8::1"
		expect(guesser, "bob", "right", 0)
		for _, delay := range []time.Duration{0, 0, 0, 0, 0, 100, 200, 400, 800, 1600, 2000, 2000} {
			expect(guesser, "ann", "wrong", delay*time.Millisecond)
		}
		var guesses sync.WaitGroup
		for range 20 {
			guesses.Go(func() { expect(guesser, "nobody", "wrong", maxDelay) })
		}
		expect("192.0.2.1", "ann", "right", 0)
		expect(guesser, "bob", "right", 0)
		expect("2001:db8::2", "ann", "right", maxDelay)
		guesses.Wait()

		// A login that succeeds does not buy its source further guesses.
		expect(guesser, "ann", "wrong", 0)
		expect(guesser, "ann", "wrong", maxDelay)
		time.Sleep(forgetAfter)
		expect(guesser, "ann", "wrong", 0)
	})
}

func TestTheBrakeRemembersABoundedNumberOfSources(t *testing.T) {
	b := newBrake()
	from := netip.MustParseAddr("10.0.0.0")
	for range 2 * maxSources {
		from = from.Next()
		b.failed(visitorOf(from, "ann"), time.Time{})
		b.succeeded(visitorOf(from, "bob"))
	}
	if len(b.sources) != maxSources || len(b.regulars) != maxSources {
		t.Errorf("it has %d sources and %d regulars", len(b.sources), len(b.regulars))
	}
}

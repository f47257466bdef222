package quota

import (
	"strconv"
	"testing"
	"time"

	"github.com/ebb/ebb/internal/metadata"
)

var origin = time.Unix(1e9, 0)

func TestABucketsDebt(t *testing.T) {
	const ms = time.Millisecond
	var b Bucket
	for _, step := range []struct {
		what  string
		at    time.Duration
		rate  int64
		bytes int
		want  time.Duration
	}{
		{"the credit is free", 0, 1000, 250, 0},
		{"more is debt", 0, 1000, 2000, 2000 * ms},
		{"time pays it", 500 * ms, 1000, 0, 1500 * ms},
		{"an earlier time pays nothing", 0, 1000, 0, 1500 * ms},
		{"bytes are given back", 500 * ms, 1000, -750, 750 * ms},
		{"a higher rate pays sooner", 500 * ms, 2000, 0, 250 * ms},
		{"a long rest earns no more than the credit", time.Hour, 1000, 350, 100 * ms},
		{"the debt has a bound", time.Hour, 1, 1 << 30, MaxDebt},
		{"a huge rate does not overflow", 2 * time.Hour, 1<<63 - 1, 1 << 30, 0},
	} {
		if got := b.Charge(origin.Add(step.at), step.rate, step.bytes); got != step.want {
			t.Errorf("%s: the debt is %v, want %v", step.what, got, step.want)
		}
	}
}

func TestWhoSharesAnAccount(t *testing.T) {
	for subject, want := range map[metadata.Subject]int{
		{User: "*"}: 2, {ClientID: "*"}: 3, {User: "*", ClientID: "*"}: 6, {User: "ann"}: 1, {ClientID: "a"}: 1,
	} {
		var accounts Accounts
		distinct := map[*Account]bool{}
		for _, flow := range []metadata.Flow{metadata.Produced, metadata.Consumed} {
			for _, user := range []string{"ann", "bob"} {
				for _, id := range []string{"a", "b", ""} {
					distinct[accounts.Open(origin, metadata.Limit{Subject: subject, Flow: flow}, user, id)] = true
				}
			}
		}
		if len(distinct) != 2*want {
			t.Errorf("%+v makes %d accounts, want %d for each flow", subject, len(distinct), want)
		}
	}
}

func TestInventedIDsShareAnAccountUntilOthersExpire(t *testing.T) {
	var accounts Accounts
	open := func(after time.Duration, id string) *Account {
		return accounts.Open(origin.Add(after), metadata.Limit{Subject: metadata.Subject{ClientID: "*"}}, "ann", id)
	}
	busy := open(0, "busy")
	for i := range MaxAccounts {
		open(0, strconv.Itoa(i))
	}
	if a, b := open(idleFor, "a"), open(idleFor, "b"); a != b || open(idleFor, "busy") != busy {
		t.Error("a full table gives new ids accounts of their own, or has dropped one in use")
	}
	later := idleFor + sweepEvery
	if a, b := open(later, "a"), open(later, "b"); a == b || open(later, "busy") != busy || len(accounts.byKey) != 4 {
		t.Errorf("%d accounts are left", len(accounts.byKey))
	}
}

package quota

import (
	"maps"
	"strings"
	"sync"
	"time"

	"github.com/ebb/ebb/internal/metadata"
)

const (
	// MaxAccounts bounds a node's accounts, since clients can invent ids. Past it, new names share one account for each quota.
	MaxAccounts = 50_000
	// maxID is how much of a client id tells accounts apart.
	maxID = 256
	// idleFor is how long an account is kept without use. It has no debt by then.
	idleFor = MaxDebt + Credit
	// sweepEvery is how often a new account has the idle ones dropped.
	sweepEvery = 10 * time.Second
)

// Accounts are those of one node. The zero value is ready, and safe for concurrent use.
type Accounts struct {
	mu    sync.Mutex
	byKey map[key]*Account
	swept time.Time
}

// key has a client's names only where its quota is for every name by itself.
type key struct {
	quota, client metadata.Subject
	flow          metadata.Flow
}

// Account is the bucket of the clients that share a limit.
type Account struct {
	// Turn is full while one of its fetches reads. A fetch learns its size only by reading, so
	// they go one at a time: else all that had waited would find the debt paid, and read at once.
	Turn chan struct{}

	// opened is when it was last asked for. The lock of Accounts guards it.
	opened time.Time

	mu     sync.Mutex
	bucket Bucket
}

// Open returns the account of a client under a limit. It is good for one request. It takes the lock.
func (as *Accounts) Open(now time.Time, limit metadata.Limit, user, clientID string) *Account {
	k := key{quota: limit.Subject, flow: limit.Flow}
	if limit.User == metadata.Any {
		k.client.User = user
	}
	if limit.ClientID == metadata.Any {
		k.client.ClientID = clientID[:min(len(clientID), maxID)]
	}
	as.mu.Lock()
	defer as.mu.Unlock()
	account := as.byKey[k]
	if account == nil {
		account = as.add(now, k)
	}
	account.opened = now
	return account
}

// add needs the lock.
func (as *Accounts) add(now time.Time, k key) *Account {
	if as.byKey == nil {
		as.byKey = map[key]*Account{}
	}
	if now.Sub(as.swept) >= sweepEvery {
		as.swept = now
		maps.DeleteFunc(as.byKey, func(_ key, a *Account) bool { return now.Sub(a.opened) > idleFor })
	}
	if len(as.byKey) >= MaxAccounts {
		k.client = metadata.Subject{}
	}
	if as.byKey[k] == nil {
		k.client.ClientID = strings.Clone(k.client.ClientID) // It may be the start of a much longer one.
		as.byKey[k] = &Account{Turn: make(chan struct{}, 1)}
	}
	return as.byKey[k]
}

// Charge is that of its Bucket. It takes the account's lock.
func (a *Account) Charge(now time.Time, rate int64, bytes int) time.Duration {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.bucket.Charge(now, rate, bytes)
}

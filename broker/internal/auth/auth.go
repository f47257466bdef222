// Package auth finds out who a client is: it checks passwords, runs the
// server's side of SASL and guards HTTP. What a user may do is for the metadata
// to say. No error or log line of this package holds a password.
package auth

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"errors"
	"net/netip"
	"runtime"
	"sync"
	"time"

	"github.com/ebb/ebb/internal/await"
	"github.com/ebb/ebb/internal/metadata"
)

// maxRemembered is room for every user that a cluster can have.
const maxRemembered = 10_000

// ErrLogin does not say which of the two was wrong, so that names cannot be probed.
var ErrLogin = errors.New("wrong user name or password")

// Logins checks the logins of one node. It is safe for concurrent use.
// Methods that do not mention the lock leave it alone.
type Logins struct {
	// ClientCAs returns the authorities that count now. A client can show a certificate only if there are some.
	ClientCAs func() *x509.CertPool

	key []byte
	// hashing leaves half the processors to the node's work, however many guess at passwords.
	hashing chan struct{}
	brake   *brake

	mu sync.Mutex
	// remembered spares a client that polls the slow hash. A changed user is another pointer.
	remembered map[*metadata.User][]byte
}

// NewLogins returns a checker that has seen no password yet.
func NewLogins() *Logins {
	return &Logins{
		key:        []byte(rand.Text()),
		hashing:    make(chan struct{}, max(runtime.GOMAXPROCS(0)/2, 1)),
		brake:      newBrake(),
		remembered: map[*metadata.User][]byte{},
	}
}

// Password checks a password against the user's newest credential, once the brake on its source allows.
func (l *Logins) Password(ctx context.Context, state *metadata.State, from netip.Addr, name, password string) (*metadata.User, error) {
	return l.attempt(ctx, visitorOf(from, name), func() (*metadata.User, error) { return l.check(ctx, state, name, password) })
}

// attempt makes a login wait for as long as its source's failures call for, and tells the brake of its outcome.
func (l *Logins) attempt(ctx context.Context, v visitor, check func() (*metadata.User, error)) (*metadata.User, error) {
	if delay, hashing := l.brake.delay(v, time.Now()); delay > 0 {
		if err := await.Sleep(ctx, delay); err != nil {
			return nil, err
		}
		select {
		case hashing <- struct{}{}:
			defer func() { <-hashing }()
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	user, err := check()
	switch {
	case err == nil:
		l.brake.succeeded(v)
	case errors.Is(err, ErrLogin):
		l.brake.failed(v, time.Now())
	}
	return user, err
}

// check takes the lock, but not while it hashes.
func (l *Logins) check(ctx context.Context, state *metadata.State, name, password string) (*metadata.User, error) {
	user := state.User(name)
	if l.knows(user, password) {
		return user, nil
	}
	stored := l.decoy(state, name, metadata.SHA512)
	if user != nil {
		stored = user.Credentials[len(user.Credentials)-1]
	}
	select {
	case l.hashing <- struct{}{}:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	given, err := fromPassword(stored.Mechanism, stored.Iterations, stored.Salt, password)
	<-l.hashing
	if err != nil || !hmac.Equal(given.StoredKey, stored.StoredKey) {
		return nil, ErrLogin
	}
	l.remember(user, password)
	return user, nil
}

// remember notes a password that was right. It takes the lock.
func (l *Logins) remember(user *metadata.User, password string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.remembered) >= maxRemembered {
		clear(l.remembered)
	}
	l.remembered[user] = sign(sha256.New, l.key, password)
}

// knows reports whether the password is the one that was last found right. It takes the lock.
func (l *Logins) knows(user *metadata.User, password string) bool {
	given := sign(sha256.New, l.key, password)
	l.mu.Lock()
	defer l.mu.Unlock()
	return hmac.Equal(l.remembered[user], given)
}

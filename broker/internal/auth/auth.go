// Package auth finds out who a client is: it checks passwords, runs the
// server's side of SASL and guards HTTP. What a user may do is for the metadata
// to say. No error or log line of this package holds a password.
package auth

import (
	"context"
	"crypto/hmac"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"crypto/sha512"
	"errors"
	"hash"
	"runtime"
	"sync"

	"github.com/ebb/ebb/internal/metadata"
)

// maxRemembered is room for every user that a cluster can have.
const maxRemembered = 10_000

// ErrLogin does not say which of the two was wrong, so that names cannot be probed.
var ErrLogin = errors.New("wrong user name or password")

func hashOf(m metadata.Mechanism) func() hash.Hash {
	if m == metadata.SHA512 {
		return sha512.New
	}
	return sha256.New
}

func sign(h func() hash.Hash, key []byte, text string) []byte {
	mac := hmac.New(h, key)
	mac.Write([]byte(text))
	return mac.Sum(nil)
}

func digest(h func() hash.Hash, data []byte) []byte {
	sum := h()
	sum.Write(data)
	return sum.Sum(nil)
}

// FromSalted makes a credential of a password that a client has salted.
func FromSalted(m metadata.Mechanism, iterations int32, salt, salted []byte) (metadata.Credential, error) {
	h := hashOf(m)
	if len(salted) != h().Size() {
		return metadata.Credential{}, errors.New("the salted password is not as long as the mechanism's hash")
	}
	return metadata.Credential{
		Mechanism: m, Iterations: iterations, Salt: salt,
		StoredKey: digest(h, sign(h, salted, "Client Key")), ServerKey: sign(h, salted, "Server Key"),
	}, nil
}

func fromPassword(m metadata.Mechanism, iterations int32, salt []byte, password string) (metadata.Credential, error) {
	salted, err := pbkdf2.Key(hashOf(m), password, salt, int(iterations), hashOf(m)().Size())
	if err != nil {
		return metadata.Credential{}, err
	}
	return FromSalted(m, iterations, salt, salted)
}

// Credentials returns one for each mechanism.
func Credentials(password string) ([]metadata.Credential, error) {
	short, shortErr := fromPassword(metadata.SHA256, metadata.MinIterations, []byte(rand.Text()), password)
	long, longErr := fromPassword(metadata.SHA512, metadata.MinIterations, []byte(rand.Text()), password)
	return []metadata.Credential{short, long}, errors.Join(shortErr, longErr)
}

// Logins checks the logins of one node. It is safe for concurrent use.
type Logins struct {
	key []byte
	// hashing leaves half the processors to the node's work, however many guess at passwords.
	hashing chan struct{}

	mu sync.Mutex
	// remembered spares a client that polls the slow hash. A changed user is another pointer.
	remembered map[*metadata.User][]byte
}

// NewLogins returns a checker that has seen no password yet.
func NewLogins() *Logins {
	return &Logins{key: []byte(rand.Text()), hashing: make(chan struct{}, max(runtime.GOMAXPROCS(0)/2, 1)), remembered: map[*metadata.User][]byte{}}
}

// Password checks a password against the user's newest credential.
func (l *Logins) Password(ctx context.Context, state *metadata.State, name, password string) (*metadata.User, error) {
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
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.remembered) >= maxRemembered {
		clear(l.remembered)
	}
	l.remembered[user] = sign(sha256.New, l.key, password)
	return user, nil
}

func (l *Logins) knows(user *metadata.User, password string) bool {
	given := sign(sha256.New, l.key, password)
	l.mu.Lock()
	defer l.mu.Unlock()
	return hmac.Equal(l.remembered[user], given)
}

package auth

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/subtle"
	"encoding/base64"
	"errors"
	"fmt"
	"net/netip"
	"strings"

	"github.com/ebb/ebb/internal/metadata"
)

const (
	plain    = "PLAIN"
	scram256 = "SCRAM-SHA-256"
	scram512 = "SCRAM-SHA-512"
)

var (
	errMalformed = errors.New("the SASL message is malformed")
	errActAs     = errors.New("a user cannot act as another")
)

// Mechanisms lists the SASL mechanisms that Begin knows.
func Mechanisms() []string { return []string{plain, scram256, scram512} }

// Exchange is one SASL login. It is over at the first error, or once User is set.
type Exchange struct {
	// Claimed is the name that the client gave, which is its own text.
	Claimed string
	User    *metadata.User

	logins *Logins
	state  *metadata.State
	from   netip.Addr
	// mechanism is 0 for PLAIN.
	mechanism metadata.Mechanism

	// SCRAM's first round leaves these for its second.
	credential         metadata.Credential
	header, transcript string
	clientNonce, nonce string
}

// Begin starts a login among the users of a state. It returns nil for an unknown mechanism.
func (l *Logins) Begin(state *metadata.State, from netip.Addr, mechanism string) *Exchange {
	m, known := map[string]metadata.Mechanism{plain: 0, scram256: metadata.SHA256, scram512: metadata.SHA512}[mechanism]
	if !known {
		return nil
	}
	return &Exchange{logins: l, state: state, from: from, mechanism: m}
}

// Step takes the client's next message and returns the answer.
func (e *Exchange) Step(ctx context.Context, message string) (string, error) {
	switch {
	case e.mechanism == 0:
		return "", e.plain(ctx, message)
	case e.transcript == "":
		return e.challenge(message, rand.Text())
	}
	return e.verify(ctx, message)
}

// plain is RFC 4616.
func (e *Exchange) plain(ctx context.Context, message string) (err error) {
	fields := strings.Split(message, "\x00")
	if len(fields) != 3 {
		return errMalformed
	}
	e.Claimed = fields[1]
	if actAs := fields[0]; actAs != "" && actAs != e.Claimed {
		return errActAs
	}
	e.User, err = e.logins.Password(ctx, e.state, e.from, e.Claimed, fields[2])
	return err
}

// challenge is the first round of RFC 5802. As in Kafka, there is no channel
// binding, and names and passwords are taken as their UTF-8 bytes.
func (e *Exchange) challenge(message, serverNonce string) (string, error) {
	fields := strings.Split(message, ",")
	unbound := fields[0] == "n" || fields[0] == "y"
	if len(fields) < 4 || !unbound {
		return "", errMalformed
	}
	name, named := strings.CutPrefix(fields[2], "n=")
	nonce, hasNonce := strings.CutPrefix(fields[3], "r=")
	if !named || !hasNonce || nonce == "" {
		return "", errMalformed
	}
	e.Claimed = strings.NewReplacer("=2C", ",", "=3D", "=").Replace(name)
	if actAs := fields[1]; actAs != "" && actAs != "a="+name {
		return "", errActAs
	}
	e.credential = e.logins.decoy(e.state, e.Claimed, e.mechanism)
	if user := e.state.User(e.Claimed); user != nil {
		for _, c := range user.Credentials {
			if c.Mechanism == e.mechanism {
				e.credential = c
			}
		}
	}
	e.header = fields[0] + "," + fields[1] + ","
	e.clientNonce = nonce
	e.nonce = nonce + serverNonce
	answer := fmt.Sprintf("r=%s,s=%s,i=%d", e.nonce, base64.StdEncoding.EncodeToString(e.credential.Salt), e.credential.Iterations)
	e.transcript = message[len(e.header):] + "," + answer + ","
	return answer, nil
}

// verify is the second round. It is not left to a library, because librdkafka
// before 2.6.1 repeats its own nonce in front of the combined one.
func (e *Exchange) verify(ctx context.Context, message string) (string, error) {
	signed, encoded, _ := strings.Cut(message, ",p=")
	proof, err := base64.StdEncoding.DecodeString(encoded)
	h := hashOf(e.mechanism)
	if err != nil || len(proof) != h().Size() || !e.echoes(signed) {
		return "", errMalformed
	}
	subtle.XORBytes(proof, proof, sign(h, e.credential.StoredKey, e.transcript+signed))
	e.User, err = e.logins.attempt(ctx, visitorOf(e.from, e.Claimed), func() (*metadata.User, error) {
		if !hmac.Equal(digest(h, proof), e.credential.StoredKey) {
			return nil, ErrLogin
		}
		return e.state.User(e.Claimed), nil
	})
	if err != nil {
		return "", err
	}
	return "v=" + base64.StdEncoding.EncodeToString(sign(h, e.credential.ServerKey, e.transcript+signed)), nil
}

// echoes reports whether the second round's message repeats the header and the nonce of the first.
func (e *Exchange) echoes(message string) bool {
	fields := strings.Split(message, ",")
	if len(fields) < 2 {
		return false
	}
	sameHeader := fields[0] == "c="+base64.StdEncoding.EncodeToString([]byte(e.header))
	sameNonce := fields[1] == "r="+e.nonce || fields[1] == "r="+e.clientNonce+e.nonce
	return sameHeader && sameNonce
}

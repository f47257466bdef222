package peer

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"io"
	"net"
)

const (
	// MaxSecrets is the old secret and the new one, while the cluster goes from one to the other.
	MaxSecrets = 2

	// proofMark opens the exchange of proofs. As a frame size it is far over a
	// hello's limit, so a node without a secret hangs up at once.
	proofMark = "ebb1"
	nonceSize = 32
)

// ErrUnproven means that the other end is not of this cluster, or is set up differently.
var ErrUnproven = errors.New("the two nodes do not have the same cluster secret")

// proveFirst is the dialler's part, and returns the secret that both ends have. The answerer proves itself last,
// so a stranger who connects gets nothing to try guesses against. A second secret is tried only after the first
// was refused. A node of level 1 has hung up by then, so it reads nothing that it does not know.
func proveFirst(socket net.Conn, secrets []string, session []byte) (string, error) {
	ours := nonce()
	theirs, err := exchange(socket, append([]byte(proofMark), ours...), nonceSize)
	if err != nil {
		return "", err
	}
	for attempt, secret := range secrets {
		proof, err := exchange(socket, sign(secret, "dialler", session, ours, theirs), sha256.Size)
		if err != nil {
			return "", whyUnproven(attempt, err)
		}
		if hmac.Equal(proof, sign(secret, "answerer", session, ours, theirs)) {
			return secret, nil
		}
	}
	return "", ErrUnproven
}

// proveSecond is the answerer's part.
func proveSecond(socket net.Conn, secrets []string, session []byte) (string, error) {
	opening := make([]byte, len(proofMark)+nonceSize)
	if _, err := io.ReadFull(socket, opening); err != nil {
		return "", err
	}
	if opening[0] == BeginsTLS {
		return "", errors.New("the other node has tried TLS, which this one lacks; if that node is in transition, it goes on without")
	}
	if string(opening[:len(proofMark)]) != proofMark {
		return "", ErrUnproven
	}
	theirs, ours := opening[len(proofMark):], nonce()
	// A wrong proof is the refusal. It lets the dialler try its other secret, or name the cause.
	refusal := make([]byte, sha256.Size)
	say := ours
	for attempt := range MaxSecrets {
		proof, err := exchange(socket, say, sha256.Size)
		if err != nil {
			return "", whyUnproven(attempt, err)
		}
		for _, secret := range secrets {
			if hmac.Equal(proof, sign(secret, "dialler", session, theirs, ours)) {
				_, err = socket.Write(sign(secret, "answerer", session, theirs, ours))
				return secret, err
			}
		}
		say = refusal
	}
	_, _ = socket.Write(refusal) // The dialler may have gone.
	return "", ErrUnproven
}

// whyUnproven blames the secret for a connection that ends after a proof was refused.
func whyUnproven(attempt int, err error) error {
	if attempt > 0 {
		return ErrUnproven
	}
	return err
}

func sign(secret, role string, parts ...[]byte) []byte {
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write([]byte(role))
	for _, part := range parts {
		mac.Write(part)
	}
	return mac.Sum(nil)
}

func nonce() []byte {
	b := make([]byte, nonceSize)
	rand.Read(b)
	return b
}

func exchange(socket net.Conn, send []byte, expect int) ([]byte, error) {
	if _, err := socket.Write(send); err != nil {
		return nil, err
	}
	reply := make([]byte, expect)
	_, err := io.ReadFull(socket, reply)
	return reply, err
}

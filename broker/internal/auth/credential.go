package auth

import (
	"crypto/hmac"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"crypto/sha512"
	"errors"
	"hash"

	"github.com/ebb/ebb/internal/metadata"
)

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
		Mechanism:  m,
		Iterations: iterations,
		Salt:       salt,
		StoredKey:  digest(h, sign(h, salted, "Client Key")),
		ServerKey:  sign(h, salted, "Server Key"),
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

package auth

import (
	"crypto/sha256"
	"crypto/sha3"
	"encoding/binary"
	"fmt"
	"math/big"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/ebb/ebb/internal/metadata"
)

const (
	base32Digits = "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567"
	base36Digits = "0123456789abcdefghijklmnopqrstuvwxyz"
)

// decoy stands in for a credential that does not exist. No password fits it.
//
// SCRAM shows the salt and the iterations to anyone, and each tool that sets a
// password has habits of its own. So a decoy has the shape of a real credential,
// and its salt follows from the name and the cluster's secret key.
func (l *Logins) decoy(state *metadata.State, name string, m metadata.Mechanism) metadata.Credential {
	key := state.DecoyKey
	if key == nil {
		key = l.key
	}
	seed := sign(sha256.New, key, "decoy of "+name)
	model := modelFor(state.Users, m, binary.BigEndian.Uint64(seed))
	salt := sha3.SumSHAKE256(fmt.Append(seed, m), len(model.Salt))
	digits := alphabetOf(model.Salt)
	switch {
	case digits == base36Digits && len(model.Salt) <= 26:
		salt = kafkaSalt(salt)
	case digits != "":
		source := rand.New(rand.NewChaCha8(sha256.Sum256(salt)))
		for i := range salt {
			salt[i] = digits[source.IntN(len(digits))]
		}
	}
	return metadata.Credential{Mechanism: m, Iterations: model.Iterations, Salt: salt}
}

// kafkaSalt is written as Kafka's tools write theirs: a number of 130 bits in base 36.
func kafkaSalt(seed []byte) []byte {
	bits := sha256.Sum256(seed)
	number := new(big.Int).SetBytes(bits[:])
	return number.Rsh(number, 256-130).Append(nil, 36)
}

// modelFor draws a real credential. Each user has a lot of its own, so that a
// user who comes or goes changes the draw for few names.
func modelFor(users []*metadata.User, m metadata.Mechanism, seed uint64) metadata.Credential {
	model := metadata.Credential{Iterations: metadata.MinIterations, Salt: []byte(base32Digits[:26])} // as Credentials makes them
	var highest uint64
	for _, user := range users {
		lot := rand.NewPCG(seed, user.Since).Uint64()
		i := slices.IndexFunc(user.Credentials, func(c metadata.Credential) bool { return c.Mechanism == m })
		if i >= 0 && lot >= highest {
			model = user.Credentials[i]
			highest = lot
		}
	}
	return model
}

// alphabetOf returns the digits in which a salt is written, or nothing if it is plain bytes.
func alphabetOf(salt []byte) string {
	for _, digits := range []string{
		"0123456789abcdef",
		base32Digits, // ebb's first admin
		base36Digits, // Kafka's tools
		base36Digits + "ABCDEFGHIJKLMNOPQRSTUVWXYZ",
	} {
		if strings.Trim(string(salt), digits) == "" {
			return digits
		}
	}
	return ""
}

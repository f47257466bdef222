package keyring

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"crypto/x509"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/ebb/ebb/client/api"
)

// Inventory lists the certificates and the authorities, and counts the secrets.
func (k *Keys) Inventory(now time.Time) api.NodeSecurity {
	found := api.NodeSecurity{Certificates: []api.Certificate{}, Authorities: []api.Certificate{}, Secrets: len(k.Secrets)}
	for _, name := range slices.Sorted(maps.Keys(k.Pairs)) {
		found.Certificates = append(found.Certificates, document(pairFlag(name, "cert"), k.Pairs[name].Chain[0]))
	}
	for flag, authorities := range k.authorities {
		for _, certificate := range authorities.List {
			found.Authorities = append(found.Authorities, document(flag, certificate))
		}
	}
	pool := cmp.Or(k.Members.Pool, k.Roots.Pool)
	if pool == nil {
		return found
	}
	flag := rootsFlag
	if pool == k.Members.Pool {
		flag = membersFlag
	}
	if issuer := k.authorityIn(pool, now); issuer != nil && !issuer.Equal(k.Pairs[Own].Chain[0]) {
		found.Issuer = new(document(flag, issuer))
	}
	return found
}

func document(flag string, c *x509.Certificate) api.Certificate {
	return api.Certificate{
		Flag:        flag,
		Subject:     c.Subject.String(),
		Serial:      Serial(c),
		Fingerprint: fmt.Sprintf("%X", sha256.Sum256(c.Raw)),
		Expires:     c.NotAfter.UTC(),
	}
}

// Seal is the same on two nodes only if they have the same secrets. Like a proof, it may go only to a node that this one has dialled.
func (k *Keys) Seal(nonce string) []byte {
	seal := []byte("seal " + nonce)
	for _, secret := range slices.Sorted(slices.Values(k.Secrets)) {
		mac := hmac.New(sha256.New, []byte(secret))
		mac.Write(seal)
		seal = mac.Sum(nil)
	}
	return seal
}

package keyring

import (
	"crypto/x509"
	"maps"
	"slices"
	"time"
)

// longestWarning is how long before its end a certificate of a long life is warned of.
const longestWarning = 30 * 24 * time.Hour

// Expiry is the certificate of a flag that the node will miss first.
type Expiry struct {
	Flag        string
	Certificate *x509.Certificate
	// Shown means that the node shows it, and does not merely trust it.
	Shown bool
}

// Near reports whether it is time to warn. Tools renew a certificate when a third of its life
// is left, so a quarter means that they have not.
func (e Expiry) Near(now time.Time) bool {
	life := e.Certificate.NotAfter.Sub(e.Certificate.NotBefore)
	return e.Certificate.NotAfter.Sub(now) < min(longestWarning, life/4)
}

// Expiries has one for each certificate, with its intermediates, and one for each file of authorities.
func (k *Keys) Expiries(now time.Time) []Expiry {
	var all []Expiry
	for _, name := range slices.Sorted(maps.Keys(k.Pairs)) {
		all = append(all, Expiry{Flag: pairFlag(name, "cert"), Certificate: slices.MinFunc(k.Pairs[name].Chain, byExpiry), Shown: true})
	}
	for flag, authorities := range k.authorities {
		// A bundle may hold authorities that nobody needs, so the node's own counts if it is among them.
		if own := k.authorityIn(authorities.Pool, now); own != nil {
			all = append(all, Expiry{Flag: flag, Certificate: own})
		} else if len(authorities.List) > 0 {
			all = append(all, Expiry{Flag: flag, Certificate: slices.MinFunc(authorities.List, byExpiry)})
		}
	}
	return all
}

// authorityIn returns the authority that vouches longest for the node's own certificate, or nil if none does.
func (k *Keys) authorityIn(pool *x509.CertPool, now time.Time) *x509.Certificate {
	if len(k.Pairs[Own].Chain) == 0 {
		return nil
	}
	ways, err := k.ways(pool, x509.ExtKeyUsageServerAuth, now)
	if err != nil {
		return nil
	}
	var ends []*x509.Certificate
	for _, way := range ways {
		ends = append(ends, way[len(way)-1])
	}
	return slices.MaxFunc(ends, byExpiry)
}

func byExpiry(a, b *x509.Certificate) int { return a.NotAfter.Compare(b.NotAfter) }

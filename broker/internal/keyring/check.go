package keyring

import (
	"cmp"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ebb/ebb/internal/peer"
)

// Surroundings are what files are judged by, besides each other.
type Surroundings struct {
	// Hosts has those that each of the Pairs must name.
	Hosts map[string][]Host
	// Alone means that the node has no other to be cut off from, or has yet to join.
	Alone bool
	Now   time.Time
}

// Host is one that the node advertises, with the flag that says so.
type Host struct{ Name, Flag string }

// change leads from the keys that are in use to the next, which differ in one source.
type change struct {
	Surroundings
	from, to *Keys
	// offered is what all the files hold together, as far as they can be read.
	offered *Keys
}

// checkPair finds what would fail every connection to a port.
func (c change) checkPair(listener string) error {
	leaf := c.to.Pairs[listener].Chain[0]
	switch {
	case c.Now.After(leaf.NotAfter):
		return fmt.Errorf("the certificate expired at %s", stamp(leaf.NotAfter))
	case c.Now.Before(leaf.NotBefore):
		return fmt.Errorf("the certificate is not valid before %s", stamp(leaf.NotBefore))
	}
	for _, host := range c.Hosts[listener] {
		if err := leaf.VerifyHostname(host.Name); err != nil {
			return fmt.Errorf("the certificate does not name %s, which this node advertises (%w); "+
				"add it to the subjectAltName, or change %s", host.Name, err, host.Flag)
		}
	}
	return nil
}

// checkVouched takes the node's own authorities for those of the other nodes. It leaves a listener's certificate alone,
// and that of a lone node which has named no authority, since only their clients need to trust them.
func (c change) checkVouched(listener string) error {
	namesNone := c.to.Roots.Pool == nil && c.to.Members.Pool == nil
	if listener != Own || (c.Alone && namesNone) {
		return nil
	}
	if err := c.to.vouch(c.Now); err != nil {
		return fmt.Errorf("other nodes would not trust the certificate (%w); first give every node its authority", err)
	}
	return nil
}

// checkAuthorities keeps the authority of the node's own certificate. A lone node may replace both at once.
func (c change) checkAuthorities() error {
	if err := c.checkApart(); err != nil {
		return err
	}
	err := c.to.vouch(c.Now)
	noWorse := err == nil || c.from.vouch(c.Now) != nil
	together := c.Alone && c.offered.vouch(c.Now) == nil
	if noWorse || together {
		return nil
	}
	return fmt.Errorf("the node's own certificate would not be trusted (%w); keep its authority in the file until no node needs it", err)
}

// checkApart keeps the authorities of clients from being those of nodes, or signed by them.
func (c change) checkApart() error {
	if c.to.Members.Pool == nil {
		return nil
	}
	for _, authority := range c.to.Clients.List {
		_, err := peer.Verify([]*x509.Certificate{authority}, c.to.Members.Pool, x509.ExtKeyUsageAny, c.Now)
		if err == nil {
			return fmt.Errorf("%s vouches for %.100q of %s, so any of its clients could act as a node; give clients an authority of their own",
				membersFlag, authority.Subject, clientsFlag)
		}
	}
	return nil
}

func (c change) checkSecrets() error {
	kept := slices.ContainsFunc(c.to.Secrets, func(secret string) bool { return slices.Contains(c.from.Secrets, secret) })
	if kept || c.Alone {
		return nil
	}
	return errors.New("the file has no secret that is in use, so the node would cut itself off; " +
		"first give every node the old and the new one, on two lines")
}

// vouch says why a node with the same authorities would not talk to this one.
func (k *Keys) vouch(now time.Time) error {
	_, err := k.ways(cmp.Or(k.Roots.Pool, k.Members.Pool), x509.ExtKeyUsageServerAuth, now)
	if err != nil || k.Members.Pool == nil {
		return err
	}
	_, asServer := k.ways(k.Members.Pool, x509.ExtKeyUsageServerAuth, now)
	_, asClient := k.ways(k.Members.Pool, x509.ExtKeyUsageClientAuth, now)
	return cmp.Or(asServer, asClient)
}

// ways lists those from the node's own certificate to one of the authorities.
func (k *Keys) ways(authorities *x509.CertPool, usage x509.ExtKeyUsage, now time.Time) ([][]*x509.Certificate, error) {
	return peer.Verify(k.Pairs[Own].Chain, authorities, usage, now)
}

package keyring

import (
	"crypto/x509"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/ebb/ebb/internal/units"
)

// maxDescribed keeps a bundle of public authorities from filling a line of the log.
const maxDescribed = 4

// Describe says what is in use. Of the secrets it gives only their number.
func (k *Keys) Describe() string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(k.Pairs)) {
		parts = append(parts, pairFlag(name, "cert")+": "+describeCertificate(k.Pairs[name].Chain[0]))
	}
	if len(parts) == 0 {
		parts = append(parts, "no certificate")
	}
	for flag, authorities := range k.authorities {
		parts = append(parts, flag+": "+authorities.describe())
	}
	return strings.Join(append(parts, k.describeSecrets()), "; ")
}

// authorities yields those that were given, with their flags.
func (k *Keys) authorities(yield func(string, Authorities) bool) {
	given := map[string]Authorities{rootsFlag: k.Roots, membersFlag: k.Members, clientsFlag: k.Clients}
	for _, flag := range slices.Sorted(maps.Keys(given)) {
		if given[flag].Pool != nil && !yield(flag, given[flag]) {
			return
		}
	}
}

func (k *Keys) describeSecrets() string { return units.Count(len(k.Secrets), "cluster secret") }

func (a Authorities) describe() string {
	if len(a.List) == 0 {
		return "a pool of authorities"
	}
	var parts []string
	for _, certificate := range a.List[:min(len(a.List), maxDescribed)] {
		parts = append(parts, describeCertificate(certificate))
	}
	if more := len(a.List) - maxDescribed; more > 0 {
		parts = append(parts, fmt.Sprintf("%d more", more))
	}
	return strings.Join(parts, " and ")
}

func describeCertificate(c *x509.Certificate) string {
	return fmt.Sprintf("%.100q (serial %s, expires %s)", c.Subject, Serial(c), stamp(c.NotAfter))
}

// Serial writes a certificate's serial number as `openssl x509 -serial` does.
func Serial(c *x509.Certificate) string { return fmt.Sprintf("%02X", c.SerialNumber.Bytes()) }

func stamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }

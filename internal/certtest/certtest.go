// Package certtest makes certificates and authorities for tests.
package certtest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"slices"
	"testing"
	"time"
)

// Certificate is one with its key, as TLS takes them and as PEM.
type Certificate struct {
	TLS       *tls.Certificate
	Cert, Key []byte
}

// Authority returns a new one that is valid for a year, unless the edits change that.
func Authority(t testing.TB, name string, edits ...func(*x509.Certificate)) Certificate {
	template := &x509.Certificate{Subject: pkix.Name{CommonName: name}, IsCA: true, BasicConstraintsValid: true}
	return create(t, template, nil, edits)
}

// Issue returns a certificate for 127.0.0.1 that is valid for a year, unless the edits change that.
func (c Certificate) Issue(t testing.TB, edits ...func(*x509.Certificate)) Certificate {
	template := &x509.Certificate{Subject: pkix.Name{CommonName: "node"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	return create(t, template, c.TLS, edits)
}

// Valid is the edit that sets a certificate's life, counted from now.
func Valid(from, to time.Duration) func(*x509.Certificate) {
	return func(c *x509.Certificate) {
		c.NotBefore = time.Now().Add(from)
		c.NotAfter = time.Now().Add(to)
	}
}

// create signs with the new key itself if there is no issuer.
func create(t testing.TB, template *x509.Certificate, issuer *tls.Certificate, edits []func(*x509.Certificate)) Certificate {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	Valid(-time.Hour, 365*24*time.Hour)(template)
	for _, edit := range edits {
		edit(template)
	}
	if issuer == nil {
		issuer = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, issuer.Leaf, key.Public(), issuer.PrivateKey)
	must(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	must(t, err)
	made := Certificate{
		Cert: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}),
		Key:  pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}),
	}
	pair, err := tls.X509KeyPair(made.Cert, made.Key)
	must(t, err)
	made.TLS = &pair
	return made
}

// Pool trusts the authorities.
func Pool(authorities ...Certificate) *x509.CertPool {
	pool := x509.NewCertPool()
	for _, authority := range authorities {
		pool.AddCert(authority.TLS.Leaf)
	}
	return pool
}

// Write replaces a file with the parts, in one step.
func Write(t testing.TB, path string, parts ...[]byte) {
	must(t, os.WriteFile(path+".new", slices.Concat(parts...), 0o600))
	must(t, os.Rename(path+".new", path))
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

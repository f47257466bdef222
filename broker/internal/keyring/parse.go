package keyring

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/ebb/ebb/internal/peer"
)

const (
	// MinSecret keeps out a secret that someone who has overheard a proof could guess.
	MinSecret = 16
	// maxSecret tells a secret from a file that was named by mistake.
	maxSecret = 1024
)

// NewPair parses the chain of a certificate.
func NewPair(certificate *tls.Certificate) (Pair, error) {
	chain, err := x509.ParseCertificates(slices.Concat(certificate.Certificate...))
	if err == nil && len(chain) == 0 {
		err = errors.New("there is no certificate")
	}
	return Pair{TLS: certificate, Chain: chain}, err
}

func parsePair(certificate, key []byte) (Pair, error) {
	if _, err := certificateBlocks(certificate); err != nil {
		return Pair{}, err
	}
	pair, err := tls.X509KeyPair(certificate, key)
	if err != nil {
		return Pair{}, err
	}
	return NewPair(&pair)
}

// parseAuthorities passes over a certificate that Go cannot use, as public bundles have some.
func parseAuthorities(data []byte) (Authorities, error) {
	blocks, err := certificateBlocks(data)
	if err != nil {
		return Authorities{}, err
	}
	found := Authorities{Pool: x509.NewCertPool()}
	var unusable error
	for _, block := range blocks {
		certificate, err := x509.ParseCertificate(block)
		if err != nil {
			unusable = err
			continue
		}
		found.Pool.AddCert(certificate)
		found.List = append(found.List, certificate)
	}
	if len(found.List) == 0 {
		return Authorities{}, unusable
	}
	return found, nil
}

// certificateBlocks refuses a file that is cut short, of which package pem would return the first part without a word.
func certificateBlocks(data []byte) ([][]byte, error) {
	var blocks [][]byte
	for block, rest := pem.Decode(data); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == "CERTIFICATE" {
			blocks = append(blocks, block.Bytes)
		}
	}
	switch begun := bytes.Count(data, []byte("-----BEGIN CERTIFICATE-----")); {
	case begun == 0:
		return nil, errors.New("the file holds no certificate in PEM form")
	case begun != len(blocks):
		return nil, errors.New("a certificate in the file is cut short or damaged, or does not begin on a line of its own")
	}
	return blocks, nil
}

// parseSecrets takes a secret from each line that is not blank.
func parseSecrets(data []byte) ([]string, error) {
	var secrets []string
	for line := range strings.Lines(string(data)) {
		secret := strings.TrimRight(line, "\r\n")
		switch {
		case len(secret) > maxSecret || strings.ContainsAny(secret, "\r\x00"):
			return nil, fmt.Errorf("a secret is one line of UTF-8, of %d bytes at most", maxSecret)
		case strings.TrimSpace(secret) == "" || slices.Contains(secrets, secret):
			continue
		case len(secret) < MinSecret:
			return nil, fmt.Errorf("a secret has fewer than %d bytes; make one with `openssl rand -hex 32`", MinSecret)
		}
		secrets = append(secrets, secret)
	}
	switch {
	case len(secrets) == 0:
		return nil, errors.New("the secret is empty")
	case len(secrets) > peer.MaxSecrets:
		return nil, fmt.Errorf("the file has %d lines; it holds one secret, or the old and the new one", len(secrets))
	}
	return secrets, nil
}

package main

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/ebb/ebb/broker"
	"github.com/ebb/ebb/client"
	"github.com/ebb/ebb/cmd/ebb/internal/flags"
)

// maxSecret fits a login's frame, and tells a secret from a file that was named by mistake.
const maxSecret = 1024

// secret comes from a file or a variable. It has no flag of its own, because
// every user of a machine can read a command line.
type secret struct{ flag, variable, file string }

func newSecret(set *pflag.FlagSet, name, usage string) *secret {
	s := &secret{flag: name + "-file", variable: "EBB_" + strings.ToUpper(strings.ReplaceAll(name, "-", "_"))}
	set.Var(flags.Value(&s.file, "FILE", "", flags.Path), s.flag, fmt.Sprintf("holds %s (or set %s)", usage, s.variable))
	return s
}

// read returns nothing if the secret is not given. A file beats the variable.
func (s *secret) read() (string, error) {
	if text := os.Getenv(s.variable); s.file == "" && text == "" {
		return "", nil
	} else if s.file == "" {
		return readSecret(s.variable, strings.NewReader(text))
	}
	file, err := os.Open(s.file)
	if err != nil {
		// Without the path, which may be the secret itself, typed in the wrong place.
		return "", usagef("--%s: cannot open the file: %w", s.flag, errors.Unwrap(err))
	}
	defer file.Close()
	return readSecret("--"+s.flag, file)
}

// readSecret drops what editors and echo add: a byte order mark and the end of the line.
func readSecret(origin string, from io.Reader) (string, error) {
	data, err := io.ReadAll(io.LimitReader(from, 2*maxSecret))
	text := strings.TrimRight(strings.TrimPrefix(string(data), "\uFEFF"), "\r\n")
	switch {
	case err != nil:
		return "", usagef("%s: %w", origin, err)
	case text == "":
		return "", usagef("%s: the secret is empty", origin)
	case len(text) > maxSecret || strings.ContainsAny(text, "\r\n\x00"):
		return "", usagef("%s: a secret is one line of UTF-8, of %d bytes at most", origin, maxSecret)
	}
	return text, nil
}

// authorities returns nil for no file.
func authorities(flag, file string) (*x509.CertPool, error) {
	if file == "" {
		return nil, nil
	}
	data, err := os.ReadFile(file)
	if err != nil {
		return nil, usagef("--%s: %w", flag, err)
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(withoutBOM(data)) {
		return nil, usagef("--%s: %s holds no certificate in PEM form", flag, file)
	}
	return pool, nil
}

// loadClientCertificate leaves the paths out of its errors, since one may be a key that was typed in the wrong place.
func loadClientCertificate(config *tls.Config, certFile, keyFile string) error {
	cert, certErr := os.ReadFile(certFile)
	key, keyErr := os.ReadFile(keyFile)
	if err := cmp.Or(certErr, keyErr); err != nil {
		return usagef("cannot open the file of --client-cert or --client-key: %w", errors.Unwrap(err))
	}
	pair, err := tls.X509KeyPair(withoutBOM(cert), withoutBOM(key))
	if err != nil {
		return usagef("--client-cert and --client-key: %w", err)
	}
	config.Certificates = []tls.Certificate{pair}
	// Go would keep back a certificate that the node does not trust, and nobody would learn why the login fails.
	config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &pair, nil }
	return nil
}

// withoutBOM drops byte order marks, of which files that were joined may have several.
func withoutBOM(pem []byte) []byte { return bytes.ReplaceAll(pem, []byte("\uFEFF"), nil) }

// loginFlags adds the flags for TLS and login, and returns what applies them.
func loginFlags(set *pflag.FlagSet) func(*client.Config) error {
	var user, ca, cert, key string
	encrypt := set.Bool("tls", false, "connect with TLS, trusting the system's authorities")
	set.Var(flags.Value(&ca, "FILE", "", flags.Path), "tls-ca", "connect with TLS, trusting the certificates in this file")
	set.StringVar(&user, "user", "", "`NAME` to log in with")
	password := newSecret(set, "password", "that user's password")
	set.Var(flags.Value(&cert, "FILE", "", flags.Path), "client-cert", "connect with TLS, and log in with this certificate")
	set.Var(flags.Value(&key, "FILE", "", flags.Path), "client-key", "its private key (default: the certificate's file)")
	flags.Rivals(set, "user", "client-cert")
	return func(cfg *client.Config) (err error) {
		if *encrypt || ca != "" || cert != "" {
			cfg.TLS = &tls.Config{MinVersion: tls.VersionTLS12}
			cfg.TLS.RootCAs, err = authorities("tls-ca", ca)
			if err != nil {
				return err
			}
		}
		switch {
		case cert != "":
			return loadClientCertificate(cfg.TLS, cert, cmp.Or(key, cert))
		case key != "" && user == "":
			return usagef("--client-key needs --client-cert")
		}
		cfg.User = user
		if user == "" {
			return nil
		}
		cfg.Password, err = password.read()
		if err == nil && cfg.Password == "" {
			return usagef("--user needs a password, in --password-file or EBB_PASSWORD")
		}
		return err
	}
}

// securityFlags adds a node's flags for security, and returns what applies them.
func securityFlags(set *pflag.FlagSet, s *broker.Security) func() error {
	file := func(name *string, flag, usage string) {
		set.Var(flags.Value(name, "FILE", "", flags.Path), flag, usage)
	}
	file(&s.CertFile, "tls-cert", "the node's certificate; both ports then speak TLS only")
	file(&s.KeyFile, "tls-key", "its private key")
	file(&s.RootCAFile, "tls-ca", "vouches for the other nodes' certificates (default: --peer-ca, else the system's)")
	file(&s.PeerCAFile, "peer-ca", "lets in nodes by mutual TLS, and turns on logins")
	file(&s.ClientCAFile, "client-ca", "logs in a client that has a certificate of these authorities, as the user of its common name")
	shared := newSecret(set, "cluster-secret", "the secret that lets in nodes, and turns on logins")
	admin := newSecret(set, "admin-password", `the password of "admin", who is created if there is no user yet`)
	set.BoolVar(&s.ResetAdmin, "reset-admin", false, `give "admin" that password, and all rights, even if there are users`)
	set.BoolVar(&s.Insecure, "insecure", false, "listen beyond loopback without logins")
	var waived []string
	set.Var(flags.List(&waived, "logins,tls", flags.OneOf("logins", "tls")),
		"transitional", "also serve those who lack these, while a running cluster is being secured")
	set.BoolVar(&s.Reopen, "reopen", false, "let --transitional open a cluster that has been closed")
	flags.TypedOnly(set, "reset-admin", "insecure", "reopen")
	return func() error {
		s.Transitional = broker.Transition{Logins: slices.Contains(waived, "logins"), TLS: slices.Contains(waived, "tls")}
		var sharedErr, adminErr error
		// The node reads the secret's file itself, since it watches it.
		s.ClusterSecretFile = shared.file
		if shared.file == "" {
			s.ClusterSecret, sharedErr = shared.read()
		}
		s.AdminPassword, adminErr = admin.read()
		return errors.Join(sharedErr, adminErr)
	}
}

package testbed

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/scram"
)

// access is what nodes and clients need to be let in. In the zero value, that is nothing.
type access struct {
	tls            *tls.Config
	user, password string
	// environment has it all as variables, for `ebb serve` and the other commands.
	environment []string
}

// secure makes a certificate, a cluster secret and the admin's password. It keeps its files in dir.
func secure(dir string) (access, error) {
	certPath, keyPath := filepath.Join(dir, "cert.pem"), filepath.Join(dir, "key.pem")
	cert, key, err := selfSigned()
	if err != nil {
		return access{}, err
	}
	a := access{tls: &tls.Config{RootCAs: x509.NewCertPool()}, user: "admin", password: rand.Text()}
	a.tls.RootCAs.AppendCertsFromPEM(cert)
	a.environment = []string{
		"EBB_TLS_CERT=" + certPath,
		"EBB_TLS_KEY=" + keyPath,
		"EBB_TLS_CA=" + certPath,
		"EBB_CLUSTER_SECRET=" + rand.Text(),
		"EBB_ADMIN_PASSWORD=" + a.password,
		"EBB_USER=" + a.user,
		"EBB_PASSWORD=" + a.password,
	}
	return a, errors.Join(os.WriteFile(certPath, cert, 0o600), os.WriteFile(keyPath, key, 0o600))
}

// selfSigned returns a certificate for the loopback address and its key, both as PEM.
func selfSigned() (cert, key []byte, err error) {
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	template := &x509.Certificate{NotAfter: time.Now().AddDate(1, 0, 0), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	cert, certErr := x509.CreateCertificate(rand.Reader, template, template, private.Public(), private)
	key, keyErr := x509.MarshalPKCS8PrivateKey(private)
	cert = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert})
	key = pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})
	return cert, key, errors.Join(certErr, keyErr)
}

// LogIn has the cluster's own clients and commands use TLS and the admin's login from now on, for a cluster that is secured
// while it runs. caFile must name the authorities of trust. Nothing else may use the cluster meanwhile.
func (c *Cluster) LogIn(trust *tls.Config, caFile, password string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.access = access{tls: trust, user: "admin", password: password}
	c.access.environment = []string{"EBB_TLS_CA=" + caFile, "EBB_USER=" + c.access.user, "EBB_PASSWORD=" + password}
	for _, admin := range c.clients {
		admin.Close()
	}
	clear(c.clients)
}

// Login returns the options with which a Kafka client is let in as the admin.
func (c *Cluster) Login() []kgo.Opt {
	if c.access.tls == nil {
		return nil
	}
	login := scram.Auth{User: c.access.user, Pass: c.access.password}
	return []kgo.Opt{kgo.DialTLSConfig(c.access.tls), kgo.SASL(login.AsSha512Mechanism())}
}

// do sends a request as the admin, on a connection of its own. An idle one would count among the node's open files.
func (a access) do(request *http.Request) (*http.Response, error) {
	if a.tls != nil {
		request.URL.Scheme = "https"
		request.SetBasicAuth(a.user, a.password)
	}
	transport := &http.Transport{TLSClientConfig: a.tls, DisableKeepAlives: true}
	return transport.RoundTrip(request)
}

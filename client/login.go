package client

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
)

// kafkaLogin uses PLAIN inside TLS, since it works with a credential of either mechanism.
func (cfg Config) kafkaLogin() []kgo.Opt {
	switch {
	case cfg.User == "":
		return nil
	case cfg.TLS != nil:
		return []kgo.Opt{kgo.SASL(plain.Auth{User: cfg.User, Pass: cfg.Password}.AsMechanism())}
	}
	return []kgo.Opt{kgo.SASL(scram.Auth{User: cfg.User, Pass: cfg.Password}.AsSha512Mechanism())}
}

// self is the User, or else the common name of the certificate.
func (cfg Config) self() string {
	if cfg.User != "" || cfg.TLS == nil || len(cfg.TLS.Certificates) == 0 || cfg.TLS.Certificates[0].Leaf == nil {
		return cfg.User
	}
	return cfg.TLS.Certificates[0].Leaf.Subject.CommonName
}

// whyHungUp asks over HTTP what Kafka's protocol can only say by closing the
// connection: that TLS or a login is missing. It returns nil if neither is.
func (c *Client) whyHungUp() error {
	ctx, cancel := context.WithTimeout(context.Background(), dialTimeout)
	defer cancel()
	if _, err := c.WhoAmI(ctx); errors.Is(err, ErrLogin) || errors.Is(err, ErrDenied) {
		return err
	}
	return nil
}

// accessFailure returns nil for a code that is not about logins or rights.
func (c *Client) accessFailure(subject string, code *kerr.Error) error {
	switch code.Code {
	case kerr.SaslAuthenticationFailed.Code:
		return failf(ErrLogin, "wrong user name or password")
	case kerr.IllegalSaslState.Code:
		return failf(ErrDenied, "this cluster or listener takes no logins from Kafka clients: leave out the user")
	case kerr.SecurityDisabled.Code:
		return failf(ErrDenied, "this cluster has no logins, and so no users or ACLs")
	case kerr.TopicAuthorizationFailed.Code, kerr.GroupAuthorizationFailed.Code, kerr.ClusterAuthorizationFailed.Code,
		kerr.TransactionalIDAuthorizationFailed.Code:
		return failf(ErrDenied, "%s: no ACL allows that to %s (%s)", subject, userSubject(c.self), code.Message)
	}
	return nil
}

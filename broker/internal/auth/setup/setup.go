// Package setup settles, when a node starts, whether anybody could log in to it. It stores the cluster's
// first admin and its decoy key, and warns of a node that is open to others. Logins are package auth's.
package setup

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"time"

	"github.com/ebb/ebb/broker/internal/audit"
	"github.com/ebb/ebb/broker/internal/auth"
	"github.com/ebb/ebb/broker/internal/membership"
	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/quorum"
	"github.com/ebb/ebb/internal/release"
)

const (
	// firstAdmin is the user that Config.AdminPassword is for.
	firstAdmin = "admin"
	// retryPause lies between two attempts to have a command committed.
	retryPause = 100 * time.Millisecond
)

// Config is what the operator has said of a node's security.
type Config struct {
	// Secured means that clients must log in.
	Secured bool
	// Encrypted means that Exposed speaks TLS.
	Encrypted bool
	// Exposed is an address of the node that other machines can reach, or empty if there is none.
	Exposed string
	// Insecure lets a node that is not secured serve a cluster that has users.
	Insecure bool
	// AdminPassword is for a cluster that has no user yet, or with ResetAdmin for any.
	AdminPassword string
	ResetAdmin    bool
	Trail         *audit.Trail
	Logger        *slog.Logger
}

// Mismatch says why a Config does not fit the cluster that the node has joined.
type Mismatch string

func (m Mismatch) Error() string { return string(m) }

// Settle must return before any client is served. Whether clients must log in
// does not depend on it: a secured node with no user yet lets nobody in.
func Settle(ctx context.Context, member *membership.Membership, cfg Config) error {
	state := member.Quorum.State()
	hasUsers := len(state.Users) > 0
	warnIfExposed(cfg)
	if !cfg.Secured {
		if hasUsers && !cfg.Insecure {
			return Mismatch("this cluster has users; give --cluster-secret-file or --peer-ca like the others, or open it to all with --insecure")
		}
		return nil
	}
	if err := storeDecoyKey(ctx, member); err != nil {
		return err
	}
	switch {
	case hasUsers && !cfg.ResetAdmin:
		return nil
	case cfg.AdminPassword != "":
		return storeAdmin(ctx, member, cfg)
	case len(state.Members()) == 1:
		return Mismatch("nobody could log in to this cluster; give its first admin a password with --admin-password-file")
	}
	cfg.Logger.Warn("nobody can log in until a node starts with --admin-password-file")
	return nil
}

func warnIfExposed(cfg Config) {
	switch {
	case cfg.Exposed == "":
	case !cfg.Secured:
		cfg.Logger.Warn("this node has no logins: anyone who can reach it can read and change everything", "listen", cfg.Exposed)
	case !cfg.Encrypted:
		cfg.Logger.Warn("this node has no TLS: records, and the passwords of HTTP and SASL PLAIN, cross the network readable",
			"listen", cfg.Exposed)
	}
}

// storeDecoyKey gives the cluster a key if it has none, and may have one.
func storeDecoyKey(ctx context.Context, member *membership.Membership) error {
	state := member.Quorum.State()
	if state.DecoyKey != nil || !state.Level.Has(release.DecoyKey) {
		return nil
	}
	return insist(ctx, member, metadata.Command{SetDecoyKey: []byte(rand.Text())})
}

func storeAdmin(ctx context.Context, member *membership.Membership, cfg Config) error {
	credentials, err := auth.Credentials(cfg.AdminPassword)
	if err != nil {
		return err
	}
	change := &metadata.ChangeAccess{
		User:    firstAdmin,
		Set:     credentials,
		Grant:   []metadata.ACL{metadata.AdminACL(firstAdmin)},
		IfFirst: !cfg.ResetAdmin,
	}
	if err := insist(ctx, member, metadata.Command{ChangeAccess: change}); err != nil {
		return err
	}
	why := "as the first admin"
	if cfg.ResetAdmin {
		why = "with all rights, by --reset-admin"
	}
	cfg.Trail.Record(audit.Source{}, audit.Event{Action: "set password", Subject: firstAdmin, Detail: why, Outcome: api.AuditDone})
	return nil
}

// insist proposes a command until the quorum answers.
func insist(ctx context.Context, member *membership.Membership, command metadata.Command) error {
	for {
		_, err := member.Quorum.Propose(ctx, command)
		if !errors.Is(err, quorum.ErrNoQuorum) {
			return err
		}
		select {
		case <-time.After(retryPause):
		case <-member.Done():
			return member.Err()
		case <-ctx.Done():
			return err
		}
	}
}

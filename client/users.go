package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/client/api"
)

// User is someone who can log in.
type User struct {
	Name string `json:"name"`
	// Admin is a user who is allowed all operations on the cluster, and whom no other ACL binds.
	Admin bool `json:"admin"`
	// Mechanisms are those that the user has a credential for. PLAIN works with either.
	Mechanisms []string `json:"mechanisms"`
}

func userSubject(name string) string { return fmt.Sprintf("user %q", name) }

func adminACL(user string) ACL {
	return ACL{User: user, Operation: "all", Resource: OnCluster, Host: everything}
}

// WhoAmI says whom the cluster takes this client for.
func (c *Client) WhoAmI(ctx context.Context) (api.Identity, error) {
	return call[api.Identity](ctx, c, request{method: http.MethodGet, path: "/v1/whoami"})
}

// Users lists the users by name.
func (c *Client) Users(ctx context.Context) ([]User, error) {
	described, err := c.admin.DescribeUserSCRAMs(ctx)
	if err != nil {
		return nil, c.kafkaFailure("listing users", err, "")
	}
	acls, err := c.ACLs(ctx, "")
	users := []User{}
	for _, name := range slices.Sorted(maps.Keys(described)) {
		u := User{Name: name, Admin: slices.Contains(acls, adminACL(name))}
		for _, info := range described[name].CredInfos {
			u.Mechanisms = append(u.Mechanisms, info.Mechanism.String())
		}
		users = append(users, u)
	}
	return users, err
}

func (c *Client) credentials(ctx context.Context, name string) ([]kadm.CredInfo, error) {
	described, err := c.admin.DescribeUserSCRAMs(ctx, name)
	return described[name].CredInfos, c.kafkaFailure(userSubject(name), cmp.Or(err, described[name].Err), "")
}

// CreateUser creates a user, or returns ErrExists. One that is no admin may do nothing until AddACLs allows it.
func (c *Client) CreateUser(ctx context.Context, name, password string, admin bool) error {
	if _, err := c.credentials(ctx, name); !errors.Is(err, ErrNotFound) {
		return cmp.Or(err, failf(ErrExists, "%s exists already", userSubject(name)))
	}
	left, err := c.ACLs(ctx, name)
	if err != nil {
		return err
	}
	if !admin && slices.Contains(left, adminACL(name)) {
		return failf(ErrRefused, "an ACL that is left over would make %s an admin: remove it with `ebb acl remove`, or give --admin",
			userSubject(name))
	}
	if err := c.storePassword(ctx, name, password); err != nil || !admin {
		return err
	}
	return c.AddACLs(ctx, adminACL(name))
}

// SetPassword replaces a user's password. Kafka connections that have logged in stay open.
func (c *Client) SetPassword(ctx context.Context, name, password string) error {
	if _, err := c.credentials(ctx, name); err != nil {
		return err
	}
	return c.storePassword(ctx, name, password)
}

func (c *Client) storePassword(ctx context.Context, name, password string) error {
	if password == "" {
		return failf(ErrInvalid, "the password is empty")
	}
	altered, err := c.admin.AlterUserSCRAMs(ctx, nil, []kadm.UpsertSCRAM{
		{User: name, Mechanism: kadm.ScramSha256, Password: password}, {User: name, Mechanism: kadm.ScramSha512, Password: password},
	})
	return c.kafkaFailure(userSubject(name), cmp.Or(err, altered[name].Err), altered[name].ErrMessage)
}

// DeleteUser deletes a user and its ACLs. Its connections end at their next request.
func (c *Client) DeleteUser(ctx context.Context, name string) error {
	if name == c.self {
		return failf(ErrRefused, "%s cannot delete itself: log in as another admin", userSubject(name))
	}
	credentials, err := c.credentials(ctx, name)
	if err != nil {
		return err
	}
	// Permissions go first and denials last, so that no step widens what the user may do.
	permissions := filterOf(name)
	permissions.PermissionType = kmsg.ACLPermissionTypeAllow
	if _, err := c.deleteACLs(ctx, permissions); err != nil {
		return err
	}
	var deletions []kadm.DeleteSCRAM
	for _, credential := range credentials {
		deletions = append(deletions, kadm.DeleteSCRAM{User: name, Mechanism: credential.Mechanism})
	}
	altered, err := c.admin.AlterUserSCRAMs(ctx, deletions, nil)
	err = c.kafkaFailure(userSubject(name), cmp.Or(err, altered[name].Err), altered[name].ErrMessage)
	if err == nil {
		_, err = c.deleteACLs(ctx, filterOf(name))
	}
	return err
}

package metadata

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// Every node holds all users and ACLs in memory, and copies the list at each change.
	maxUsers = 10_000
	maxACLs  = 100_000
	// maxAccessText bounds a name or a salt, so that a login fits a small frame.
	maxAccessText = 255

	// MinIterations and MaxIterations are Kafka's bounds on the cost of a credential.
	MinIterations = 4096
	MaxIterations = 16384
)

// Mechanism is the hash of a SCRAM credential, by Kafka's number.
type Mechanism int8

// The mechanisms.
const (
	SHA256 Mechanism = 1
	SHA512 Mechanism = 2
)

// Credential verifies a password, and does not suffice to log in with.
type Credential struct {
	Mechanism  Mechanism `json:"mechanism"`
	Iterations int32     `json:"iterations"`
	Salt       []byte    `json:"salt"`
	StoredKey  []byte    `json:"stored_key"`
	ServerKey  []byte    `json:"server_key"`
}

// User is someone who can log in. A user exists while it has a credential.
type User struct {
	Name string `json:"name"`
	// Since is the log index that created the user, and tells it from an earlier one of its name.
	Since       uint64       `json:"since"`
	Credentials []Credential `json:"credentials"` // one for each mechanism, the newest last
}

// User returns the user with this name, or nil.
func (s *State) User(name string) *User {
	if i, ok := s.userIndex(name); ok {
		return s.Users[i]
	}
	return nil
}

func (s *State) userIndex(name string) (int, bool) {
	return slices.BinarySearchFunc(s.Users, name, func(u *User, name string) int { return strings.Compare(u.Name, name) })
}

// ChangeAccess changes one user's credentials, and any ACLs, all or nothing.
// It is refused if it would leave no admin.
type ChangeAccess struct {
	User   string       `json:"user,omitempty"`
	Drop   []Mechanism  `json:"drop,omitempty"`
	Set    []Credential `json:"set,omitempty"`
	Revoke []ACL        `json:"revoke,omitempty"`
	Grant  []ACL        `json:"grant,omitempty"`
	// IfFirst makes it do nothing in a cluster that has users.
	IfFirst bool `json:"if_first,omitempty"`
}

func (x *tx) changeAccess(c ChangeAccess) *Error {
	if c.IfFirst && len(x.Users) > 0 {
		return nil
	}
	if len(c.Drop)+len(c.Set) > 0 {
		if err := x.changeUser(c); err != nil {
			return err
		}
	}
	if err := x.changeACLs(c.Revoke, c.Grant); err != nil {
		return err
	}
	if len(x.Users) > maxUsers || len(x.ACLs) > maxACLs {
		return Errorf(Conflict, "a cluster holds %d users and %d ACLs at most", maxUsers, maxACLs)
	}
	makesAnAdmin := func(a ACL) bool { return a == AdminACL(a.User) && x.User(a.User) != nil }
	if !slices.ContainsFunc(x.ACLs, makesAnAdmin) {
		return Errorf(Conflict, "that would leave the cluster without an admin; first make another user one")
	}
	return nil
}

func (x *tx) changeUser(c ChangeAccess) *Error {
	if err := checkUserName(c.User); err != nil {
		return err
	}
	user := User{Name: c.User, Since: x.Index}
	x.Users = slices.Clone(x.Users)
	i, exists := x.userIndex(c.User)
	if exists {
		user.Since = x.Users[i].Since
		user.Credentials = slices.Clone(x.Users[i].Credentials)
		x.Users = slices.Delete(x.Users, i, i+1)
	}
	drop := func(m Mechanism) bool {
		had := len(user.Credentials)
		user.Credentials = slices.DeleteFunc(user.Credentials, func(c Credential) bool { return c.Mechanism == m })
		return len(user.Credentials) < had
	}
	for _, m := range c.Drop {
		dropped := drop(m)
		if !dropped {
			return Errorf(NotFound, "user %q has no such credential", c.User)
		}
	}
	for _, credential := range c.Set {
		switch {
		case credential.Mechanism != SHA256 && credential.Mechanism != SHA512:
			return Errorf(Invalid, "there is no SCRAM mechanism %d", credential.Mechanism)
		case credential.Iterations < MinIterations || credential.Iterations > MaxIterations:
			return Errorf(Invalid, "a credential takes %d to %d iterations, not %d", MinIterations, MaxIterations, credential.Iterations)
		case len(credential.Salt) == 0 || len(credential.Salt) > maxAccessText:
			return Errorf(Invalid, "a salt has 1 to %d bytes", maxAccessText)
		}
		drop(credential.Mechanism)
		user.Credentials = append(user.Credentials, credential)
	}
	if len(user.Credentials) > 0 {
		x.Users = slices.Insert(x.Users, i, &user)
	}
	return nil
}

// checkUserName keeps out the colon, which ends the name in HTTP's Basic scheme.
func checkUserName(name string) *Error {
	if !plainText(name) || name == Any || strings.Contains(name, ":") || name != strings.TrimSpace(name) {
		return Errorf(Invalid, "%.100q cannot be a user's name: use 1 to %d bytes of printable text without a colon", name, maxAccessText)
	}
	return nil
}

func plainText(text string) bool {
	return text != "" && len(text) <= maxAccessText && utf8.ValidString(text) && !strings.ContainsFunc(text, unicode.IsControl)
}

// AdminACL is what makes a user an admin, whom no other ACL binds.
func AdminACL(user string) ACL {
	return ACL{User: user, Host: Any, Resource: Whole(), Operation: kmsg.ACLOperationAll}
}

package view

import (
	"strings"

	"github.com/ebb/ebb/client"
)

// Users is the table of users.
func Users(users []client.User) Text {
	return table("USER\tADMIN\tMECHANISMS", users, func(u client.User) []string {
		return []string{u.Name, choose(u.Admin, "yes", "no"), strings.Join(u.Mechanisms, ",")}
	})
}

// ACLs is the table of ACLs, with names as `ebb acl` takes them.
func ACLs(acls []client.ACL) Text {
	return table("USER\tPERMISSION\tOPERATION\tON\tFROM", acls, func(a client.ACL) []string {
		on := strings.TrimSpace(string(a.Resource) + " " + a.Name + choose(a.Prefix, "*", ""))
		return []string{a.User, choose(a.Deny, "deny", "allow"), a.Operation, on, a.Host}
	})
}

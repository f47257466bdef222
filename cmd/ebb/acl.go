package main

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ebb/ebb/client"
	"github.com/ebb/ebb/cmd/ebb/internal/flags"
	"github.com/ebb/ebb/cmd/ebb/internal/view"
	"github.com/ebb/ebb/internal/units"
)

const aclHelp = `USER is a name, or '*' for every user. OPERATIONS is a list of read, write, create,
delete, alter, describe, describe-configs, alter-configs and idempotent-write, or all.
A topic or group that ends in * stands for every name that begins so.

A producer needs write on its topics, and a consumer read on its topics and its group.
Allowing all on the cluster makes an admin. A denial binds everyone but an admin.`

func (a *app) aclCommand() *cobra.Command {
	list := &cobra.Command{
		Use:     "list [USER]",
		Aliases: []string{"ls"},
		Short:   "List the ACLs, or those that name a user",
		Example: "  ebb acl list billing",
		Args:    cobra.MaximumNArgs(1),
	}
	a.withClient(list, func(ctx context.Context, c *client.Client, args []string) error {
		acls, err := c.ACLs(ctx, strings.Join(args, ""))
		if err != nil {
			return err
		}
		return answer(a, acls, view.ACLs(acls))
	})
	add := func(ctx context.Context, c *client.Client, acls []client.ACL) error {
		if err := c.AddACLs(ctx, acls...); err != nil {
			return err
		}
		users, err := c.Users(ctx)
		name := acls[0].User
		binds := name == "*" || slices.ContainsFunc(users, func(u client.User) bool { return u.Name == name })
		if err == nil && !binds {
			a.notef("There is no user %s, so this binds nobody yet.", name)
		}
		return answer(a, acls, view.ACLs(acls))
	}
	allow := a.aclChange("allow", "Let a user do something", "billing read --topic 'orders.*' --group billing", new(false), add)
	deny := a.aclChange("deny", "Forbid something, whatever else allows it", "'*' delete --topic ledger", new(true), add)
	denial := new(false)
	remove := a.aclChange("remove", "Take back an allow, or with --deny a denial", "billing read --group billing", denial, a.removeACLs)
	remove.Flags().BoolVar(denial, "deny", false, "remove denials, not permissions")
	flags.TypedOnly(remove.Flags(), "deny")
	cmd := &cobra.Command{
		Use:     "acl",
		Short:   "Say what the users of a secured cluster may do",
		Long:    aclHelp,
		Example: "  ebb acl allow billing write --topic orders",
	}
	return parent(cmd, allow, deny, list, remove)
}

// removeACLs fails if any was not there: a typing error must not pass for a right taken away.
func (a *app) removeACLs(ctx context.Context, c *client.Client, acls []client.ACL) error {
	removed, err := c.RemoveACLs(ctx, acls...)
	if err != nil {
		return err
	}
	if removed < len(acls) {
		err := fmt.Errorf("removed %d of %s; the rest did not exist", removed, units.Count(len(acls), "ACL"))
		return advised{err, "`ebb acl list` shows what there is."}
	}
	return answer(a, acls, view.Linef("Removed %s.", units.Count(removed, "ACL")))
}

// aclAction adds or removes the ACLs that a command line names.
type aclAction func(context.Context, *client.Client, []client.ACL) error

func (a *app) aclChange(verb, short, example string, deny *bool, do aclAction) *cobra.Command {
	cmd := &cobra.Command{
		Use: verb + " USER OPERATIONS", Short: short, Long: short + ".\n\n" + aclHelp,
		Example: "  ebb acl " + verb + " " + example, Args: arguments("USER", "OPERATIONS"),
	}
	var subjects []client.ACL
	each := func(kind client.ResourceKind) func(string) error {
		return func(list string) error {
			for _, name := range splitNames(kind, list) {
				subject := client.ACL{Resource: kind, Name: name}
				if name != "*" {
					subject.Name, subject.Prefix = strings.CutSuffix(name, "*")
				}
				if name != "*" && strings.Contains(subject.Name, "*") {
					return fmt.Errorf("%q: a * can only end a name", name)
				}
				subjects = append(subjects, subject)
			}
			return nil
		}
	}
	set := cmd.Flags()
	set.VarP(flags.Each("TOPIC,...", each(client.OnTopic)), "topic", "t", "topics that it is about")
	set.VarP(flags.Each("GROUP,...", each(client.OnGroup)), "group", "g", "groups that it is about")
	set.Var(flags.Each("ID,...", each(client.OnTransactionalID)), "transactional-id", "transactional ids that it is about")
	whole := set.Bool("cluster", false, "it is about the cluster")
	host := set.String("host", "*", "the client's `IP` address")
	flags.TypedOnly(set, "topic", "group", "transactional-id", "cluster", "host")
	return a.withClient(cmd, func(ctx context.Context, c *client.Client, args []string) error {
		if *whole {
			subjects = append(subjects, client.ACL{Resource: client.OnCluster})
		}
		operations, err := flags.Split(args[1], flags.OneOf(
			"all", "read", "write", "create", "delete", "alter", "describe", "describe-configs", "alter-configs", "idempotent-write"))
		if err != nil {
			return usageError{err}
		}
		if len(subjects) == 0 {
			return usagef("say what it is about, with --topic, --group, --transactional-id or --cluster")
		}
		var acls []client.ACL
		for _, acl := range subjects {
			for _, operation := range operations {
				acl.User = strings.TrimPrefix(args[0], "User:")
				acl.Deny = *deny
				acl.Operation = operation
				acl.Host = *host
				acls = append(acls, acl)
			}
		}
		return do(ctx, c, acls)
	})
}

// splitNames keeps a space inside the name of a group or a transactional id. To split there would grant rights on other names.
func splitNames(kind client.ResourceKind, list string) []string {
	if kind == client.OnTopic {
		list = strings.ReplaceAll(list, " ", ",")
	}
	var names []string
	for name := range strings.SplitSeq(list, ",") {
		if trimmed := strings.TrimSpace(name); trimmed != "" {
			names = append(names, trimmed)
		}
	}
	return names
}

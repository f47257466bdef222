package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/ebb/ebb/client"
	"github.com/ebb/ebb/cmd/ebb/internal/flags"
	"github.com/ebb/ebb/cmd/ebb/internal/view"
)

const passwordHelp = "The password is read from standard input, or asked for if that is a terminal."

// changedUser is the result of a command that changes one.
type changedUser struct {
	Name string `json:"name"`
}

func (a *app) userCommand() *cobra.Command {
	list := &cobra.Command{Use: "list", Aliases: []string{"ls"}, Short: "List the users", Example: "  ebb user list", Args: arguments()}
	a.withClient(list, func(ctx context.Context, c *client.Client, _ []string) error {
		users, err := c.Users(ctx)
		if err != nil {
			return err
		}
		return answer(a, users, view.Users(users))
	})
	password := &cobra.Command{
		Use: "password NAME", Short: "Replace a user's password", Long: "Replace a user's password. " + passwordHelp,
		Example: "  ebb user password billing < billing.password", Args: arguments("NAME"),
	}
	a.withClient(password, func(ctx context.Context, c *client.Client, args []string) error {
		password, err := a.newPassword(ctx)
		if err == nil {
			err = c.SetPassword(ctx, args[0], password)
		}
		if err != nil {
			return err
		}
		return answer(a, changedUser{args[0]}, view.Linef("Changed the password of user %s.", args[0]))
	})
	remove := &cobra.Command{
		Use:     "delete NAME",
		Short:   "Delete a user and its ACLs, and end its connections",
		Example: "  ebb user delete billing",
		Args:    arguments("NAME"),
	}
	a.withClient(remove, func(ctx context.Context, c *client.Client, args []string) error {
		if err := c.DeleteUser(ctx, args[0]); err != nil {
			return err
		}
		return answer(a, deleted{args[0]}, view.Linef("Deleted user %s.", args[0]))
	})
	cmd := &cobra.Command{
		Use:     "user",
		Short:   "Create, list or delete the users of a secured cluster",
		Example: "  ebb user create billing < billing.password",
	}
	return parent(cmd, a.createUserCommand(), list, password, remove)
}

func (a *app) createUserCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "create NAME",
		Short:   "Create a user",
		Long:    "Create a user, who may do nothing until `ebb acl allow` says so.\n" + passwordHelp,
		Example: "  ebb user create billing < billing.password\n  ebb user create alice --admin",
		Args:    arguments("NAME"),
	}
	admin := cmd.Flags().Bool("admin", false, "let the user do everything")
	noPassword := cmd.Flags().Bool("no-password", false, "for a user who logs in by certificate: set a password that nobody knows")
	flags.TypedOnly(cmd.Flags(), "admin", "no-password")
	return a.withClient(cmd, func(ctx context.Context, c *client.Client, args []string) (err error) {
		password := rand.Text()
		if !*noPassword {
			password, err = a.newPassword(ctx)
		}
		if err == nil {
			err = c.CreateUser(ctx, args[0], password, *admin)
		}
		if err != nil {
			return advise(err, client.ErrExists, "`ebb user password` replaces its password.")
		}
		return answer(a, changedUser{args[0]}, view.Linef("Created user %s.", args[0]))
	})
}

// newPassword gives up when ctx ends. Nothing can interrupt the read, which ends with the program.
func (a *app) newPassword(ctx context.Context) (string, error) {
	read := func() (string, error) { return readSecret("standard input", a.stdin) }
	if fd, ok := view.Terminal(a.stdin); ok {
		before, err := term.GetState(fd)
		if err != nil {
			return "", err
		}
		defer term.Restore(fd, before) //nolint:errcheck // the terminal has gone
		read = func() (string, error) { return a.askTwice(fd) }
	}
	type typed struct {
		password string
		err      error
	}
	result := make(chan typed, 1)
	go func() {
		password, err := read()
		result <- typed{password, err}
	}()
	select {
	case r := <-result:
		return r.password, r.err
	case <-ctx.Done():
		return "", ctx.Err()
	}
}

func (a *app) askTwice(fd int) (string, error) {
	var typed []string
	for _, prompt := range []string{"New password: ", "Again: "} {
		fmt.Fprint(a.stderr, prompt)
		line, err := term.ReadPassword(fd)
		fmt.Fprintln(a.stderr)
		if err != nil {
			return "", err
		}
		typed = append(typed, string(line))
	}
	if typed[0] != typed[1] {
		return "", usagef("the two passwords differ")
	}
	return readSecret("the password", strings.NewReader(typed[0]))
}

package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/ebb/ebb/client"
	"github.com/ebb/ebb/cmd/ebb/internal/flags"
	"github.com/ebb/ebb/cmd/ebb/internal/view"
	"github.com/ebb/ebb/internal/spell"
	"github.com/ebb/ebb/internal/units"
)

// action is the work of a command that talks to a cluster.
type action func(ctx context.Context, c *client.Client, args []string) error

// withClient gives cmd the flags that every client command shares, and runs do
// with a client made from them.
func (a *app) withClient(cmd *cobra.Command, do action) *cobra.Command {
	var cfg client.Config
	cmd.Flags().VarP(flags.List(&cfg.Brokers, "ADDR,...", flags.Text), "brokers", "b", "nodes to ask; any will do (default 127.0.0.1:9092)")
	login := loginFlags(cmd.Flags())
	a.jsonFlag(cmd)
	configFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := login(&cfg); err != nil {
			return err
		}
		c, err := client.New(cfg)
		if err != nil {
			return err
		}
		defer c.Close()
		a.heedHangup()
		return do(cmd.Context(), c, args)
	}
	return cmd
}

// nodeAction is an action whose one argument is a node.
func nodeAction(do func(ctx context.Context, c *client.Client, node int32) error) action {
	return func(ctx context.Context, c *client.Client, args []string) error {
		node, err := flags.Node(args[0])
		if err != nil {
			return usageError{err}
		}
		return do(ctx, c, node)
	}
}

// parseNodes reads arguments that are nodes, or lists of them.
func parseNodes(cmd *cobra.Command, args []string) ([]int32, error) {
	nodes, err := flags.Split(strings.Join(args, ","), flags.Node)
	switch {
	case err != nil:
		return nil, usageError{err}
	case len(nodes) == 0:
		return nil, usagef("NODE is missing: %s", cmd.UseLine())
	case repeats(nodes):
		return nil, usagef("a node is named twice in %q", strings.Join(args, " "))
	}
	return nodes, nil
}

func repeats[T cmp.Ordered](items []T) bool {
	return len(slices.Compact(slices.Sorted(slices.Values(items)))) < len(items)
}

func (a *app) jsonFlag(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&a.json, "json", false, "print JSON")
}

func configFlag(cmd *cobra.Command) {
	cmd.Flags().String(flags.Config, "", "YAML `FILE` of flag names and values")
}

// timeout is the flag of a command that waits.
type timeout time.Duration

func (t *timeout) flag(cmd *cobra.Command) {
	cmd.Flags().Var(flags.Value((*time.Duration)(t), "DURATION", "", units.ParseDuration),
		"timeout", "stop waiting after this long, and exit 3 (default: never)")
}

func (t timeout) bound(ctx context.Context) (context.Context, context.CancelFunc) {
	if t == 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeout(ctx, time.Duration(t))
}

// parent makes cmd a command that only holds others. Left to cobra, a mistyped
// subcommand would print help and exit 0.
func parent(cmd *cobra.Command, subcommands ...*cobra.Command) *cobra.Command {
	cmd.AddCommand(subcommands...)
	cmd.Args = cobra.ArbitraryArgs
	cmd.FParseErrWhitelist.UnknownFlags = true // they belong to the subcommand that was meant
	cmd.DisableFlagsInUseLine = true
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) > 0 {
			return unknownCommand(cmd, args[0])
		}
		if !cmd.HasParent() {
			return cmp.Or(cmd.Help(), usagef("a command is missing"))
		}
		return usagef("`%s` needs one of: %s", cmd.CommandPath(), strings.Join(subcommandNames(cmd), ", "))
	}
	return cmd
}

func subcommandNames(cmd *cobra.Command) []string {
	var names []string
	for _, sub := range cmd.Commands() {
		if !sub.Hidden {
			names = append(names, sub.Name())
		}
	}
	return names
}

func unknownCommand(cmd *cobra.Command, typed string) error {
	names := subcommandNames(cmd)
	if meant, ok := spell.Closest(typed, names); ok {
		return usagef("unknown command %q; did you mean `%s %s`?", typed, cmd.CommandPath(), meant)
	}
	return usagef("unknown command %q: `%s` has %s", typed, cmd.CommandPath(), strings.Join(names, ", "))
}

// arguments requires the named arguments. A last name that ends in "..." may
// be given several times.
func arguments(names ...string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch more := len(names) > 0 && strings.HasSuffix(names[len(names)-1], "..."); {
		case len(args) < len(names):
			return fmt.Errorf("%s is missing: %s", strings.TrimSuffix(names[len(args)], "..."), cmd.UseLine())
		case len(args) > len(names) && cmd.HasSubCommands() && !more:
			return unknownCommand(cmd, args[0])
		case len(args) > len(names) && !more:
			return fmt.Errorf("unexpected argument %q: %s", args[len(names)], cmd.UseLine())
		}
		for i, arg := range args {
			if arg == "" {
				return fmt.Errorf("%s is empty: %s", strings.TrimSuffix(names[min(i, len(names)-1)], "..."), cmd.UseLine())
			}
		}
		return nil
	}
}

// answer prints a command's result: doc with --json, and otherwise text.
func answer[Doc any](a *app, doc Doc, text view.Text) error {
	a.answered = true
	if a.json {
		return view.JSON(a.stdout, doc)
	}
	return text.Print(a.stdout)
}

// notef prints a line that is not part of the result.
func (a *app) notef(format string, args ...any) { a.note(view.Linef(format, args...)) }

func (a *app) note(text view.Text) {
	_ = text.Print(a.stderr) // there is nowhere else to say so
}

package main

import (
	"bufio"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ebb/ebb/client"
	"github.com/ebb/ebb/cmd/ebb/internal/flags"
	"github.com/ebb/ebb/cmd/ebb/internal/lines"
	"github.com/ebb/ebb/cmd/ebb/internal/view"
	"github.com/ebb/ebb/internal/units"
)

func (a *app) consumeCommand() *cobra.Command {
	var (
		o                       client.ConsumeOptions
		count                   int
		exit                    bool
		format                  lines.Format
		keyDelimiter, delimiter string
	)
	cmd := &cobra.Command{
		Use:   "consume TOPIC...",
		Short: "Print a topic's records",
		Long: `Print a topic's records, one a line, from the beginning, and wait for more.
A group goes on from its commits, and -o counts only where it has none.
It passes over aborted records, and waits at a transaction that is open. For -e, a partition ends there.

` + offsetHelp + `
As in kcat, -o s@TIME starts and -o e@TIME ends at a time.

In --format: %s value, %k key, %h headers, %t topic, %p partition, %o offset,
%T timestamp, %S and %K size of value and key (-1 for null).`,
		Example: `  ebb consume orders -e                 everything so far
  ebb consume orders -o -10             the last 10 of each partition, then follow
  ebb consume orders -g billing -n 100
  ebb consume orders -o -1h -e -f '%p/%o %k: %s\n'`,
		Args: arguments("TOPIC..."),
	}
	set := cmd.Flags()
	set.StringVarP(&o.Group, "group", "g", "", "read as a member of this `GROUP`, and commit what was printed")
	set.VarP(flags.Each("OFFSET", func(s string) error { return setOffset(&o, s) }), "offset", "o", "where to start (default beginning)")
	set.Var(flags.Each("OFFSET", func(s string) error { return setUntil(&o, s) }), "until", "exit before this offset or time")
	set.VarP(flags.Value(&count, "N", "", flags.Count), "count", "n", "exit after this many records")
	set.BoolVarP(&exit, "exit", "e", false, "exit at the end of the topic, as it is now")
	set.VarP(flags.List(&o.Partitions, "N,...", flags.Partition), "partition", "p", "partitions to read (default: all)")
	set.Var(flags.Value(&o.Isolation, "LEVEL", "committed", parseIsolation),
		"isolation", "committed, or uncommitted to print open and aborted transactions too")
	set.VarP(flags.Value(&format, "FORMAT", "", lines.ParseFormat), "format", "f", "print each record after this template")
	set.VarP(flags.Value(&keyDelimiter, "TEXT", "", lines.Unescape), "key-delimiter", "K", "print the key and this before each value")
	set.VarP(flags.Value(&delimiter, "TEXT", `\n`, lines.Unescape), "delimiter", "D", "print this after each record")
	a.withClient(cmd, func(ctx context.Context, c *client.Client, args []string) error {
		o.Topics = args
		o.Limit = int64(count)
		if exit && o.Until == nil {
			o.Until = new(client.End())
		}
		o.HeldBack = func(partitions int) {
			a.notef("In %s the read ends early, at an open transaction. `ebb txn list` shows it.", units.Count(partitions, "partition"))
		}
		o.Pending = func() {
			a.notef("Waiting for a transaction that has offsets of group %s pending. `ebb txn list` shows it.", o.Group)
		}
		if format == nil {
			format = lines.Plain(keyDelimiter, delimiter)
		}
		a.answered = true // stdout holds records and nothing else
		return c.Consume(ctx, o, a.printRecords(format))
	})
	set.Lookup("json").Usage = "print a JSON object a line, which loses nothing"
	flags.Rivals(set, "json", "format")
	return cmd
}

// parseIsolation takes Kafka's names too.
func parseIsolation(s string) (client.Isolation, error) {
	switch strings.ToLower(s) {
	case "committed", "read_committed":
		return client.ReadCommitted, nil
	case "uncommitted", "read_uncommitted":
		return client.ReadUncommitted, nil
	}
	return 0, fmt.Errorf("%q is not an isolation level: choose committed or uncommitted", s)
}

func setOffset(o *client.ConsumeOptions, s string) (err error) {
	switch {
	case s == "stored": // kcat's word for what a group does anyway
	case strings.HasPrefix(s, "e@"):
		err = setUntil(o, s[1:])
	case strings.HasPrefix(s, "s@"):
		o.From, err = parsePosition(s[1:])
	default:
		o.From, err = parsePosition(s)
	}
	return err
}

func setUntil(o *client.ConsumeOptions, s string) error {
	until, err := parsePosition(s)
	o.Until = &until
	return err
}

// printRecords flushes before it returns, since a group commits after that.
func (a *app) printRecords(format lines.Format) func([]client.Record) error {
	out := bufio.NewWriterSize(a.stdout, 64<<10)
	_, terminal := view.Terminal(a.stdout)
	return func(records []client.Record) (err error) {
		for _, r := range records {
			if a.json {
				err = lines.WriteJSON(out, r)
			} else {
				_, err = out.Write(format.Append(out.AvailableBuffer(), r, terminal))
			}
			if err != nil {
				return err
			}
		}
		return out.Flush()
	}
}

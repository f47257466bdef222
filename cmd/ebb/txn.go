package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/ebb/ebb/client"
	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/cmd/ebb/internal/flags"
	"github.com/ebb/ebb/cmd/ebb/internal/view"
)

func (a *app) txnCommand() *cobra.Command {
	list := &cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "List the transactions that have not ended, and those that hang",
		Long: `List the transactions that have not ended. One hangs if it is open in a partition, and no coordinator will end it there.
It exits 3 if some may be missing, because a coordinator or a partition does not answer.`,
		Example: "  ebb txn list",
		Args:    arguments(),
	}
	a.withClient(list, func(ctx context.Context, c *client.Client, _ []string) error {
		all, err := c.Transactions(ctx)
		if err != nil {
			return err
		}
		err = answer(a, all, view.Transactions(all))
		if err == nil && all.Incomplete {
			return advised{errNo, "Some may be missing: a coordinator or a partition does not answer, and `ebb status` says why."}
		}
		return err
	})
	describe := &cobra.Command{
		Use:     "describe ID",
		Short:   "Show the state, age and partitions of a transactional id",
		Example: "  ebb txn describe billing-1",
		Args:    arguments("ID"),
	}
	a.withClient(describe, func(ctx context.Context, c *client.Client, args []string) error {
		transaction, err := c.Transaction(ctx, args[0])
		if err != nil {
			return adviseOfNumber(err, args[0])
		}
		return answer(a, transaction, view.Transaction(transaction))
	})
	cmd := &cobra.Command{Use: "txn", Short: "List, describe or abort transactions", Example: "  ebb txn list"}
	return parent(cmd, list, describe, a.abortCommand())
}

func (a *app) abortCommand() *cobra.Command {
	var r api.AbortRequest
	cmd := &cobra.Command{
		Use:   "abort {ID | --producer N}",
		Short: "Abort an open transaction and fence its producer, or end one that hangs",
		Long: `Abort the open transaction of a transactional id in all its partitions, and fence its producer.
One that is committed stays so, and the command exits 3.

A transaction that hangs has no id: name its producer, which ` + "`ebb txn list`" + ` shows.
That is refused for a transaction which its coordinator still has.`,
		Example: `  ebb txn abort billing-1
  ebb txn abort --producer 17
  ebb txn abort --producer 17 --topic orders -p 3`,
		Args: func(cmd *cobra.Command, args []string) error {
			switch {
			case r.ProducerID == nil && (r.Topic != "" || r.Partition != nil):
				return errors.New("--topic and --partition need --producer: an ID is aborted in all its partitions")
			case r.ProducerID == nil:
				return arguments("ID")(cmd, args)
			case len(args) > 0:
				return errors.New("give an ID or --producer, not both")
			case r.Partition != nil && r.Topic == "":
				return errors.New("--partition needs --topic")
			}
			return nil
		},
	}
	set := cmd.Flags()
	set.Var(flags.Value(&r.ProducerID, "N", "", optional(parseProducer)), "producer", "the producer of a transaction that hangs")
	set.VarP(flags.Value(&r.Topic, "TOPIC", "", parseName), "topic", "t", "with --producer: only in this topic")
	set.VarP(flags.Value(&r.Partition, "N", "", optional(flags.Partition)), "partition", "p", "with --topic: only in this partition")
	flags.TypedOnly(set, "producer", "topic", "partition")
	return a.withClient(cmd, func(ctx context.Context, c *client.Client, args []string) error {
		if len(args) > 0 {
			r.ID = args[0]
		}
		abort, err := c.AbortTransaction(ctx, r)
		if err != nil {
			return adviseOfNumber(err, r.ID)
		}
		return answer(a, abort, view.Abort(abort))
	})
}

// adviseOfNumber helps a user who has taken the producer that `ebb status` shows for a transactional id.
func adviseOfNumber(err error, id string) error {
	producer, notANumber := parseProducer(id)
	if notANumber != nil {
		return err
	}
	return advise(err, client.ErrNotFound,
		"If that is a producer, `ebb txn list` shows its id. If its transaction hangs, `ebb txn abort --producer %d` ends it.", producer)
}

// optional makes a parser for a value that is nil unless its flag is given.
func optional[T any](parse func(string) (T, error)) func(string) (*T, error) {
	return func(s string) (*T, error) {
		value, err := parse(s)
		return &value, err
	}
}

func parseProducer(s string) (int64, error) {
	id, err := strconv.ParseInt(s, 10, 64)
	if err != nil || id < 0 {
		return 0, fmt.Errorf("%q is not a producer's number, as `ebb txn list` shows it", s)
	}
	return id, nil
}

// parseName refuses an empty name, which would pass for none.
func parseName(s string) (string, error) {
	if s == "" {
		return "", errors.New("the name is empty")
	}
	return s, nil
}

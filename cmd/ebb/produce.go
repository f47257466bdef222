package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync/atomic"

	"github.com/spf13/cobra"

	"github.com/ebb/ebb/client"
	"github.com/ebb/ebb/cmd/ebb/internal/flags"
	"github.com/ebb/ebb/cmd/ebb/internal/lines"
	"github.com/ebb/ebb/cmd/ebb/internal/view"
	"github.com/ebb/ebb/internal/units"
)

// production is what `ebb produce` was asked to do.
type production struct {
	options client.ProducerOptions
	syntax  lines.Syntax
	// key and headers go on every record.
	key     []byte
	headers []client.Header
	// partition is -1 unless one was named.
	partition      int32
	keepPartitions bool
	atomic         bool
	atomicOptions  client.AtomicOptions
}

// produced is the result of `ebb produce`.
type produced struct {
	Topic   string `json:"topic"`
	Records int64  `json:"records"`
}

func (a *app) produceCommand() *cobra.Command {
	p := production{partition: -1}
	cmd := &cobra.Command{
		Use:   "produce TOPIC",
		Short: "Write the lines of standard input to a topic",
		Long: `Write each line of standard input to a topic, and exit 0 when all are acknowledged.
Lines may end in LF or CRLF, and empty ones are skipped. With -D, bytes are taken as they are.
With --atomic, readers of committed records get all of the input or none of it.`,
		Example: `  echo hello | ebb produce greetings
  ebb produce orders -K : -H source=import -z zstd < orders.txt
  ebb produce orders --atomic < orders.txt
  ebb consume orders -e --json | ebb produce copy --json`,
		Args: arguments("TOPIC"),
	}
	set := cmd.Flags()
	set.VarP(flags.Value(&p.syntax.KeyDelimiter, "TEXT", "", lines.Unescape),
		"key-delimiter", "K", "what ends the key in a line, such as : or \\t")
	set.VarP(flags.Value(&p.key, "KEY", "", func(s string) ([]byte, error) { return []byte(s), nil }),
		"key", "k", "the key of records that have none")
	set.VarP(flags.Each("KEY=VALUE", p.addHeader), "header", "H", "a header for every record; repeatable")
	set.VarP(flags.Value(&p.partition, "N", "", flags.Partition),
		"partition", "p", "the partition of every record (default: by key, or spread)")
	set.BoolVar(&p.keepPartitions, "keep-partitions", false, "with --json, send each record to the partition that it names")
	set.VarP(flags.Value(&p.options.Compression, "CODEC", "none", flags.OneOf("none", "gzip", "snappy", "lz4", "zstd")),
		"compression", "z", "none, gzip, snappy, lz4 or zstd")
	set.VarP(flags.Value(&p.syntax.Delimiter, "TEXT", "", lines.Unescape),
		"delimiter", "D", "what ends a record, such as \\0 (default: the end of a line)")
	set.BoolVar(&p.syntax.KeepEmpty, "keep-empty", false, "write empty lines as empty records")
	set.BoolVarP(&p.syntax.EmptyAsNull, "empty-as-null", "Z", false, "write empty keys and values as null, which deletes a compacted key")
	set.Var(flags.Value(&p.options.Acks, "all|1|0", "all", flags.OneOf("all", "-1", "1", "0")),
		"acks", "how many replicas must have a record; only all survives a crash")
	set.Var(flags.Value(&p.options.Timeout, "DURATION", "2m", units.ParseDuration),
		"delivery-timeout", "give up on a record after this long")
	set.BoolVar(&p.atomic, "atomic", false, "write all of the input in one transaction, or none")
	set.Var(flags.Value(&p.atomicOptions.Timeout, "DURATION", "1m", parseTransactionTimeout),
		"transaction-timeout", "with --atomic, abort this long after the first record; at most 15m")
	set.Var(flags.Value(&p.atomicOptions.TransactionalID, "ID", "", parseName),
		"transactional-id", "with --atomic, the id to use (default: ebb- and a random text)")
	a.withClient(cmd, func(ctx context.Context, c *client.Client, args []string) error {
		switch {
		case p.keepPartitions && !a.json:
			return usagef("--keep-partitions needs --json, whose records name their partitions")
		case !p.atomic && (set.Changed("transaction-timeout") || set.Changed("transactional-id")):
			return usagef("--transaction-timeout and --transactional-id need --atomic")
		case p.atomic && (p.options.Acks == "0" || p.options.Acks == "1"):
			return usagef("--atomic needs --acks all")
		}
		p.syntax.JSON = a.json
		p.options.ManualPartitions = p.keepPartitions || p.partition >= 0
		if p.atomic {
			return a.produceAtomically(ctx, c, args[0], p)
		}
		return a.produce(ctx, c, args[0], p)
	})
	set.Lookup("json").Usage = "read a JSON object a line, as ebb consume --json prints, and print JSON"
	flags.Rivals(set, "partition", "keep-partitions")
	flags.Rivals(set, "json", "key-delimiter")
	flags.Rivals(set, "atomic", "delivery-timeout")
	flags.TypedOnly(set, "acks", "atomic", "transaction-timeout", "transactional-id")
	return cmd
}

// addHeader reads KEY=VALUE or, as kcat does, KEY alone for a null value.
func (p *production) addHeader(s string) error {
	key, value, valued := strings.Cut(s, "=")
	if key == "" {
		return fmt.Errorf("%q is not KEY=VALUE", s)
	}
	header := client.Header{Key: key}
	if valued {
		header.Value = []byte(value)
	}
	p.headers = append(p.headers, header)
	return nil
}

// complete adds to a record what the flags say of all records.
func (p production) complete(r client.Record) (client.Record, error) {
	if r.Key == nil {
		r.Key = p.key
	}
	r.Headers = append(r.Headers, p.headers...)
	if !p.keepPartitions {
		r.Partition = p.partition
	} else if r.Partition < 0 {
		return r, fmt.Errorf(`%w: --keep-partitions needs a "partition" in each record`, lines.ErrInput)
	}
	return r, nil
}

func (a *app) produce(ctx context.Context, c *client.Client, topic string, p production) error {
	producer, err := c.NewProducer(ctx, topic, p.options)
	if err != nil {
		return advise(err, client.ErrNotFound, "`ebb topic create %s` creates it.", topic)
	}
	defer producer.Close()
	a.promptForRecords()
	// An interrupt or a failed record ends the reading. What was read before
	// is still delivered, unless a second interrupt comes.
	reading, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	var sent int64
	var acknowledged atomic.Int64
	done := func(_ client.Record, err error) {
		if err != nil {
			stop(err)
		} else {
			acknowledged.Add(1)
		}
	}
	err = p.syntax.Read(interruptible(reading, a.stdin), func(r client.Record) error {
		r, err := p.complete(r)
		if err == nil && reading.Err() == nil {
			err = producer.Send(a.patience, r, done)
			if err == nil {
				sent++
			}
		}
		return err
	})
	flushErr := producer.Flush(a.patience)
	err = cmp.Or(flushErr, context.Cause(reading), err)
	result := produced{topic, acknowledged.Load()}
	if err == nil {
		return answer(a, result, view.Linef("Wrote %s to %s.", units.Count(result.Records, "record"), topic))
	}
	advice := fmt.Sprintf("Written before that: %s.", units.Count(sent, "record"))
	if result.Records < sent {
		advice = fmt.Sprintf("Only %d of the first %d records were acknowledged.", result.Records, sent)
	}
	switch {
	case result.Records < sent && !errors.Is(err, client.ErrInvalid):
		advice += " `ebb status` shows the cluster's health."
	case strings.Contains(err.Error(), "max.message.bytes"):
		advice += fmt.Sprintf(" `ebb topic alter %s -c max.message.bytes=N` raises the limit.", topic)
	}
	return advised{err, advice}
}

func (a *app) promptForRecords() {
	if _, terminal := view.Terminal(a.stdin); terminal {
		a.notef("Type a record a line, and Ctrl-D to finish.")
	}
}

// interruptible lets ctx end a read. One of standard input cannot be cancelled,
// so it is left to a goroutine that ends with the process.
func interruptible(ctx context.Context, in io.Reader) io.Reader {
	r, w := io.Pipe()
	context.AfterFunc(ctx, func() { w.CloseWithError(ctx.Err()) })
	go func() {
		_, err := io.Copy(w, in)
		w.CloseWithError(err)
	}()
	return r
}

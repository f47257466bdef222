package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/ebb/ebb/client"
	"github.com/ebb/ebb/cmd/ebb/internal/view"
	"github.com/ebb/ebb/internal/await"
	"github.com/ebb/ebb/internal/units"
)

// signalWithin is how long a commit waits for an interrupt after the input has ended. Ctrl-C
// reaches every command of a pipeline, and the end of the one before may be noticed first.
const signalWithin = 100 * time.Millisecond

// produceAtomically differs from produce in that the first interrupt takes back what was read.
func (a *app) produceAtomically(ctx context.Context, c *client.Client, topic string, p production) error {
	o := p.atomicOptions
	o.Compression = p.options.Compression
	o.ManualPartitions = p.options.ManualPartitions
	if o.TransactionalID == "" {
		o.TransactionalID = "ebb-" + rand.Text() // It is chosen here so that the advice can name it.
	}
	records, err := c.ProduceAtomically(ctx, topic, o, func(ctx context.Context, send func(client.Record) error) error {
		a.promptForRecords()
		err := p.syntax.Read(interruptible(ctx, a.stdin), func(r client.Record) error {
			r, err := p.complete(r)
			if err != nil {
				return err
			}
			return send(r)
		})
		if err == nil {
			await.Pause(ctx, signalWithin)
		}
		return err
	})
	const none = "Nothing was committed."
	switch {
	case err == nil:
		return answer(a, produced{topic, records}, view.Linef("Wrote %s to %s.", units.Count(records, "record"), topic))
	case errors.Is(err, client.ErrOutcomeUnknown):
		return advised{err, fmt.Sprintf("Either all of the input is committed, or none. `ebb txn describe %s` will say which.", o.TransactionalID)}
	case errors.Is(err, client.ErrDenied):
		return advised{err, none + " --atomic needs the right to write on the topic, and on the id of --transactional-id or else on 'ebb-*'."}
	}
	return prefaced{err, none}
}

// parseTransactionTimeout refuses 0, which the client would take for its default.
func parseTransactionTimeout(s string) (time.Duration, error) {
	timeout, err := units.ParseDuration(s)
	if err == nil && timeout == 0 {
		return 0, errors.New("a transaction always has a timeout, of at most 15m")
	}
	return timeout, err
}

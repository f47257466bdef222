package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/ebb/ebb/client/api"
)

// Transactions lists those that have not ended, and those that hang.
func (c *Client) Transactions(ctx context.Context) (api.Transactions, error) {
	return callNewer[api.Transactions](ctx, c, request{method: http.MethodGet, path: "/v1/transactions"})
}

// Transaction describes one transactional id, or returns ErrNotFound. A user who may describe the id
// but not the cluster gets only the partitions of the topics that they may describe.
func (c *Client) Transaction(ctx context.Context, id string) (api.Transaction, error) {
	t, err := callNewer[api.Transaction](ctx, c, request{method: http.MethodGet, path: "/v1/transaction?id=" + url.QueryEscape(id)})
	if errors.Is(err, ErrDenied) {
		return c.transactionOverKafka(ctx, id)
	}
	return t, err
}

// transactionOverKafka goes by the ACLs of the id, where the HTTP API goes by those of the cluster.
func (c *Client) transactionOverKafka(ctx context.Context, id string) (api.Transaction, error) {
	described, err := c.admin.DescribeTransactions(ctx, id)
	d := described[id]
	if err := cmp.Or(err, d.Err); err != nil {
		return api.Transaction{}, c.kafkaFailure(transactionSubject(id), err, "")
	}
	t := api.Transaction{
		ID:             id,
		State:          d.State,
		ProducerID:     d.ProducerID,
		ProducerEpoch:  int32(d.ProducerEpoch),
		Coordinator:    d.Coordinator,
		TimeoutSeconds: float64(d.TimeoutMillis) / 1000,
		Partitions:     []string{},
	}
	if d.State == "Ongoing" || strings.HasPrefix(d.State, "Prepare") {
		t.AgeSeconds = new(max(time.Since(time.UnixMilli(d.StartTimestamp)), 0).Seconds())
	}
	for _, topic := range d.Topics.Sorted() {
		for _, partition := range topic.Partitions {
			t.Partitions = append(t.Partitions, fmt.Sprintf("%s/%d", topic.Topic, partition))
		}
	}
	return t, nil
}

// AbortTransaction aborts the open transaction of an id and fences its producer, or aborts a transaction that hangs.
// It returns ErrRefused if the id's latest transaction is committed, or if the producer's transaction does not hang.
func (c *Client) AbortTransaction(ctx context.Context, r api.AbortRequest) (api.Abort, error) {
	if !utf8.ValidString(r.ID) { // JSON would make another id of it.
		return api.Abort{}, failf(ErrInvalid, "%s is not UTF-8", transactionSubject(r.ID))
	}
	return callNewer[api.Abort](ctx, c, request{http.MethodPost, "/v1/aborts", r})
}

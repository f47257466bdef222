package client

import (
	"context"
	"net/http"
	"net/url"
	"unicode/utf8"

	"github.com/ebb/ebb/client/api"
)

// Transactions lists those that have not ended, and those that hang.
func (c *Client) Transactions(ctx context.Context) (api.Transactions, error) {
	return callNewer[api.Transactions](ctx, c, request{method: http.MethodGet, path: "/v1/transactions"})
}

// Transaction describes one transactional id, or returns ErrNotFound.
func (c *Client) Transaction(ctx context.Context, id string) (api.Transaction, error) {
	return callNewer[api.Transaction](ctx, c, request{method: http.MethodGet, path: "/v1/transaction?id=" + url.QueryEscape(id)})
}

// AbortTransaction aborts the open transaction of an id and fences its producer, or aborts a transaction that hangs.
// It returns ErrRefused if the id's latest transaction is committed, or if the producer's transaction does not hang.
func (c *Client) AbortTransaction(ctx context.Context, r api.AbortRequest) (api.Abort, error) {
	if !utf8.ValidString(r.ID) { // JSON would make another id of it.
		return api.Abort{}, failf(ErrInvalid, "%s is not UTF-8", transactionSubject(r.ID))
	}
	return callNewer[api.Abort](ctx, c, request{http.MethodPost, "/v1/aborts", r})
}

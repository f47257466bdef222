package conn

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/kafka/access"
	"github.com/ebb/ebb/broker/internal/kafka/shape"
)

// SASLHandshake answers a client that has no login to make: it has made one, or the node is open.
// A real login never reaches the table's handlers; see login.go.
type SASLHandshake struct{}

func (SASLHandshake) Shape() shape.Shape { return nil }

func (SASLHandshake) AnswerCost(*kmsg.SASLHandshakeRequest) int { return 0 }

func (SASLHandshake) Answer(context.Context, access.Caller, *kmsg.SASLHandshakeRequest) *kmsg.SASLHandshakeResponse {
	return &kmsg.SASLHandshakeResponse{ErrorCode: kerr.IllegalSaslState.Code}
}

func (SASLHandshake) FirstCode(resp *kmsg.SASLHandshakeResponse) int16 { return resp.ErrorCode }

// SASLAuthenticate is like SASLHandshake.
type SASLAuthenticate struct{}

func (SASLAuthenticate) Shape() shape.Shape { return nil }

func (SASLAuthenticate) AnswerCost(*kmsg.SASLAuthenticateRequest) int { return 0 }

func (SASLAuthenticate) Answer(context.Context, access.Caller, *kmsg.SASLAuthenticateRequest) *kmsg.SASLAuthenticateResponse {
	return &kmsg.SASLAuthenticateResponse{ErrorCode: kerr.IllegalSaslState.Code, ErrorMessage: new("there is no login to make")}
}

func (SASLAuthenticate) FirstCode(resp *kmsg.SASLAuthenticateResponse) int16 { return resp.ErrorCode }

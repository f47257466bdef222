package codes

import (
	"log/slog"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"golang.org/x/time/rate"

	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/release"
)

// MaxMessage bounds an error message, which may quote a client's text, and that may be as long as a string can be.
const MaxMessage = 1024

// Reporter puts errors into responses, and logs those that an operator should hear of. It is safe for concurrent use.
type Reporter struct {
	logger *slog.Logger
	// warnings keeps clients from flooding the log.
	warnings *rate.Limiter
}

// NewReporter returns a reporter. All of a node's connections share one.
func NewReporter(logger *slog.Logger) *Reporter {
	return &Reporter{logger: logger, warnings: rate.NewLimiter(1, 20)}
}

// Warn logs what a client has caused, unless there has been too much of that lately.
func (r *Reporter) Warn(message string, args ...any) {
	allowed := r.warnings.Allow()
	if allowed {
		r.logger.Warn(message, args...)
	}
}

// Code is Of, and logs an error that has no code of its own.
func (r *Reporter) Code(err error) int16 {
	if err != nil && Classify(err) == nil {
		r.Warn("a request failed", "error", err)
	}
	return Of(err)
}

// Status is Code, for a response that carries a message too.
func (r *Reporter) Status(err error) (code int16, message *string) {
	if err == nil {
		return 0, nil
	}
	text := err.Error()
	text = strings.ToValidUTF8(text[:min(len(text), MaxMessage)], "?")
	return r.Code(err), new(text)
}

// NeedTransactions refuses a transactional producer while the cluster's level lacks transactions.
// It uses the one code on which every client gives up at once; librdkafka retries the others for ever.
func (r *Reporter) NeedTransactions(state *metadata.State, host, clientID string) error {
	err := state.Allow(release.Transactions)
	if err == nil {
		return nil
	}
	r.Warn("refused a transactional producer", "client", host, "client_id", clientID, "error", err)
	return Refuse(kerr.TransactionalIDAuthorizationFailed, "%v", err)
}

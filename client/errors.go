package client

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/ebb/ebb/client/api"
)

// The kinds of failure, for errors.Is. Where the cluster gave reasons,
// errors.As finds an *api.Error that lists them with their remedies.
var (
	ErrInvalid     = errors.New("invalid value")
	ErrNotFound    = errors.New("no such node, topic, group, user, quota, job or transaction")
	ErrExists      = errors.New("exists already")
	ErrRefused     = errors.New("refused")
	ErrLogin       = errors.New("the login is missing or wrong")
	ErrDenied      = errors.New("not allowed")
	ErrCancelled   = errors.New("cancelled")
	ErrUnavailable = errors.New("the cluster cannot answer now") // no quorum or no leader
	ErrUnreachable = errors.New("no node answers")

	ErrTransactionTimeout = errors.New("the transaction has outlasted its timeout")
	ErrOutcomeUnknown     = errors.New("the transaction may or may not be committed")
)

// failure gives an error a kind without changing its words.
type failure struct {
	kind  error
	cause error
}

func (f *failure) Error() string   { return f.cause.Error() }
func (f *failure) Unwrap() []error { return []error{f.kind, f.cause} }

func failf(kind error, format string, args ...any) error {
	return &failure{kind, fmt.Errorf(format, args...)}
}

func refusal(what string, problems []api.Problem) error {
	reasons := make([]string, len(problems))
	for i, p := range problems {
		reasons[i] = p.Message
	}
	return &failure{ErrRefused, &api.Error{Message: what + " refused: " + strings.Join(reasons, "; "), Problems: problems}}
}

// kafkaFailure gives a kind and plain words to the outcome of a Kafka request
// about subject, such as `topic "orders"`. detail is the broker's own message.
func (c *Client) kafkaFailure(subject string, err error, detail string) error {
	if shards, ok := errors.AsType[*kadm.ShardErrors](err); ok && len(shards.Errs) > 0 {
		err = shards.Errs[0].Err
	}
	if err == nil || errors.Is(err, context.Canceled) {
		return err
	}
	if _, ok := errors.AsType[*net.OpError](err); ok || errors.Is(err, io.EOF) {
		if why := c.whyHungUp(); why != nil {
			return why
		}
		return failf(ErrUnreachable, "cannot reach the cluster at %s: %w", strings.Join(c.nodes.seeds, ", "), err)
	}
	if cause, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return failf(ErrUnreachable, "cannot trust %s: %w", strings.Join(c.nodes.seeds, ", "), cause)
	}
	code, ok := errors.AsType[*kerr.Error](err)
	if !ok {
		return fmt.Errorf("%s: %w", subject, err)
	}
	if denied := c.accessFailure(subject, code); denied != nil {
		return denied
	}
	if detail == "" {
		detail = code.Description
	}
	switch code.Code {
	case kerr.UnknownTopicOrPartition.Code, kerr.UnknownTopicID.Code, kerr.GroupIDNotFound.Code, kerr.ResourceNotFound.Code,
		kerr.TransactionalIDNotFound.Code:
		return failf(ErrNotFound, "%s does not exist", subject)
	case kerr.LeaderNotAvailable.Code:
		// Kafka's own words speak of an election, also where every copy is lost.
		return failf(ErrUnavailable, "%s has a partition that is offline, and `ebb status` says why", subject)
	case kerr.TopicAlreadyExists.Code:
		return failf(ErrExists, "%s exists already", subject)
	case kerr.NonEmptyGroup.Code, kerr.UnknownMemberID.Code:
		return failf(ErrRefused, "%s has members: stop its consumers first; a static one then stays until its session ends", subject)
	case kerr.InvalidTopicException.Code, kerr.InvalidPartitions.Code, kerr.InvalidReplicationFactor.Code,
		kerr.InvalidConfig.Code, kerr.InvalidRequest.Code, kerr.InvalidGroupID.Code, kerr.InvalidRecord.Code,
		kerr.InvalidTimestamp.Code, kerr.MessageTooLarge.Code, kerr.PolicyViolation.Code, kerr.UnacceptableCredential.Code:
		if strings.Contains(detail, subject) {
			return failf(ErrInvalid, "%s", detail)
		}
		return failf(ErrInvalid, "%s: %s", subject, detail)
	}
	if code.Retriable {
		return failf(ErrUnavailable, "%s: %s (%s)", subject, detail, code.Message)
	}
	return fmt.Errorf("%s: %s (%s)", subject, detail, code.Message)
}

func topicSubject(name string) string { return fmt.Sprintf("topic %q", name) }
func groupSubject(name string) string { return fmt.Sprintf("group %q", name) }

func transactionSubject(id string) string { return fmt.Sprintf("transactional id %q", id) }

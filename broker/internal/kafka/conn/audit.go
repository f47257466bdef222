package conn

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/audit"
	"github.com/ebb/ebb/broker/internal/kafka/access"
	"github.com/ebb/ebb/client/api"
)

// Audited is what a PlainAPI or a DeferredAPI also implements if the audit trail shows its changes.
type Audited[Req kmsg.Request, Resp kmsg.Response] interface {
	// Changes lists what a request has asked for, which the handler may have edited since. It must not use the request's byte fields.
	Changes(Req, Resp) Changes
}

// Changes are the events of one request.
type Changes []audit.Event

// unrecorded are the codes that make no event. The check of the rights has recorded a denial already,
// and the others say that nothing was done, or needed doing.
var unrecorded = []*kerr.Error{
	kerr.TopicAuthorizationFailed, kerr.GroupAuthorizationFailed, kerr.ClusterAuthorizationFailed,
	kerr.CoordinatorLoadInProgress, kerr.NotLeaderForPartition, kerr.ElectionNotNeeded,
}

// inDoubt are the codes that may follow a change. A coordinator gives its two when it has lost its group, or its client, before the commit.
var inDoubt = []*kerr.Error{kerr.RequestTimedOut, kerr.KafkaStorageError, kerr.NotCoordinator, kerr.CoordinatorNotAvailable}

// Add appends an event, with the outcome that a response's code and message stand for.
func (c *Changes) Add(e audit.Event, code int16, message *string) {
	failure := kerr.TypedErrorForCode(code)
	switch {
	case slices.Contains(unrecorded, failure):
		return
	case failure == nil:
		e.Outcome = api.AuditDone
	case slices.Contains(inDoubt, failure):
		e.Outcome = api.AuditUnknown
	default:
		e.Outcome = api.AuditRefused
	}
	if failure != nil {
		e.Reason = failure.Message
	}
	if failure != nil && message != nil {
		e.Reason = *message
	}
	*c = append(*c, e)
}

// thenRecord returns a Wait that also gives the request's changes to the audit trail.
func thenRecord[Req kmsg.Request, Resp kmsg.Response](
	ctx context.Context, wait Wait, of Audited[Req, Resp], caller access.Caller, req Req,
) Wait {
	return func() kmsg.Response {
		resp := wait()
		caller.Record(ctx, of.Changes(req, resp.(Resp))...)
		return resp
	}
}

// ByOutcome has the details of a request's partitions under their codes.
type ByOutcome map[int16][]string

// Add files one partition's detail.
func (o *ByOutcome) Add(detail string, code int16) {
	if *o == nil {
		*o = ByOutcome{}
	}
	(*o)[code] = append((*o)[code], detail)
}

// AddEach appends the event once for each code, with the details of the partitions that had it.
func (c *Changes) AddEach(e audit.Event, outcomes ByOutcome) {
	for _, code := range slices.Sorted(maps.Keys(outcomes)) {
		e.Detail = strings.Join(outcomes[code], " ")
		c.Add(e, code, nil)
	}
}

package consumer

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/coordinator/fields"
)

// Refusal is why a request has changed nothing.
type Refusal struct {
	Code *kerr.Error
	// Why is for the client's log. It may be empty.
	Why string
}

func refuse(code *kerr.Error, format string, args ...any) *Refusal {
	return &Refusal{Code: code, Why: fmt.Sprintf(format, args...)}
}

// UnknownMember makes a client give up its partitions and join again.
func UnknownMember() *Refusal { return refuse(kerr.UnknownMemberID, "the group has no such member") }

// Response is the refusal of a heartbeat.
func (r *Refusal) Response() *kmsg.ConsumerGroupHeartbeatResponse {
	return &kmsg.ConsumerGroupHeartbeatResponse{ErrorCode: r.Code.Code, ErrorMessage: fields.Nullable(r.Why)}
}

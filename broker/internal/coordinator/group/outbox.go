package group

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/coordinator/statemachine"
	"github.com/ebb/ebb/internal/record"
)

// outbox holds what the groups of one Machine have to say, until its caller takes it.
type outbox struct {
	answers []statemachine.Answer
	// records are those of offsets, one for each change.
	records []record.Record
	// changed names the groups to be stored at the next flush, once however often they changed.
	changed map[string]bool
	// undo says what the offsets were before the records that are not committed yet.
	undo undoLog
}

func newOutbox() *outbox {
	return &outbox{changed: map[string]bool{}, undo: undoLog{unflushed: formers{}, flushed: formers{}}}
}

func (o *outbox) answer(ticket statemachine.Ticket, resp kmsg.Response) {
	o.answers = append(o.answers, statemachine.Answer{Ticket: ticket, Response: resp})
}

// answerJoin answers a member's parked JoinGroup, if it has one.
func (o *outbox) answerJoin(now time.Time, mem *member, resp *kmsg.JoinGroupResponse) {
	if mem.joining == 0 {
		return
	}
	o.answer(mem.joining, resp)
	mem.joining = 0
	mem.leftOut = false
	mem.heard(now)
}

// refuseJoin refuses a member's parked JoinGroup, if it has one.
func (o *outbox) refuseJoin(mem *member, err *kerr.Error) {
	if mem.joining == 0 {
		return
	}
	o.answer(mem.joining, JoinRefusal(mem.id, err))
	mem.joining = 0
}

// refuseSync refuses a member's parked SyncGroup, if it has one.
func (o *outbox) refuseSync(mem *member, err *kerr.Error) {
	if mem.syncing == 0 {
		return
	}
	o.answer(mem.syncing, &kmsg.SyncGroupResponse{ErrorCode: err.Code})
	mem.syncing = 0
}

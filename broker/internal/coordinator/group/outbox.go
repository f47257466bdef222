package group

import (
	"maps"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/coordinator/consumer"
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
	// members is the same for those of the consumer protocol, by group.
	members map[string]map[consumer.Key]bool
	// inWrite names the groups that were in either at the last flush, until that is committed.
	inWrite map[string]bool
	// undo says what the offsets were before the records that are not committed yet.
	undo undoLog
}

func newOutbox() *outbox {
	return &outbox{
		changed: map[string]bool{},
		members: map[string]map[consumer.Key]bool{},
		undo:    undoLog{unflushed: formers{}, flushed: formers{}},
	}
}

func (o *outbox) markMembers(group string, keys []consumer.Key) {
	for _, key := range keys {
		if o.members[group] == nil {
			o.members[group] = map[consumer.Key]bool{}
		}
		o.members[group][key] = true
	}
}

func (o *outbox) changedGroups() map[string]bool {
	names := maps.Clone(o.changed)
	for name := range o.members {
		names[name] = true
	}
	return names
}

// unstored reports whether a change to a group or its members is not committed yet. Offsets do not count.
func (o *outbox) unstored(group string) bool {
	return o.changed[group] || o.members[group] != nil || o.inWrite[group]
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

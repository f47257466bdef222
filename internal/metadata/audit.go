package metadata

import (
	"slices"
	"time"

	"github.com/ebb/ebb/internal/ids"
)

// EntryKind sorts the entries of the audit trail. Each kind has room of its own, so a frequent one cannot push the others out.
type EntryKind string

// The kinds of entry.
const (
	// EntryChange is any change but those below, also if its outcome is unknown.
	EntryChange EntryKind = "change"
	// EntryRoutine is what programs do by the clock: a backup, or a deletion of records, which Kafka Streams asks for twice a minute.
	EntryRoutine EntryKind = "routine"
	// EntryCommit sets a group's offsets from outside the group, as tools do, and consumers that assign themselves partitions.
	EntryCommit  EntryKind = "commit"
	EntryRefusal EntryKind = "refusal"
)

// room is how many entries of the kind the metadata keeps.
func (k EntryKind) room() int {
	if k == EntryChange {
		return 2000
	}
	return 500
}

// Entry is one line of the audit trail. Package audit says what its fields mean.
type Entry struct {
	// ID is random. It lets a node propose an entry again when it has had no answer.
	ID      uint64    `json:"id"`
	Kind    EntryKind `json:"kind"`
	Time    time.Time `json:"time"`
	Node    ids.Node  `json:"node"`
	User    string    `json:"user,omitempty"`
	From    string    `json:"from,omitempty"`
	Client  string    `json:"client,omitempty"`
	Action  string    `json:"action"`
	Subject string    `json:"subject,omitempty"`
	Detail  string    `json:"detail,omitempty"`
	Outcome string    `json:"outcome"`
	Reason  string    `json:"reason,omitempty"`
	Count   int       `json:"count"`
}

func (x *tx) audit(entries []Entry) {
	held := map[uint64]bool{}
	for _, e := range x.Audit {
		held[e.ID] = true
	}
	all := slices.Clone(x.Audit)
	for _, e := range entries {
		if !held[e.ID] {
			all = append(all, &e)
		}
	}

	// left counts the entries of each kind from the one at hand to the newest.
	left := map[EntryKind]int{}
	for _, e := range all {
		left[e.Kind]++
	}
	x.Audit = nil
	for _, e := range all {
		if left[e.Kind] <= e.Kind.room() {
			x.Audit = append(x.Audit, e)
		}
		left[e.Kind]--
	}
}

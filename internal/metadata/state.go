// Package metadata is the metadata state machine: nodes, topics, assignments,
// in-sync sets, jobs, settings and users. Every node applies the same
// committed commands to it and so holds the same State.
//
// It has no clock, goroutine or I/O, and decides nothing that needs more than
// the state and the command. Whatever rests on heartbeats, sizes or time is
// the controller's to decide, and arrives here as a compare-and-set.
//
// A change is a field of Command and a method of tx, which apply.go connects.
// Each file holds the commands of one subject, and what State can say about it.
package metadata

import (
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/release"
)

// State is the metadata as of one log index. It and all that it points to are
// immutable, so a part that a command left alone is the same pointer afterwards.
type State struct {
	ID    string `json:"id"`
	Index uint64 `json:"index"`
	// Level bounds what nodes may write and send. A snapshot stores it as its version.
	Level release.Level `json:"-"`
	// Generation counts the times that the quorum was rebuilt from one survivor.
	Generation uint32  `json:"generation"`
	Nodes      []*Node `json:"nodes"` // by id; removed ones too, so that their ids stay taken
	// Voters and Learners mirror raft's configuration, in ascending order.
	Voters   []ids.Member `json:"voters"`
	Learners []ids.Member `json:"learners"`
	Topics   []*Topic     `json:"topics"` // by id
	// Deleted are the latest topics to be deleted. A node drops a log on this
	// evidence, and never just because it cannot find the topic.
	Deleted []ids.Topic `json:"deleted"`
	// Refused names the topics whose creation was refused and has not succeeded
	// since, oldest first.
	Refused []string `json:"refused,omitempty"`
	Jobs    []*Job   `json:"jobs"` // oldest first
	// Chosen holds only the settings that were set.
	Chosen         map[string]string `json:"settings"`
	NextProducerID int64             `json:"next_producer_id"`
	Users          []*User           `json:"users,omitempty"`  // by name
	ACLs           []ACL             `json:"acls,omitempty"`   // sorted by ACL.compare
	Quotas         []Quota           `json:"quotas,omitempty"` // by user, then by client id
	// DecoyKey is the secret behind the salts that are shown for users who do
	// not exist.
	DecoyKey []byte `json:"decoy_key,omitempty"`
	// Former is oldest first. See recreate.go.
	Former []Former `json:"former,omitempty"`
	Marks  Marks    `json:"marks,omitempty"`
	// Audit holds the latest entries of the audit trail, oldest first.
	Audit []*Entry `json:"audit,omitempty"`

	// Settings is Chosen, parsed, with the defaults filled in.
	Settings Settings `json:"-"`
	names    []topicName
}

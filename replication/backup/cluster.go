package backup

import (
	"context"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/record"
)

// Source is a cluster that is backed up. Every call may be repeated, and outlasts a move of a leader.
type Source interface {
	// Cut returns a catalogue whose logs have no objects.
	Cut(context.Context) (Catalogue, error)
	Read(context.Context, Read) (Excerpt, error)
}

// Read asks for the batches from an offset on, of the log in which Epoch wrote the offset before End.
type Read struct {
	Partition ids.Partition `json:"partition"`
	From      ids.Offset    `json:"from"`
	End       ids.Offset    `json:"end"`
	Epoch     ids.Epoch     `json:"epoch"`
	MaxBytes  int           `json:"max_bytes"`
}

// Stretch is all that a log holds in [From, Next).
type Stretch struct {
	From    ids.Offset     `json:"from"`
	Next    ids.Offset     `json:"next"`
	Batches record.Batches `json:"batches,omitempty"`
	// Arrived is a time by which the batches had reached their first cluster, in Unix milliseconds. Retention counts from it.
	Arrived int64 `json:"arrived,omitempty"`
}

// Excerpt answers a Read. It has no stretch if the topic is deleted, the log has diverged, or Start is above the offset.
type Excerpt struct {
	Deleted bool `json:"deleted,omitempty"`
	// Diverged means that the log is no longer the one that was asked for, as after an accepted loss.
	Diverged bool       `json:"diverged,omitempty"`
	Start    ids.Offset `json:"start"`
	Stretch
	Purge Purge `json:"purge"`
}

// Purge says that the leader of an epoch may have dropped the tombstones and markers below an offset.
type Purge struct {
	Below ids.Offset `json:"below"`
	Epoch ids.Epoch  `json:"epoch"`
}

// Target is a cluster that is restored to. Every call may be repeated, and outlasts a move of a leader.
type Target interface {
	// Begin restores all but the records. Clients cannot use its topics until Finish.
	Begin(context.Context, Begin) (Begun, error)
	// Append returns where the log ends afterwards. It writes nothing unless the log ended where the stretch begins.
	Append(context.Context, Append) (ids.Offset, error)
	Finish(context.Context, []ids.Topic) error
}

// Begin asks for the topics of a catalogue.
type Begin struct {
	// Origin tells the catalogue from any other, so that only the same restore goes on with a topic.
	Origin    string    `json:"origin"`
	Catalogue Catalogue `json:"catalogue"`
	// Whole also asks for the cluster's settings, users, ACLs and quotas.
	Whole bool `json:"whole,omitempty"`
	// Override has settings that every topic gets in place of its own.
	Override map[string]string `json:"override,omitempty"`
}

// Begun answers a Begin.
type Begun struct {
	// Topics has the new id of each topic of the catalogue, in its order.
	Topics []ids.Topic `json:"topics"`
	// Notes say what is not as it was.
	Notes []string `json:"notes,omitempty"`
	// WithoutUsers means that the cluster is open, and has taken neither users nor ACLs.
	WithoutUsers bool `json:"without_users,omitempty"`
}

// Append brings the next stretch of a log that will hold [Start, End).
type Append struct {
	Partition ids.Partition `json:"partition"`
	Start     ids.Offset    `json:"start"`
	End       ids.Offset    `json:"end"`
	Stretch
}

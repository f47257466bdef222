// Package backup copies a cluster into a store, and builds a cluster from a store.
//
// Records are kept in the objects of package tier. A Catalogue says which of them count, and holds all that is not a
// record. `ebb backup` writes objects and then a catalogue into a destination of its own. A cluster with a shared store has
// the objects already, and its controller adds catalogues. A restore reads either.
//
// The package reaches a cluster only through Source and Target, and so runs in the command line's process.
package backup

import (
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"iter"
	"time"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
)

const format = 1

// Catalogue describes a cluster at a cut: an end for each log, such that every transaction has its marker below all of its
// ends or below none, and the offsets that groups had committed by then. The names of its fields are stored.
type Catalogue struct {
	Cluster string    `json:"cluster"`
	Taken   time.Time `json:"taken"`
	// Shared means that the objects are those of the cluster's shared store. They go on being uploaded, and expire.
	Shared   bool              `json:"shared,omitempty"`
	Settings map[string]string `json:"settings,omitempty"`
	Users    []metadata.User   `json:"users,omitempty"`
	ACLs     []metadata.ACL    `json:"acls,omitempty"`
	Quotas   []metadata.Quota  `json:"quotas,omitempty"`
	Topics   []Topic           `json:"topics,omitempty"`
	// Restoring names the topics that are left out because they are half restored.
	Restoring []string `json:"restoring,omitempty"`
}

// Topic is one of the users' topics.
type Topic struct {
	ID       ids.Topic         `json:"id"`
	Name     string            `json:"name"`
	Replicas int               `json:"replicas"`
	Settings map[string]string `json:"settings,omitempty"`
	Hints    map[string]string `json:"hints,omitempty"`
	// Retention has the settings that decide which records stay, as they held, even if they were the cluster's defaults.
	Retention map[string]string `json:"retention"`
	Compacted bool              `json:"compacted,omitempty"`
	// Local means that the topic did not upload to the shared store, which so lacks its latest records, or all.
	Local bool  `json:"local,omitempty"`
	Logs  []Log `json:"logs"`
}

// Log is one partition. Its objects hold at least [Start, End).
type Log struct {
	metadata.Remote
	End ids.Offset `json:"end"`
	// Epoch wrote the offset before End. Two logs that have an offset from the same epoch are the same up to there.
	Epoch ids.Epoch `json:"epoch"`
	// LastCRC is that of the batch before End. A lone node that is put back from a copy of its disk uses its epochs again.
	LastCRC uint32 `json:"last_crc,omitempty"`
	// Losses changes whenever the log may have lost committed records.
	Losses Losses `json:"losses,omitzero"`
	// OnDisk is the size of the records on the leader's disk.
	OnDisk  int64    `json:"on_disk,omitempty"`
	Commits []Commit `json:"commits,omitempty"`
}

// Losses has the first epoch after the latest accepted loss, and how often the quorum has been rebuilt.
type Losses struct {
	Epoch      ids.Epoch `json:"epoch,omitempty"`
	Generation uint32    `json:"generation,omitempty"`
}

// Commit is a group's offset. Clients choose its texts, which need not be UTF-8.
type Commit struct {
	Group    []byte     `json:"group"`
	Offset   ids.Offset `json:"offset"`
	Metadata []byte     `json:"metadata,omitempty"`
}

// Describe returns the catalogue of a state, with logs that are yet to be filled in. A topic that is half restored is left out.
func Describe(state *metadata.State, now time.Time) Catalogue {
	c := Catalogue{Cluster: state.ID, Taken: now.UTC(), Settings: state.Chosen, ACLs: state.ACLs, Quotas: state.Quotas}
	for _, u := range state.Users {
		c.Users = append(c.Users, *u)
	}
	for t := range state.TopicsByName() {
		if t.Restoring != "" {
			c.Restoring = append(c.Restoring, t.Name)
		}
		if t.Internal() || t.Restoring != "" {
			continue
		}
		c.Topics = append(c.Topics, Topic{
			ID:        t.ID,
			Name:      t.Name,
			Replicas:  len(t.Partitions[0].Target()),
			Settings:  t.Chosen,
			Hints:     t.Hints,
			Retention: retentionOf(state, t),
			Compacted: t.Config.Compact,
			Logs:      make([]Log, len(t.Partitions)),
		})
	}
	return c
}

func retentionOf(state *metadata.State, t *metadata.Topic) map[string]string {
	values := map[string]string{}
	for _, s := range metadata.TopicSettings(state.Level) {
		if s.Name == "cleanup.policy" || s.Name == retentionSetting || s.Name == "retention.bytes" {
			values[s.Name] = state.Setting(t, s)
		}
	}
	return values
}

// Part is a log with its place in a catalogue, through which it may be changed.
type Part struct {
	*Log
	Topic *Topic
	ID    ids.Partition
}

func (p Part) String() string { return fmt.Sprintf("%s/%d", p.Topic.Name, p.ID.Index) }

// partition is the log as package tier takes it.
func (p Part) partition() *metadata.Partition {
	return &metadata.Partition{ID: p.ID, Remote: &p.Remote}
}

// Parts yields every log.
func (c *Catalogue) Parts() iter.Seq[Part] {
	return func(yield func(Part) bool) {
		for i := range c.Topics {
			t := &c.Topics[i]
			for index := range t.Logs {
				if !yield(Part{Log: &t.Logs[index], Topic: t, ID: ids.Partition{Topic: t.ID, Index: int32(index)}}) {
					return
				}
			}
		}
	}
}

// startAt raises the log's start, and its end too if the start passes that.
func (l *Log) startAt(start ids.Offset) {
	l.Remote = l.From(start)
	if l.Start > l.End {
		l.End = l.Start
		l.Epoch = ids.NoEpoch
	}
}

// bytes is the size of the batches in the log's objects.
func (l *Log) bytes() (sum int64) {
	for _, o := range l.Objects {
		sum += o.Bytes
	}
	return sum
}

// envelope is a catalogue as it is stored.
type envelope struct {
	Format    int             `json:"format"`
	CRC       uint32          `json:"crc"`
	Catalogue json.RawMessage `json:"catalogue"`
}

var errNewerFormat = errors.New("it was written by a newer ebb")

func checksum(data []byte) uint32 { return crc32.Checksum(data, crc32.MakeTable(crc32.Castagnoli)) }

func (c *Catalogue) encode() ([]byte, error) {
	content, err := json.Marshal(c)
	if err != nil {
		return nil, err
	}
	return json.Marshal(envelope{Format: format, CRC: checksum(content), Catalogue: content})
}

func decode(stored []byte) (*Catalogue, error) {
	var e envelope
	err := json.Unmarshal(stored, &e)
	switch {
	case e.Format > format:
		return nil, fmt.Errorf("%w: format %d, and this one reads %d", errNewerFormat, e.Format, format)
	case err != nil || checksum(e.Catalogue) != e.CRC:
		return nil, errors.New("its catalogue does not match its checksum")
	}
	var c Catalogue
	return &c, json.Unmarshal(e.Catalogue, &c)
}

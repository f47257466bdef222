package membership

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"reflect"

	"github.com/ebb/ebb/internal/dbguard"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/release"
)

// What this package keeps in the data directory.
const (
	lockFile     = "lock"
	identityFile = "identity.json"
	logDir       = "metadata"
)

// identity is what a node must know of itself even if its copy of the metadata is lost.
type identity struct {
	// Format is the level that a release must support to open the directory.
	Format release.Level `json:"format"`
	// Barred means that Format is one above the highest cluster level that the directory has seen, for a while.
	Barred bool `json:"barred,omitempty"`
	// Cluster is set before the node asks to be admitted, and Node afterwards.
	Cluster string   `json:"cluster"`
	Node    ids.Node `json:"node"`
	Founder bool     `json:"founder,omitempty"`
	// Generation is the latest rebuild of the quorum that the node has heard of.
	// It never again takes part in an earlier one.
	Generation uint64 `json:"generation,omitempty"`
	// Retired is a member whose copy of the metadata must not be used again.
	Retired ids.Member `json:"retired,omitempty"`
	// WasOnlyVoter means that the quorum ended with that member.
	WasOnlyVoter bool `json:"was_only_voter,omitempty"`
	// Outlived is the index of the metadata here when the quorum fell silent, or 0 while it answers.
	Outlived uint64 `json:"outlived,omitempty"`
	// Peers are the last known peer addresses, to rejoin by.
	Peers map[ids.Node]string `json:"peers,omitempty"`
}

// level is the highest cluster level that the directory has seen.
func (id identity) level() release.Level {
	if id.Barred {
		return id.Format - 1
	}
	return id.Format
}

func (j *Joiner) path(name string) string { return j.config.FS.PathJoin(j.config.Dir, name) }

// who returns the identity. It takes mu.
func (j *Joiner) who() identity {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.identity
}

// load reads the identity and opens the metadata log, and checks that the two agree. It is only for Open.
func (j *Joiner) load() error {
	unreadable := j.readIdentity()
	if level, highest := j.identity.Format, j.config.Release.MaxLevel; level > highest {
		return fmt.Errorf("%s was written by a newer version of ebb, at cluster level %d, and this one supports up to level %d; "+
			"after `ebb upgrade finish` there is no way back", j.config.Dir, level, highest)
	}
	if unreadable != nil {
		j.identity = identity{}
	}
	if err := j.checkID(); err != nil {
		return err
	}
	if err := j.readyLog(); err != nil {
		return errors.Join(unreadable, err)
	}
	state := j.log.State()
	if state == nil {
		return unreadable
	}
	// The log holds the identity too. A founder stores the log first, so that a crash leaves either nothing or a cluster.
	node := state.NodeOf(j.log.Member())
	if j.identity.Node == 0 && node != nil {
		if err := j.adopt(state, node); err != nil {
			return err
		}
	}
	otherNode := node != nil && node.ID != j.identity.Node
	if otherNode || j.identity.Cluster != state.ID {
		return fmt.Errorf("%s and %s are not of the same node; were they copied from two places?", j.path(identityFile), j.path(logDir))
	}
	return j.checkID()
}

// adopt takes the identity from the metadata.
func (j *Joiner) adopt(state *metadata.State, self *metadata.Node) error {
	return j.update(func(id *identity) {
		id.Cluster = state.ID
		id.Node = self.ID
		id.Founder = self.Incarnation == 1
	})
}

func (j *Joiner) checkID() error {
	own, asked := j.identity.Node, j.config.ID
	if own != 0 && asked != 0 && own != asked {
		return fmt.Errorf("--id is %d, but %s belongs to node %d; leave out --id, or choose another --data-dir", asked, j.config.Dir, own)
	}
	return nil
}

func (j *Joiner) readIdentity() error {
	file, err := j.config.FS.Open(j.path(identityFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	defer file.Close()
	text, err := io.ReadAll(file)
	if err == nil {
		err = json.Unmarshal(text, &j.identity)
	}
	incomplete := j.identity.Format < 1 || j.identity.Cluster == "" || j.identity.Node < 0
	if err == nil && incomplete {
		err = errors.New("a field is missing")
	}
	if err != nil {
		return fmt.Errorf("%s is damaged: %w", j.path(identityFile), err)
	}
	return nil
}

// update changes the identity, durably and in one step. It takes saving, and then mu.
func (j *Joiner) update(change func(*identity)) error {
	j.saving.Lock()
	defer j.saving.Unlock()
	old := j.who()
	next := old
	next.Format = max(old.Format, 1)
	next.Peers = map[ids.Node]string{}
	maps.Copy(next.Peers, old.Peers)
	change(&next)
	if reflect.DeepEqual(next, old) {
		return nil
	}
	text, err := json.MarshalIndent(next, "", "  ")
	if err == nil {
		err = dbguard.ReplaceFile(j.config.FS, j.path(identityFile), j.path(identityFile+".new"), append(text, '\n'))
	}
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", j.path(identityFile), err)
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	j.identity = next
	return nil
}

func (j *Joiner) rename(from, to string) error {
	if err := j.config.FS.Rename(from, to); err != nil {
		return err
	}
	return dbguard.SyncDir(j.config.FS, j.config.Dir)
}

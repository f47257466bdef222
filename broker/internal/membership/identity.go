package membership

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"reflect"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/ebb/ebb/internal/dbguard"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/quorum"
)

// What this package keeps in the data directory.
const (
	lockFile     = "lock"
	identityFile = "identity.json"
	logDir       = "metadata"

	directoryFormat = 1
)

// identity is what a node must know of itself even if its copy of the metadata is lost.
type identity struct {
	Format int `json:"format"`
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

func (j *Joiner) path(name string) string { return j.config.FS.PathJoin(j.config.Dir, name) }

func (j *Joiner) who() identity {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.identity
}

func (j *Joiner) load() error {
	unreadable := j.readIdentity()
	if format := j.identity.Format; format > directoryFormat {
		return fmt.Errorf("%s was written by a newer version of ebb (format %d; this one reads up to %d)", j.config.Dir, format, directoryFormat)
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
	// The log says the same. A founder stores it first, so that a crash leaves either nothing or a cluster.
	node := state.NodeOf(j.log.Member())
	if j.identity.Node == 0 && node != nil {
		if err := j.adopt(state, node); err != nil {
			return err
		}
	}
	if j.identity.Cluster != state.ID || (node != nil && node.ID != j.identity.Node) {
		return fmt.Errorf("%s and %s are not of the same node; were they copied from two places?", j.path(identityFile), j.path(logDir))
	}
	return j.checkID()
}

func (j *Joiner) adopt(state *metadata.State, self *metadata.Node) error {
	return j.update(func(id *identity) {
		id.Cluster, id.Node, id.Founder = state.ID, self.ID, self.Incarnation == 1
	})
}

func (j *Joiner) checkID() error {
	if own, asked := j.identity.Node, j.config.ID; own != 0 && asked != 0 && own != asked {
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
	if err == nil && (j.identity.Format < 1 || j.identity.Cluster == "" || j.identity.Node < 0) {
		err = errors.New("a field is missing")
	}
	if err != nil {
		return fmt.Errorf("%s is damaged: %w", j.path(identityFile), err)
	}
	return nil
}

// update changes the identity, durably and in one step.
func (j *Joiner) update(change func(*identity)) error {
	j.saving.Lock()
	defer j.saving.Unlock()
	old := j.who()
	next := old
	next.Format, next.Peers = directoryFormat, map[ids.Node]string{}
	maps.Copy(next.Peers, old.Peers)
	change(&next)
	if reflect.DeepEqual(next, old) {
		return nil
	}
	text, err := json.MarshalIndent(next, "", "  ")
	if err == nil {
		err = j.replaceFile(identityFile, append(text, '\n'))
	}
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", j.path(identityFile), err)
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	j.identity = next
	return nil
}

func (j *Joiner) replaceFile(name string, content []byte) error {
	draft := j.path(name + ".new")
	file, err := j.config.FS.Create(draft, vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	return j.rename(draft, j.path(name))
}

func (j *Joiner) rename(from, to string) error {
	if err := j.config.FS.Rename(from, to); err != nil {
		return err
	}
	return dbguard.SyncDir(j.config.FS, j.config.Dir)
}

// readyLog opens the copy of the metadata. One that is damaged or retired is
// set aside, and the node becomes a new member with an empty one.
func (j *Joiner) readyLog() error {
	id := j.who()
	var err error
	if j.log == nil {
		j.log, err = quorum.OpenLog(j.config.FS, j.path(logDir), j.logger)
	}
	switch {
	case err == nil && j.log.Member() != id.Retired:
		return nil
	case err == nil:
		err = errors.New("it is incomplete, or from before the quorum was rebuilt")
	case !errors.Is(err, quorum.ErrDamaged):
		return err
	case id.Cluster == "" || (len(id.Peers) == 0 && len(j.config.Join) == 0):
		return fmt.Errorf("%w; this node knows of no other that has a copy, so restore the data directory from a backup", err)
	}
	aside := j.path(fmt.Sprintf("%s.set-aside-%s", logDir, time.Now().UTC().Format("20060102T150405.000000000")))
	j.logger.Warn("setting this node's copy of the metadata aside, to fetch a new one; its records stay", "reason", err, "kept_in", aside)
	if err := j.closeLog(); err != nil {
		return err
	}
	if err := j.rename(j.path(logDir), aside); err != nil {
		return err
	}
	j.log, err = quorum.OpenLog(j.config.FS, j.path(logDir), j.logger)
	return err
}

func (j *Joiner) closeLog() error {
	log := j.log
	if j.log = nil; log == nil {
		return nil
	}
	return log.Close()
}

// retire gives up a member for good, and returns the ErrRejoin that says why.
func (j *Joiner) retire(member ids.Member, why error, also func(*identity)) error {
	err := j.update(func(id *identity) {
		id.Retired = member
		also(id)
	})
	if err != nil {
		return fmt.Errorf("%w; %w", why, err)
	}
	return fmt.Errorf("%w: %w", why, ErrRejoin)
}

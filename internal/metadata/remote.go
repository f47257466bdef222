package metadata

import (
	"errors"
	"net/url"
	"path"
	"slices"

	"github.com/ebb/ebb/internal/ids"
)

// Remote is the part of a log that is in the shared store. Once a partition has
// one, its Start is the log's, and what replicas keep on their disks is their own affair.
type Remote struct {
	Start ids.Offset `json:"start"`
	// Objects follow each other without a gap. The first may begin below Start.
	Objects []Object `json:"objects,omitempty"`
}

// Object is an immutable object in the shared store. At depth 0 it holds
// records. Above that it lists other objects, which keeps the metadata small.
type Object struct {
	Name  string `json:"name"`
	Depth int    `json:"depth,omitempty"`
	Extent
	// Written is when the last of its records arrived, in Unix milliseconds. Older releases leave it out if the records have timestamps.
	Written int64 `json:"written,omitempty"`
	// Index is the part of the object that describes the rest.
	Index Range `json:"index"`
}

// Extent sums up a run of batches.
type Extent struct {
	From    ids.Offset `json:"from"`
	Next    ids.Offset `json:"next"`
	Bytes   int64      `json:"bytes"`
	MaxTime int64      `json:"max_time"`
}

// Range is some bytes of an object, and their CRC-32C.
type Range struct {
	At   int64  `json:"at"`
	Size int64  `json:"size"`
	CRC  uint32 `json:"crc"`
}

// Uploaded is the offset below which no replica needs to hold anything. It only rises.
func (p *Partition) Uploaded() ids.Offset {
	switch r := p.Remote; {
	case r == nil:
		return 0
	case len(r.Objects) == 0:
		return r.Start
	default:
		return r.Objects[len(r.Objects)-1].Next
	}
}

// Objects lists the partition's uploads that have not expired.
func (p *Partition) Objects() []Object {
	if p.Remote == nil {
		return nil
	}
	return p.Remote.Objects
}

// RecoveredSince reports whether the quorum may have been recovered after an
// epoch of a partition, so that the metadata may have missed uploads from it.
// It tells by the jump of the epochs, of which the missed ones may have used some.
func (s *State) RecoveredSince(p *Partition, epoch ids.Epoch) bool {
	return s.Generation > 0 && p.Epoch-epoch >= missedEpochs/2
}

// Archive is a leader's change to a partition's Remote.
type Archive struct {
	Partition ids.Partition `json:"partition"`
	Epoch     ids.Epoch     `json:"epoch"`
	// Start raises the log's start.
	Start ids.Offset `json:"start,omitempty"`
	// Add replaces the objects that it lists, if any, and ends the list. It
	// counts only if Uploaded is still Was, which is part of its name: so an
	// object that is not listed by the time that Uploaded has risen never will be.
	Add *Object    `json:"add,omitempty"`
	Was ids.Offset `json:"was,omitempty"`
	// Expiry says that Start comes from retention, and rests on Was too: an upload
	// that commits late lets the local log drop records that have not expired.
	Expiry bool `json:"expiry,omitempty"`
}

func (x *tx) archive(c Archive) *Error {
	t, old := x.Partition(c.Partition)
	switch {
	case old == nil || old.Epoch != c.Epoch || (c.Add != nil || c.Expiry) && old.Uploaded() != c.Was:
		return Errorf(Stale, "the partition has changed")
	case c.Add != nil && (c.Add.Next <= c.Was || !t.Config.Remote):
		return Errorf(Stale, "the upload is not wanted")
	}
	r := Remote{Start: c.Start}
	if old.Remote != nil {
		r = Remote{Start: max(c.Start, old.Remote.Start), Objects: slices.Clone(old.Remote.Objects)}
	}
	if add := c.Add; add != nil {
		if add.From > max(c.Was, r.Start) {
			return Errorf(Invalid, "the upload would leave a gap")
		}
		r.Objects = append(slices.DeleteFunc(r.Objects, func(o Object) bool { return o.From >= add.From }), *add)
	}
	r.Objects = slices.DeleteFunc(r.Objects, func(o Object) bool { return o.Next <= r.Start })
	// The version stays, so that an upload does not void a change to the in-sync set.
	p := *old
	p.Remote = &r
	x.editTopic(t.ID).Partitions[p.ID.Index] = &p
	return nil
}

// Store says where the shared store is. Credentials are each node's own.
type Store struct {
	URL      string `json:"url"` // empty if there is none
	Endpoint string `json:"endpoint,omitempty"`
	Region   string `json:"region,omitempty"`
	// MachineRole lets a node ask its cloud's metadata service for credentials.
	MachineRole bool `json:"machine_role,omitempty"`
}

func storeURL(value string) (string, error) {
	u, err := url.Parse(value)
	switch {
	case value == "":
	case err == nil && u.User != nil:
		return "", errors.New("leave credentials out: each node takes them from its environment or a file")
	case err != nil || (u.Scheme != "s3" || u.Host == "") && (u.Scheme != "file" || u.Host != "" || !path.IsAbs(u.Path)):
		return "", errors.New("use s3://bucket/prefix or file:///shared/dir")
	}
	return value, nil
}

func endpointURL(value string) (string, error) {
	if u, err := url.Parse(value); value != "" && (err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || u.User != nil || len(u.Path) > 1) {
		return "", errors.New("use https://host:port or http://host:port; the bucket goes into remote-store")
	}
	return value, nil
}

func (t *Topic) hasUploads() bool {
	return slices.ContainsFunc(t.Partitions, func(p *Partition) bool { return len(p.Objects()) > 0 })
}

// checkRemote holds a topic's settings against the shared store.
func (s *State) checkRemote(t *Topic) *Error {
	switch {
	case t.Config.Compact && (t.Config.Remote || t.hasUploads()):
		return Errorf(InvalidConfig, "remote.storage.enable and cleanup.policy=compact exclude each other: compaction rewrites history, so compacted topics stay on local disks")
	case t.Config.Remote && s.Settings.Store.URL == "":
		return Errorf(InvalidConfig, "remote.storage.enable needs a shared store; set one with `ebb config set remote-store=s3://bucket/prefix`")
	}
	return nil
}

// StoreUser returns a topic that needs the shared store, or nil.
func (s *State) StoreUser() *Topic {
	for t := range s.TopicsByName() {
		if t.Config.Remote || t.hasUploads() {
			return t
		}
	}
	return nil
}

// checkStore refuses to let go of a store that is in use.
func (s *State) checkStore(next Store) *Error {
	if t := s.StoreUser(); t != nil && s.Settings.Store.URL != next.URL {
		return Errorf(InvalidConfig, "remote-store cannot change while topic %q uses it; delete the topic, or turn remote.storage.enable off and let its uploads expire", t.Name)
	}
	return nil
}

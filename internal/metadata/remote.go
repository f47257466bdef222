package metadata

import (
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

// With returns the list with one more object at its end, in place of those that the object lists.
func (r Remote) With(add Object) Remote {
	r.Objects = slices.DeleteFunc(slices.Clone(r.Objects), func(o Object) bool { return o.From >= add.From })
	r.Objects = append(r.Objects, add)
	return r
}

// From returns the list with its start raised, and without the objects that lie wholly below that.
func (r Remote) From(start ids.Offset) Remote {
	r.Start = max(r.Start, start)
	r.Objects = slices.DeleteFunc(slices.Clone(r.Objects), func(o Object) bool { return o.Next <= r.Start })
	return r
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

// Extent sums up a stretch of batches.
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

// fits reports whether the partition is still as the command takes it to be.
func (c Archive) fits(p *Partition) bool {
	restsOnUploaded := c.Add != nil || c.Expiry
	if restsOnUploaded && p.Uploaded() != c.Was {
		return false
	}
	return p.Epoch == c.Epoch
}

func (x *tx) archive(c Archive) *Error {
	t, old := x.Partition(c.Partition)
	if old == nil || !c.fits(old) {
		return Errorf(Stale, "the partition has changed")
	}
	if c.Add != nil {
		wanted := t.Config.Remote && c.Add.Next > c.Was
		if !wanted {
			return Errorf(Stale, "the upload is not wanted")
		}
	}
	var r Remote
	if old.Remote != nil {
		r = *old.Remote
	}
	if add := c.Add; add != nil {
		if add.From > max(c.Was, c.Start, r.Start) {
			return Errorf(Invalid, "the upload would leave a gap")
		}
		r = r.With(*add)
	}
	r = r.From(c.Start)
	// The version stays, so that an upload does not void a change to the in-sync set.
	p := *old
	p.Remote = &r
	x.editTopic(t.ID).Partitions[p.ID.Index] = &p
	return nil
}

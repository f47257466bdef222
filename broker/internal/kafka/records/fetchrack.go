package records

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/release"
	"github.com/ebb/ebb/replication"
)

// nearbyReads is what the node has done as a follower, for clients in its rack. It is safe for concurrent use.
type nearbyReads struct {
	// bytes counts the records that were served, and sentBack the partitions whose client was sent to the leader.
	bytes, sentBack atomic.Int64
}

// servesRack reports whether this node may serve a client's rack as a follower.
func (ps *Partitions) servesRack(rack string) bool {
	if rack == "" {
		return false
	}
	state := ps.metadata.State()
	return state.Level.Has(release.FollowerReads) && state.Node(ps.node).Rack == rack
}

// readHere reports whether the part has a reader, and is to be served from it.
func (p *fetchPart) readHere() bool { return p.err == nil && p.referredTo == ids.NoNode }

// seeksFollower reports whether a part that this node does not lead may have been sent here by its leader.
func (f *fetching) seeksFollower(p *fetchPart) bool {
	return f.inRack && errors.Is(p.err, replication.ErrNotLeader)
}

// tryAsFollower gives such a part a follower's reader, if there is one before ctx ends.
func (f *fetching) tryAsFollower(ctx context.Context, p *fetchPart) {
	if !f.seeksFollower(p) {
		return
	}
	reader, err := f.api.replicas.FollowerReader(ctx, f.arrived, p.id, p.epoch)
	if err != nil {
		return
	}
	p.reader = reader
	p.err = nil
	p.held = false
	p.asFollower = true
}

// directByRack decides where parts are read, once it is known which of them this node leads.
func (f *fetching) directByRack(ctx context.Context, parts []fetchPart) {
	if f.req.Rack == "" {
		return
	}
	// The wait also slows a client down that the leader and this node send to each other.
	ctx, cancel := context.WithTimeout(ctx, maxHoldOfOthers)
	defer cancel()
	for i := range parts {
		p := &parts[i]
		f.tryAsFollower(ctx, p)
		switch {
		case f.seeksFollower(p):
			f.sendBack(p)
		case p.err == nil && !f.inRack:
			f.refer(p)
		}
	}
}

// refer sends the client to a follower in its rack, if one is fit for that.
func (f *fetching) refer(p *fetchPart) {
	p.offsets, p.err = p.reader.KnownOffsets()
	if p.err != nil {
		return
	}
	follower := p.reader.Refer(f.req.Rack, p.from)
	if follower == ids.NoNode || f.api.metadata.State().Node(follower).AddressOn(f.caller.Listener) == "" {
		return
	}
	goes := f.caller.Client.Refers(p.id, p.from, time.Now())
	if goes {
		p.referredTo = follower
	}
}

// forLeaderToJudge reports whether a follower's error says nothing of the partition. A client that heard from
// a follower that its offset is out of range might skip or repeat records.
func forLeaderToJudge(err error) bool {
	outside := errors.Is(err, replication.ErrOutOfRange) || errors.Is(err, replication.ErrOffsetNotAvailable)
	return outside || errors.Is(err, replication.ErrNotLeader)
}

// sendBack sends a client from this follower to the leader.
//
// An error does that only if the epoch has risen. Otherwise franz-go reads the metadata, finds no change, and stays
// here. So a client that knows the epoch, or names none, is given the leader as its preferred replica.
func (f *fetching) sendBack(p *fetchPart) {
	_, latest := f.api.metadata.State().Partition(p.id)
	p.err = replication.ErrNotLeader
	p.asFollower = false
	if latest == nil || latest.Leader == ids.NoNode {
		return
	}
	behind := p.epoch != ids.NoEpoch && p.epoch < latest.Epoch
	leadsNow := latest.Leader == f.api.node
	switch {
	case behind && leadsNow:
		p.err = errEpochRose
	case !behind && !leadsNow:
		p.err = nil
		p.referredTo = latest.Leader
		p.offsets = replication.Offsets{Start: ids.NoOffset, Stable: ids.NoOffset, Committed: ids.NoOffset}
	}
}

// noteNearby counts what an answer does for a client in this node's rack, and has a stop wait for that client.
func (f *fetching) noteNearby() {
	if !f.inRack {
		return
	}
	var served bool
	var bytes, sentBack int64
	for i := range f.parts {
		switch p := &f.parts[i]; {
		case p.referredTo != ids.NoNode:
			sentBack++
		case p.asFollower:
			served = true
			bytes += int64(len(p.records))
		}
	}
	f.api.nearby.bytes.Add(bytes)
	f.api.nearby.sentBack.Add(sentBack)
	if served || sentBack > 0 {
		f.caller.Client.Followed(served, time.Now())
	}
}

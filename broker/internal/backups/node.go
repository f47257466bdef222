package backups

import (
	"context"
	"fmt"
	"time"

	"github.com/ebb/ebb/broker/internal/coordinator/group"
	"github.com/ebb/ebb/broker/internal/transactions"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/logstate"
	"github.com/ebb/ebb/internal/peer"
	"github.com/ebb/ebb/internal/problem"
	"github.com/ebb/ebb/replication"
	"github.com/ebb/ebb/replication/backup"
	"github.com/ebb/ebb/replication/tier"
)

const (
	askMarked   peer.Method[hold, []struct{}]            = "backup-marked"
	askHold     peer.Method[hold, []struct{}]            = "backup-hold"
	askRelease  peer.Method[hold, []struct{}]            = "backup-release"
	askCommits  peer.Method[[]ids.Partition, []commit]   = "backup-commits"
	askEnds     peer.Method[[]ids.Partition, []end]      = "backup-ends"
	askRead     peer.Method[backup.Read, backup.Excerpt] = "backup-read"
	askRecommit peer.Method[recommit, struct{}]          = "restore-commits"
	askAppend   peer.Method[backup.Append, ids.Offset]   = "restore-append"
)

// hold asks the leader of some partitions of the transactions topic to keep their markers back.
type hold struct {
	Token      string          `json:"token"`
	Partitions []ids.Partition `json:"partitions"`
}

type commit struct {
	Partition ids.Partition `json:"partition"`
	backup.Commit
}

type end struct {
	Partition ids.Partition `json:"partition"`
	backup.Log
}

// recommit has offsets for the groups of one partition of the offsets topic.
type recommit struct {
	Home    ids.Partition `json:"home"`
	Commits []commit      `json:"commits"`
}

// Local is what only a Node needs.
type Local struct {
	Node         ids.Node
	Transactions *transactions.Coordinator
	Notices      *problem.Notices
}

// Node answers for the partitions that it leads.
type Node struct {
	Local
	cluster Cluster
}

// NewNode answers other nodes from now on.
func NewNode(cluster Cluster, local Local) *Node {
	n := &Node{Local: local, cluster: cluster}
	askMarked.Handle(cluster.Transport, func(ctx context.Context, _ hold) ([]struct{}, error) {
		return nil, n.Transactions.AwaitMarkers(ctx)
	})
	askHold.Handle(cluster.Transport, func(ctx context.Context, h hold) ([]struct{}, error) {
		return nil, n.Transactions.HoldMarkers(ctx, h.Token, h.Partitions)
	})
	askRelease.Handle(cluster.Transport, func(_ context.Context, h hold) ([]struct{}, error) {
		return nil, n.Transactions.ReleaseMarkers(h.Token)
	})
	askCommits.Handle(cluster.Transport, n.commits)
	askEnds.Handle(cluster.Transport, n.ends)
	askRead.Handle(cluster.Transport, n.read)
	askRecommit.Handle(cluster.Transport, n.recommit)
	askAppend.Handle(cluster.Transport, n.append)
	return n
}

func (n *Node) commits(ctx context.Context, homes []ids.Partition) (commits []commit, _ error) {
	for _, home := range homes {
		saved, err := n.cluster.Groups.SaveOffsets(ctx, home)
		if err != nil {
			return nil, err
		}
		for _, s := range saved {
			stored := backup.Commit{Group: []byte(s.Group), Offset: s.Offset, Metadata: []byte(s.Metadata)}
			commits = append(commits, commit{s.Partition, stored})
		}
	}
	return commits, nil
}

func (n *Node) recommit(ctx context.Context, r recommit) (struct{}, error) {
	// This node may not have heard of the new topics yet.
	if _, err := n.cluster.fresh(ctx); err != nil {
		return struct{}{}, err
	}
	saved := make([]group.Saved, len(r.Commits))
	for i, c := range r.Commits {
		saved[i] = group.Saved{Group: string(c.Group), Partition: c.Partition, Offset: c.Offset, Metadata: string(c.Metadata)}
	}
	return struct{}{}, n.cluster.Groups.RestoreOffsets(ctx, r.Home, saved)
}

// lead returns a partition's reader, and offsets that are not below any that a client has seen.
func (n *Node) lead(ctx context.Context, arrived time.Time, id ids.Partition) (*replication.Reader, replication.Offsets, error) {
	var offsets replication.Offsets
	reader, err := n.cluster.Replicas.Reader(ctx, arrived, id, ids.NoEpoch)
	if err == nil {
		offsets, err = reader.Offsets()
	}
	if err != nil {
		return nil, offsets, fmt.Errorf("%s: %w", n.cluster.Metadata.State().Name(id), err)
	}
	return reader, offsets, nil
}

func (n *Node) ends(ctx context.Context, partitions []ids.Partition) ([]end, error) {
	arrived := time.Now()
	ends := make([]end, len(partitions))
	for i, id := range partitions {
		reader, o, err := n.lead(ctx, arrived, id)
		if err != nil {
			return nil, err
		}
		log := backup.Log{End: o.Committed, Epoch: reader.EpochAt(o.Committed - 1), OnDisk: reader.Bytes()}
		log.Start = o.Start
		state := n.cluster.Metadata.State()
		if _, p := state.Partition(id); p != nil {
			log.Losses = backup.Losses{Epoch: p.LossEpoch, Generation: state.Generation}
		}
		ends[i] = end{id, log}
	}
	return ends, nil
}

func (n *Node) read(ctx context.Context, r backup.Read) (backup.Excerpt, error) {
	reader, o, err := n.lead(ctx, time.Now(), r.Partition)
	switch {
	case err != nil:
		return backup.Excerpt{}, err
	case o.Committed < r.End || reader.EpochAt(r.End-1) != r.Epoch:
		return backup.Excerpt{Diverged: true}, nil
	case o.Start > r.From:
		return backup.Excerpt{Start: o.Start}, nil
	}
	e, err := reader.Excerpt(ctx, r.From, r.End, min(r.MaxBytes, tier.BlockBytes))
	return backup.Excerpt{
		Start:   o.Start,
		Stretch: backup.Stretch{From: e.From, Next: e.Next, Batches: e.Batches, Arrived: e.Arrived},
		Purge:   backup.Purge{Below: e.Purged, Epoch: o.Epoch},
	}, err
}

func (n *Node) append(ctx context.Context, a backup.Append) (ids.Offset, error) {
	writer, err := n.cluster.Replicas.Writer(ctx, time.Now(), a.Partition)
	if err != nil {
		return ids.NoOffset, err
	}
	return writer.Refill(ctx, logstate.Chunk{From: a.From, Next: a.Next, Batches: a.Batches, Arrived: a.Arrived}, a.Start, a.End)
}

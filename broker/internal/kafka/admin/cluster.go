// Package admin serves the APIs that describe the cluster and change its metadata: topics, settings,
// leaders, moves, users and ACLs. Any node answers them all, since the quorum takes proposals from any node.
package admin

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/kafka/access"
	"github.com/ebb/ebb/broker/internal/kafka/codes"
	"github.com/ebb/ebb/broker/internal/kafka/conn"
	"github.com/ebb/ebb/broker/internal/kafka/fresh"
	"github.com/ebb/ebb/broker/internal/kafka/lookup"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
)

// Cluster is how this package's handlers reach the metadata.
type Cluster struct {
	Node     ids.Node
	Metadata *fresh.Metadata
	Placer   Placer
	Codes    *codes.Reporter
}

// Placer writes replicas into the commands that make partitions and assign none. It returns an error or nil for each command.
type Placer interface {
	Place(ctx context.Context, commands []metadata.Command, dryRun bool) []error
}

// controller names a listed node for admin requests. Any node serves them.
func (c Cluster) controller(state *metadata.State, caller access.Caller) ids.Node {
	listed := func(n *metadata.Node) bool { return state.Advertised(n) && n.AddressOn(caller.Listener) != "" }
	for _, id := range []ids.Node{c.Metadata.Leader(), c.Node} {
		if n := state.Node(id); n != nil && listed(n) {
			return id
		}
	}
	for _, n := range state.Members() {
		if listed(n) {
			return n.ID
		}
	}
	return ids.NoNode
}

// manageAccess returns a fresh state to a caller who may do that to users and ACLs.
func (c Cluster) manageAccess(ctx context.Context, caller access.Caller, op kmsg.ACLOperation) (*metadata.State, error) {
	if caller.Open() {
		return nil, codes.Refuse(kerr.SecurityDisabled,
			"this cluster has no logins; start its nodes with --cluster-secret-file and --admin-password-file")
	}
	state := c.Metadata.Fresh(ctx)
	return state, caller.Need(op, metadata.Whole())
}

// costOfAllPartitions is the memory of an answer that describes every topic and partition.
func (c Cluster) costOfAllPartitions() int {
	state := c.Metadata.State()
	count := len(state.Topics)
	for _, t := range state.Topics {
		count += len(t.Partitions)
	}
	return conn.PerDescribed * count
}

// selection is the partitions that a request names. The nil selection has them all.
type selection map[lookup.PartitionName]bool

func (s selection) add(topic string, indexes []int32) {
	for _, index := range indexes {
		s[lookup.PartitionName{Topic: topic, Index: index}] = true
	}
}

func (s selection) has(topic string, index int32) bool {
	return s == nil || s[lookup.PartitionName{Topic: topic, Index: index}]
}

package admin

import (
	"cmp"
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/kafka/access"
	"github.com/ebb/ebb/broker/internal/kafka/shape"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/replication"
	"github.com/ebb/ebb/storage"
)

// DescribeLogDirs shows this node's one directory, and the sizes of the replicas in it.
type DescribeLogDirs struct {
	Cluster
	DataDir  string
	Storage  *storage.Engine
	Replicas *replication.Manager
}

func (DescribeLogDirs) Shape() shape.Shape { return shape.Struct(shape.Topics()) }

func (h DescribeLogDirs) AnswerCost(*kmsg.DescribeLogDirsRequest) int { return h.costOfAllPartitions() }

func (h DescribeLogDirs) Answer(ctx context.Context, caller access.Caller, req *kmsg.DescribeLogDirsRequest) *kmsg.DescribeLogDirsResponse {
	state := h.Metadata.Fresh(ctx)
	if err := caller.Need(access.Describe, metadata.Whole()); err != nil {
		return &kmsg.DescribeLogDirsResponse{ErrorCode: h.Codes.Code(err)}
	}
	var asked selection
	if req.Topics != nil {
		asked = selection{}
	}
	for _, t := range req.Topics {
		asked.add(t.Topic, t.Partitions)
	}
	sizes := h.Replicas.Sizes()
	usage := h.Storage.Usage()
	dir := kmsg.NewDescribeLogDirsResponseDir()
	dir.Dir = h.DataDir
	dir.TotalBytes = usage.Capacity
	dir.UsableBytes = usage.Free
	dir.IsCordoned = state.Node(h.Node).Leaving() // It is given no new replica.
	for t := range state.TopicsByName() {
		rt := kmsg.DescribeLogDirsResponseDirTopic{Topic: t.Name}
		for _, p := range t.Partitions {
			if p.Replicas.Has(h.Node) && asked.has(t.Name, p.ID.Index) {
				rp := kmsg.DescribeLogDirsResponseDirTopicPartition{Partition: p.ID.Index, Size: sizes[p.ID]}
				rt.Partitions = append(rt.Partitions, rp)
			}
		}
		if len(rt.Partitions) > 0 {
			dir.Topics = append(dir.Topics, rt)
		}
	}
	return &kmsg.DescribeLogDirsResponse{Dirs: []kmsg.DescribeLogDirsResponseDir{dir}}
}

func (DescribeLogDirs) FirstCode(resp *kmsg.DescribeLogDirsResponse) int16 {
	code := resp.ErrorCode
	for _, d := range resp.Dirs {
		code = cmp.Or(code, d.ErrorCode)
	}
	return code
}

package kafka

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/internal/metadata"
)

func (s *session) describeLogDirs(ctx context.Context, req *kmsg.DescribeLogDirsRequest) *kmsg.DescribeLogDirsResponse {
	asked := map[partitionName]bool{}
	for _, t := range req.Topics {
		for _, index := range t.Partitions {
			asked[partitionName{t.Topic, index}] = true
		}
	}
	state, sizes := s.Fresh(ctx), s.cfg.Replicas.Sizes()
	if err := s.need(opDescribe, metadata.Whole()); err != nil {
		return &kmsg.DescribeLogDirsResponse{ErrorCode: s.code(err)}
	}
	dir := kmsg.NewDescribeLogDirsResponseDir()
	dir.Dir = s.cfg.DataDir
	usage := s.cfg.Storage.Usage()
	dir.TotalBytes, dir.UsableBytes = usage.Capacity, usage.Free
	for t := range state.TopicsByName() {
		rt := kmsg.DescribeLogDirsResponseDirTopic{Topic: t.Name}
		for _, p := range t.Partitions {
			if p.Replicas.Has(s.cfg.Node) && (req.Topics == nil || asked[partitionName{t.Name, p.ID.Index}]) {
				rt.Partitions = append(rt.Partitions, kmsg.DescribeLogDirsResponseDirTopicPartition{Partition: p.ID.Index, Size: sizes[p.ID]})
			}
		}
		if len(rt.Partitions) > 0 {
			dir.Topics = append(dir.Topics, rt)
		}
	}
	return &kmsg.DescribeLogDirsResponse{Dirs: []kmsg.DescribeLogDirsResponseDir{dir}}
}

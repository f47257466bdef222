package kafka

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/record"
	"github.com/ebb/ebb/replication"
	"github.com/ebb/ebb/storage"
)

// What ListOffsets may ask for in place of a time.
const (
	latestOffset   = -1
	earliestOffset = -2
	latestTime     = -3 // from version 7
)

// partitionName is a partition as most requests name it.
type partitionName struct {
	topic string
	index int32
}

func (s *session) listOffsets(ctx context.Context, req *kmsg.ListOffsetsRequest) *kmsg.ListOffsetsResponse {
	ctx, cancel := context.WithTimeout(ctx, maxHold)
	defer cancel()
	asked := map[partitionName]int{}
	for _, t := range req.Topics {
		for _, p := range t.Partitions {
			asked[partitionName{t.Topic, p.Partition}]++
		}
	}
	resp, find := kmsg.NewPtrListOffsetsResponse(), s.lookup(opDescribe)
	for _, t := range req.Topics {
		rt := kmsg.ListOffsetsResponseTopic{Topic: t.Topic}
		for _, p := range t.Partitions {
			var at storage.Position
			_, led, err := find.leader(ctx, named(t.Topic), p.Partition, p.CurrentLeaderEpoch)
			if asked[partitionName{t.Topic, p.Partition}] > 1 {
				err = refuse(kerr.InvalidRequest, "the partition is named twice")
			}
			if err == nil {
				at, err = position(led, p.Timestamp, req.Version)
			}
			if err != nil || at.Offset == ids.NoOffset {
				at = storage.Position{Offset: ids.NoOffset, Timestamp: record.NoTimestamp, Epoch: ids.NoEpoch}
			}
			rt.Partitions = append(rt.Partitions, kmsg.ListOffsetsResponseTopicPartition{
				Partition: p.Partition, ErrorCode: listOffsetsCode(s.code(err), req.Version),
				Offset: int64(at.Offset), Timestamp: at.Timestamp, LeaderEpoch: int32(at.Epoch),
			})
		}
		resp.Topics = append(resp.Topics, rt)
	}
	return resp
}

func position(led *replication.Partition, timestamp int64, version int16) (storage.Position, error) {
	switch {
	case timestamp >= 0:
		return led.OffsetForTime(timestamp)
	case timestamp == latestTime && version >= 7:
		return led.MaxTimestamp()
	case timestamp == latestOffset:
		o, err := led.Offsets()
		return storage.Position{Offset: o.Committed, Timestamp: record.NoTimestamp, Epoch: o.Epoch}, err
	case timestamp == earliestOffset:
		o, err := knownOffsets(led)
		return storage.Position{Offset: o.Start, Timestamp: record.NoTimestamp, Epoch: led.EpochAt(o.Start)}, err
	}
	return storage.Position{}, refuse(kerr.UnsupportedVersion, "ListOffsets v%d has no timestamp %d", version, timestamp)
}

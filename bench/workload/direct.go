package workload

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
)

// namingVersions keeps requests that are made by hand to the last versions that name one group, and topics by name.
func namingVersions() kgo.Opt {
	versions := kversion.Stable()
	versions.SetMaxKeyVersion(kmsg.Fetch.Int16(), 12)
	versions.SetMaxKeyVersion(kmsg.OffsetCommit.Int16(), 8)
	versions.SetMaxKeyVersion(kmsg.OffsetFetch.Int16(), 7)
	return kgo.MaxVersions(versions)
}

// isolation is a reader's level, as a fetch gives it.
type isolation int8

const (
	uncommitted isolation = iota
	committed
)

// scan reads a partition from its start to its end, markers included, and fails unless its leader stays the same throughout.
func scan(ctx context.Context, client *kgo.Client, topic string, p Partition, level isolation) ([]*kgo.Record, error) {
	var records []*kgo.Record
	for offset := int64(0); ; {
		answer, err := fetch(ctx, client.Broker(int(p.Leader)), topic, p, offset, level)
		if err != nil {
			return nil, err
		}
		options := kgo.ProcessFetchPartitionOpts{Offset: offset, Topic: topic, Partition: p.Partition, KeepControlRecords: true}
		if level == committed {
			options.IsolationLevel = kgo.ReadCommitted()
		}
		fetched, next := kgo.ProcessFetchPartition(options, answer, kgo.DefaultDecompressor(), nil)
		if fetched.Err != nil {
			return nil, fetched.Err
		}
		records = append(records, fetched.Records...)
		if next >= fetched.HighWatermark {
			return records, nil
		}
		if next == offset {
			return nil, fmt.Errorf("nothing comes from offset %d, though the end is %d, and the last stable offset %d",
				offset, fetched.HighWatermark, fetched.LastStableOffset)
		}
		offset = next
	}
}

func fetch(
	ctx context.Context, leader *kgo.Broker, topic string, p Partition, offset int64, level isolation,
) (*kmsg.FetchResponseTopicPartition, error) {
	part := kmsg.NewFetchRequestTopicPartition()
	part.Partition, part.CurrentLeaderEpoch, part.FetchOffset, part.PartitionMaxBytes = p.Partition, p.LeaderEpoch, offset, 8<<20
	request := kmsg.NewPtrFetchRequest()
	request.MinBytes, request.MaxWaitMillis, request.IsolationLevel = 1, 500, int8(level)
	request.Topics = []kmsg.FetchRequestTopic{{Topic: topic, Partitions: []kmsg.FetchRequestTopicPartition{part}}}
	response, err := request.RequestWith(ctx, leader)
	if err != nil {
		return nil, err
	}
	if len(response.Topics) != 1 || len(response.Topics[0].Partitions) != 1 {
		return nil, errors.Join(errors.New("the answer to a fetch lacks the partition"), kerr.ErrorForCode(response.ErrorCode))
	}
	return &response.Topics[0].Partitions[0], nil
}

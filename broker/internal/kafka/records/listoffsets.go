package kafka

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/record"
	"github.com/ebb/ebb/replication"
	"github.com/ebb/ebb/replication/tier"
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

// offsetQuery is one partition of a ListOffsets request.
type offsetQuery struct {
	located
	timestamp int64
	at        storage.Position
}

func (s *session) listOffsets(ctx context.Context, req *kmsg.ListOffsetsRequest) *kmsg.ListOffsetsResponse {
	asked := map[partitionName]int{}
	for _, t := range req.Topics {
		for _, p := range t.Partitions {
			asked[partitionName{t.Topic, p.Partition}]++
		}
	}
	find, queries := s.lookup(opDescribe), make([]offsetQuery, 0, len(asked))
	for _, t := range req.Topics {
		for _, p := range t.Partitions {
			q := offsetQuery{timestamp: p.Timestamp}
			if asked[partitionName{t.Topic, p.Partition}] > 1 {
				q.err = refuse(kerr.InvalidRequest, "the partition is named twice")
			} else {
				q.located = find.locate(ctx, named(t.Topic), p.Partition, p.CurrentLeaderEpoch)
			}
			queries = append(queries, q)
		}
	}
	find.awaitLeaders(ctx, len(queries), func(i int) *located { return &queries[i].located })
	s.answerQueries(ctx, queries, req.Version)

	resp := kmsg.NewPtrListOffsetsResponse()
	for _, t := range req.Topics {
		rt := kmsg.ListOffsetsResponseTopic{Topic: t.Topic}
		for i, p := range t.Partitions {
			q := &queries[i]
			if q.err != nil || q.at.Offset == ids.NoOffset {
				q.at = storage.Position{Offset: ids.NoOffset, Timestamp: record.NoTimestamp, Epoch: ids.NoEpoch}
			}
			rt.Partitions = append(rt.Partitions, kmsg.ListOffsetsResponseTopicPartition{
				Partition: p.Partition, ErrorCode: listOffsetsCode(s.code(q.err), req.Version),
				Offset: int64(q.at.Offset), Timestamp: q.at.Timestamp, LeaderEpoch: q.shift.shown(q.at.Epoch),
			})
		}
		resp.Topics = append(resp.Topics, rt)
		queries = queries[len(t.Partitions):]
	}
	return resp
}

// answerQueries runs the searches that need the shared store side by side, under one deadline.
func (srv *Server) answerQueries(ctx context.Context, queries []offsetQuery, version int16) {
	ctx, cancel := context.WithTimeout(ctx, srv.cfg.Replicas.SharedStore().ClientWait())
	defer cancel()
	var searches errgroup.Group
	searches.SetLimit(maxConcurrentLoads)
	for i := range queries {
		q := &queries[i]
		answer := func() { q.at, q.err = position(ctx, q.reader, q.timestamp, version) }
		switch {
		case q.err != nil:
		case q.timestamp == latestOffset, q.timestamp == earliestOffset:
			answer()
		case q.reader.HasOffloaded():
			searches.Go(func() error {
				// A search reads a block at a time.
				if srv.loading.Acquire(ctx, tier.BlockBytes) != nil {
					q.err = fmt.Errorf("%w: the shared store is busy", replication.ErrOffsetNotAvailable)
					return nil
				}
				defer srv.loading.Release(tier.BlockBytes)
				answer()
				return nil
			})
		default:
			srv.searching <- struct{}{}
			answer()
			<-srv.searching
		}
	}
	_ = searches.Wait() // each has put its error in its query
}

func position(ctx context.Context, reader *replication.Reader, timestamp int64, version int16) (storage.Position, error) {
	switch {
	case timestamp >= 0:
		return reader.OffsetForTime(ctx, timestamp)
	case timestamp == latestTime && version >= 7:
		return reader.MaxTimestamp(ctx)
	case timestamp == latestOffset:
		o, err := reader.Offsets()
		return storage.Position{Offset: o.Committed, Timestamp: record.NoTimestamp, Epoch: o.Epoch}, err
	case timestamp == earliestOffset:
		o, err := reader.KnownOffsets()
		return storage.Position{Offset: o.Start, Timestamp: record.NoTimestamp, Epoch: reader.EpochAt(o.Start)}, err
	}
	return storage.Position{}, refuse(kerr.UnsupportedVersion, "ListOffsets v%d has no timestamp %d", version, timestamp)
}

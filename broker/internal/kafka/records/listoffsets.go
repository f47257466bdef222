package records

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/ebb/ebb/broker/internal/kafka/access"
	"github.com/ebb/ebb/broker/internal/kafka/codes"
	"github.com/ebb/ebb/broker/internal/kafka/lookup"
	"github.com/ebb/ebb/broker/internal/kafka/shape"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/record"
	"github.com/ebb/ebb/replication"
	"github.com/ebb/ebb/replication/tier"
	"github.com/ebb/ebb/storage"
)

// ListOffsets may ask for these in place of a time.
const (
	latestOffset = -1 - iota
	earliestOffset
	latestTime
	earliestLocal
	latestUploaded
	earliestNotUploaded
)

// knows reports whether a version of ListOffsets can ask for a timestamp.
func knows(version int16, timestamp int64) bool {
	switch timestamp {
	case latestTime:
		return version >= 7
	case earliestLocal:
		return version >= 8
	case latestUploaded:
		return version >= 9
	case earliestNotUploaded:
		return version >= 11
	}
	return timestamp >= earliestOffset
}

// ListOffsets finds the ends of partitions, and offsets by time.
type ListOffsets struct {
	*Partitions
	// searching has a place for each search by time in a local log, which may decompress a batch.
	searching chan struct{}
}

// NewListOffsets returns the one that all connections of a node share.
func NewListOffsets(partitions *Partitions) ListOffsets {
	return ListOffsets{Partitions: partitions, searching: make(chan struct{}, runtime.GOMAXPROCS(0))}
}

// offsetQuery is one partition of a request.
type offsetQuery struct {
	located
	timestamp int64
	at        storage.Position
}

func (ListOffsets) Shape() shape.Shape {
	partitions := shape.List(shape.PerPartition, shape.KeptError, shape.Int32, shape.Since(4, shape.Int32), shape.Int64)
	return shape.Struct(shape.Int32, shape.Since(2, shape.Int8), shape.List(shape.PerName, shape.Text, partitions), shape.Since(10, shape.Int32))
}

func (ListOffsets) AnswerCost(*kmsg.ListOffsetsRequest) int { return 0 }

func (h ListOffsets) Answer(ctx context.Context, caller access.Caller, req *kmsg.ListOffsetsRequest) *kmsg.ListOffsetsResponse {
	queries := h.queriesOf(ctx, caller, req)
	h.search(ctx, queries, req)

	resp := kmsg.NewPtrListOffsetsResponse()
	for _, t := range req.Topics {
		rt := kmsg.ListOffsetsResponseTopic{Topic: t.Topic}
		for i, p := range t.Partitions {
			q := &queries[i]
			if q.err != nil || q.at.Offset == ids.NoOffset {
				q.at = storage.Position{Offset: ids.NoOffset, Timestamp: record.NoTimestamp, Epoch: ids.NoEpoch}
			}
			rt.Partitions = append(rt.Partitions, kmsg.ListOffsetsResponseTopicPartition{
				Partition:   p.Partition,
				ErrorCode:   listOffsetsCode(h.codes.Code(q.err), req.Version),
				Offset:      int64(q.at.Offset),
				Timestamp:   q.at.Timestamp,
				LeaderEpoch: q.shift.Shown(q.at.Epoch),
			})
		}
		resp.Topics = append(resp.Topics, rt)
		queries = queries[len(t.Partitions):]
	}
	return resp
}

func (ListOffsets) FirstCode(resp *kmsg.ListOffsetsResponse) int16 {
	var code int16
	for _, t := range resp.Topics {
		for _, p := range t.Partitions {
			code = cmp.Or(code, p.ErrorCode)
		}
	}
	return code
}

// queriesOf locates the partitions of all topics, in order.
func (h ListOffsets) queriesOf(ctx context.Context, caller access.Caller, req *kmsg.ListOffsetsRequest) []offsetQuery {
	mentions := map[lookup.PartitionName]int{}
	for _, t := range req.Topics {
		for _, p := range t.Partitions {
			mentions[lookup.PartitionName{Topic: t.Topic, Index: p.Partition}]++
		}
	}
	find := h.finder(caller, access.Describe)
	queries := make([]offsetQuery, 0, len(mentions))
	for _, t := range req.Topics {
		for _, p := range t.Partitions {
			q := offsetQuery{timestamp: p.Timestamp}
			if mentions[lookup.PartitionName{Topic: t.Topic, Index: p.Partition}] > 1 {
				q.err = codes.Refuse(kerr.InvalidRequest, "the partition is named twice")
			} else {
				q.located = find.locate(ctx, lookup.Named(t.Topic), p.Partition, p.CurrentLeaderEpoch)
			}
			queries = append(queries, q)
		}
	}
	find.awaitLeaders(ctx, len(queries), func(i int) *located { return &queries[i].located })
	return queries
}

// search answers the queries. Those that need the shared store go side by side, under one deadline.
func (h ListOffsets) search(ctx context.Context, queries []offsetQuery, req *kmsg.ListOffsetsRequest) {
	wait := h.replicas.SharedStore().ClientWait()
	if req.Version >= 10 && req.TimeoutMillis > 0 {
		wait = min(wait, time.Duration(req.TimeoutMillis)*time.Millisecond)
	}
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	var searches errgroup.Group
	searches.SetLimit(maxConcurrentLoads)
	for i := range queries {
		q := &queries[i]
		answer := func() { q.at, q.err = h.position(ctx, q, replication.Isolation(req.IsolationLevel)) }
		switch {
		case q.err != nil:
		case !knows(req.Version, q.timestamp):
			q.err = codes.Refuse(kerr.UnsupportedVersion, "ListOffsets v%d has no timestamp %d", req.Version, q.timestamp)
		case q.timestamp < 0 && q.timestamp != latestTime:
			answer()
		case q.reader.HasOffloaded():
			searches.Go(func() error {
				// A search reads a block at a time.
				if err := h.loading.Acquire(ctx, tier.BlockBytes); err != nil {
					q.err = fmt.Errorf("%w: the shared store is busy", replication.ErrOffsetNotAvailable)
				} else {
					answer()
					h.loading.Release(tier.BlockBytes)
				}
				return nil
			})
		default:
			h.searching <- struct{}{}
			answer()
			<-h.searching
		}
	}
	_ = searches.Wait() // each has put its error in its query
}

func (h ListOffsets) position(ctx context.Context, q *offsetQuery, isolation replication.Isolation) (storage.Position, error) {
	switch {
	case q.timestamp >= 0:
		return q.reader.OffsetForTime(ctx, isolation, q.timestamp)
	case q.timestamp == latestTime:
		return q.reader.MaxTimestamp(ctx, isolation)
	case q.timestamp == latestOffset:
		o, err := q.reader.Offsets()
		return storage.Position{Offset: isolation.Limit(o), Timestamp: record.NoTimestamp, Epoch: o.Epoch}, err
	}
	o, err := q.reader.KnownOffsets()
	offset := h.boundary(q, o.Start)
	return storage.Position{Offset: offset, Timestamp: record.NoTimestamp, Epoch: q.reader.EpochAt(max(offset, o.Start))}, err
}

// boundary is where a log starts, where its local part does, or where its uploads end. A topic that does not upload has no such end.
func (h ListOffsets) boundary(q *offsetQuery, start ids.Offset) ids.Offset {
	t, p := h.metadata.State().Partition(q.id)
	switch {
	case q.timestamp == earliestOffset:
		return start
	case q.timestamp == earliestLocal:
		return max(start, q.reader.LocalStart())
	case p == nil || !t.Config.Remote:
		return ids.NoOffset
	case q.timestamp == earliestNotUploaded:
		return max(start, p.Uploaded())
	case p.Uploaded() > start:
		return p.Uploaded() - 1
	}
	return ids.NoOffset
}

// listOffsetsCode is code, in words that a client of this version knows.
func listOffsetsCode(code, version int16) int16 {
	if code == kerr.OffsetNotAvailable.Code && version < 5 {
		return kerr.LeaderNotAvailable.Code
	}
	return code
}

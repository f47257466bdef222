package kafka

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/record"
	"github.com/ebb/ebb/replication"
)

var errEpochRose = fmt.Errorf("%w: the next records are of a later one", replication.ErrFencedEpoch)

// fetching is a Fetch request. There are no fetch sessions: every request
// names all its partitions, and every response lists them.
type fetching struct {
	srv      *Server
	req      *kmsg.FetchRequest
	parts    []fetchPart // of all topics, in order
	deadline time.Time
	bytes    int // of records that were found
	// unfit counts bytes that were read and did not fit. They use up the response's
	// limit too, or a full response would go on to read a batch of every partition.
	unfit int
}

type fetchPart struct {
	located
	from     ids.Offset
	maxBytes int

	// A request that waits for MinBytes holds no records, only how far it has counted.
	next  ids.Offset
	bytes int

	offsets replication.Offsets
	records record.Batches

	// offloaded says that the records are only in the shared store, and loaded is what came from there.
	offloaded bool
	loaded    record.Batches
}

func (s *session) fetch(ctx context.Context, r request) (reply, error) {
	decoded, err := r.decode()
	if err != nil {
		return nil, err
	}
	req := decoded.(*kmsg.FetchRequest)
	if req.SessionEpoch > 0 {
		return answered{&kmsg.FetchResponse{Version: r.version, ErrorCode: kerr.FetchSessionIDNotFound.Code}}, nil
	}
	count := 0
	for _, t := range req.Topics {
		count += len(t.Partitions)
	}
	if count > maxPartitionsPerRequest {
		return nil, r.tooManyPartitions()
	}
	f := &fetching{srv: s.Server, req: req, parts: make([]fetchPart, 0, count)}
	f.deadline = time.Now().Add(min(time.Duration(req.MaxWaitMillis)*time.Millisecond, s.limits.idle))
	find := s.lookup(opRead)
	for _, t := range req.Topics {
		ref := topicRef{name: t.Topic, id: t.TopicID, byID: r.version >= 13}
		for _, p := range t.Partitions {
			from := ids.Offset(p.FetchOffset)
			f.parts = append(f.parts, fetchPart{
				located: find.locate(ctx, ref, p.Partition, p.CurrentLeaderEpoch),
				from:    from, next: from, maxBytes: min(max(int(p.PartitionMaxBytes), 0), maxPartitionFetchBytes),
			})
		}
	}
	find.awaitLeaders(ctx, len(f.parts), func(i int) *located { return &f.parts[i].located })
	return f, nil
}

// ready is false, so that a fetch has the output to itself.
func (f *fetching) ready() bool { return false }

func (f *fetching) finish(ctx context.Context, h header, out *output) error {
	// What was loaded is not kept through a wait, and a consumer that is so far behind has no need of one.
	behind := f.load(ctx, out)
	due := f.gather(ctx, out) || behind
	if !due && time.Now().Before(f.deadline) {
		f.park(ctx, out)
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	f.write(h, out)
	return nil
}

// park waits until the request is due, and leaves its records gathered.
func (f *fetching) park(ctx context.Context, out *output) {
	readers := replication.NewReadSet()
	defer readers.Close()
	for i := range f.parts {
		readers.Add(f.parts[i].reader)
	}
	timer := time.NewTimer(time.Until(f.deadline))
	defer timer.Stop()

	// The first round sees what arrived before the readers were watched.
	out.dropRecords()
	partial := f.bytes > 0
	due := f.gather(ctx, out)
	for !due {
		out.dropRecords()
		partial = f.bytes > 0
		select {
		case <-readers.Woken():
			due = f.gatherFrom(ctx, readers.Changed(), out)
		case <-timer.C:
			due, partial = true, true
		case <-f.srv.quiescing:
			due, partial = true, true
		case <-ctx.Done():
			return
		}
	}
	// The output lacks the records that earlier rounds have only counted.
	if partial {
		out.dropRecords()
		f.rewind()
		f.gather(ctx, out)
	}
}

func (f *fetching) rewind() {
	f.bytes, f.unfit = 0, 0
	for i := range f.parts {
		p := &f.parts[i]
		p.next, p.bytes = p.from, 0
	}
}

// gather reads what each partition has beyond what was counted, and reports
// whether the request is due: it has its bytes, it could not take more, or a
// partition has an error.
func (f *fetching) gather(ctx context.Context, out *output) bool {
	due := len(f.parts) == 0
	for i := range f.parts {
		urgent := f.gatherPart(ctx, &f.parts[i], out)
		due = due || urgent
	}
	return due || f.hasMinBytes()
}

// gatherFrom is gather when only some parts can have changed.
func (f *fetching) gatherFrom(ctx context.Context, changed []int, out *output) bool {
	due := false
	for _, i := range changed {
		urgent := f.gatherPart(ctx, &f.parts[i], out)
		due = due || urgent
	}
	return due || f.hasMinBytes()
}

func (f *fetching) hasMinBytes() bool { return f.bytes >= int(f.req.MinBytes) }

// gatherPart reports whether the part has an error, or more records than the response can take.
func (f *fetching) gatherPart(ctx context.Context, p *fetchPart, out *output) (urgent bool) {
	p.records = nil
	if p.err == nil {
		p.offsets, p.err = p.reader.KnownOffsets()
	}
	// Between the high watermark and the end there is nothing yet, but nothing wrong: a new leader may be catching up.
	if p.err == nil && (p.from < p.offsets.Start || p.from > p.offsets.End) {
		p.err = p.reader.OutOfRange(p.from)
	}
	if p.err == nil && p.next < p.offsets.Committed {
		p.err = f.read(ctx, p, out)
	}
	return p.err != nil || p.next < p.offsets.Committed
}

func (f *fetching) maxBytes() int { return min(int(f.req.MaxBytes), maxFetchBytes) }

func (f *fetching) read(ctx context.Context, p *fetchPart, out *output) error {
	limit := max(min(p.maxBytes-p.bytes, f.maxBytes()-f.bytes-f.unfit), 0)
	// The first batch of a response goes out whatever its size, or its consumer would be stuck.
	first := f.bytes == 0
	if limit < record.HeaderSize && !first {
		return nil
	}
	if p.offloaded && p.loaded == nil {
		return nil // its turn has not come
	}
	records := p.loaded
	if !p.offloaded {
		room, err := out.room(ctx, limit)
		if room == nil {
			return err
		}
		records, p.offsets, err = p.reader.Read(room, p.next, max(limit, 1))
		if errors.Is(err, replication.ErrOffloaded) {
			return nil // The records have left the disk just now. The client's next fetch loads them.
		}
		if err != nil {
			return err
		}
	}
	size, filled := 0, false
	for b := range records.All() {
		// The epoch can rise under one leader. A consumer that got records from beyond
		// the epoch that it knows would find itself past that epoch's end, and go back.
		if p.epoch > ids.NoEpoch && b.Epoch() > p.epoch {
			if p.bytes+size == 0 {
				return errEpochRose
			}
			break
		}
		// Compaction leaves empty batches, and some clients stick if they get nothing else.
		if size+len(b) > limit && (filled || !first) {
			break
		}
		if p.shift != 0 {
			b.Stamp(b.BaseOffset(), ids.Epoch(p.shift.shown(b.Epoch())))
		}
		size, filled, p.next = size+len(b), filled || b.Count() > 0, b.NextOffset()
	}
	f.unfit += len(records) - size
	if size > 0 {
		p.records = records[:size]
		p.bytes, f.bytes = p.bytes+size, f.bytes+size
		if !p.offloaded {
			out.keep(p.records)
		}
	} else if len(records) == 0 {
		p.next = p.offsets.Committed // compaction has left nothing to wait for
	}
	return nil
}

func (f *fetching) write(h header, out *output) {
	w, hints, parts := beginFetchResponse(h, out, len(f.req.Topics)), f.srv.hints(), f.parts
	for _, t := range f.req.Topics {
		w.beginTopic(t.Topic, t.TopicID, len(t.Partitions))
		for i, asked := range t.Partitions {
			p := &parts[i]
			r := fetchResult{index: asked.Partition, highWatermark: -1, logStart: -1, leader: -1, leaderEpoch: -1}
			if p.err == nil {
				r.highWatermark, r.logStart, r.records = int64(p.offsets.Committed), int64(p.offsets.Start), p.records
			} else if r.code = fetchCode(f.srv.code(p.err), h.version); h.version >= 16 {
				r.leader, r.leaderEpoch = hints.leader(r.code, p.id)
				if r.leader >= 0 && errors.Is(p.err, errEpochRose) {
					r.code = kerr.NotLeaderForPartition.Code // the only code on which franz-go takes a hint
				}
			}
			w.partition(r)
		}
		w.endTopic()
		parts = parts[len(t.Partitions):]
	}
	w.end(hints.brokers)
}

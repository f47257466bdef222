package records

import (
	"context"
	"errors"
	"fmt"
	"sort"

	"github.com/ebb/ebb/broker/internal/kafka/conn"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/logstate"
	"github.com/ebb/ebb/internal/record"
	"github.com/ebb/ebb/replication"
)

// perAbort is the memory of one aborted transaction in a response. It counts against the limit on bytes.
const perAbort = 48

var errEpochRose = fmt.Errorf("%w: the next records are of a later one", replication.ErrFencedEpoch)

// gather reads what each partition has beyond what was counted, and reports
// whether the request is due: it has its bytes, it could not take more, or a
// partition has an error or is to be read elsewhere.
func (f *fetching) gather(ctx context.Context, out *conn.Output) bool {
	due := len(f.parts) == 0 && f.session == nil
	for i := range f.parts {
		urgent := f.gatherPart(ctx, &f.parts[i], out)
		due = due || urgent
	}
	return due || f.hasMinBytes()
}

// gatherFrom is gather when only some parts can have changed.
func (f *fetching) gatherFrom(ctx context.Context, changed []int, out *conn.Output) bool {
	due := false
	for _, i := range changed {
		urgent := f.gatherPart(ctx, &f.parts[i], out)
		due = due || urgent
	}
	return due || f.hasMinBytes()
}

// gatherAnew forgets what was counted, and reads every partition from the offset that was asked for.
func (f *fetching) gatherAnew(ctx context.Context, out *conn.Output) {
	out.DropRecords()
	f.bytes = 0
	f.unfit = 0
	for i := range f.parts {
		p := &f.parts[i]
		p.next = p.from
		p.bytes = 0
	}
	f.gather(ctx, out)
}

func (f *fetching) hasMinBytes() bool { return f.bytes >= int(f.req.MinBytes) }

func (f *fetching) maxBytes() int { return min(int(f.req.MaxBytes), maxFetchBytes) }

// gatherPart reports whether the part has an error, a referral, or more records than the response can take.
func (f *fetching) gatherPart(ctx context.Context, p *fetchPart, out *conn.Output) (urgent bool) {
	p.records = nil
	p.aborts = nil
	if p.referredTo != ids.NoNode {
		return true
	}
	if p.err == nil {
		p.offsets, p.err = p.reader.KnownOffsets()
	}
	// Between the high watermark and the end there is nothing yet, but nothing wrong: a new leader may be catching up.
	outside := p.from < p.offsets.Start || p.from > p.offsets.End
	if p.err == nil && outside {
		p.err = p.reader.OutOfRange(p.from)
	}
	if p.err == nil && p.next < f.isolation().Limit(p.offsets) {
		p.err = f.read(ctx, p, out)
	}
	if p.asFollower && forLeaderToJudge(p.err) {
		f.sendBack(p)
	}
	return f.unfinished(p)
}

// unfinished reports whether the part has more for its client than the records that it has counted.
func (f *fetching) unfinished(p *fetchPart) bool {
	return p.err != nil || p.referredTo != ids.NoNode || p.next < f.isolation().Limit(p.offsets)
}

// read gives a part as many of its next records as the response has room for.
func (f *fetching) read(ctx context.Context, p *fetchPart, out *conn.Output) error {
	limit := max(min(p.maxBytes-p.bytes, f.maxBytes()-f.bytes-f.unfit), 0)
	// The first batch of a response goes out whatever its size, or its consumer would be stuck.
	first := f.bytes == 0
	if limit < record.HeaderSize && !first {
		return nil
	}
	if p.offloaded && p.loaded == nil {
		return nil // its turn has not come
	}
	records, aborts := p.loaded, p.loadedAborts
	if !p.offloaded {
		room, err := out.Room(ctx, limit)
		if room == nil {
			return err
		}
		var read logstate.Decided
		read, p.offsets, err = p.reader.ReadAt(f.isolation(), room, p.next, max(limit, 1))
		records, aborts = read.Batches, read.Aborts
		if errors.Is(err, replication.ErrOffloaded) {
			return nil // The records have left the disk just now. The client's next fetch loads them.
		}
		if err != nil {
			return err
		}
	}
	if len(records) == 0 {
		p.next = max(p.next, f.isolation().Limit(p.offsets)) // compaction has left nothing to wait for
		return nil
	}
	size, err := p.take(records, limit, first)
	if err != nil {
		return err
	}
	f.unfit += len(records) - size
	if size == 0 {
		return nil
	}
	p.records = records[:size]
	p.bytes += size
	f.bytes += size
	if f.isolation() == replication.Committed {
		// They are sorted by their first offset.
		p.aborts = aborts[:sort.Search(len(aborts), func(i int) bool { return aborts[i].First >= p.next })]
		f.unfit += perAbort * len(p.aborts)
	}
	if !p.offloaded {
		out.Keep(p.records)
	}
	return nil
}

// take returns how many bytes of records may be sent. It moves the part past
// them, and shifts their epochs. The first part of a response may exceed limit.
func (p *fetchPart) take(records record.Batches, limit int, first bool) (size int, err error) {
	budget := record.Budget{Left: limit, HasRecord: !first}
	for b := range records.All() {
		// The epoch can rise under one leader. A consumer that got records from beyond
		// the epoch that it knows would find itself past that epoch's end, and go back.
		if p.epoch > ids.NoEpoch && b.Epoch() > p.epoch {
			if p.bytes+size == 0 {
				return 0, errEpochRose
			}
			break
		}
		if !budget.Fits(b) {
			break
		}
		if p.shift != 0 {
			b.Stamp(b.BaseOffset(), ids.Epoch(p.shift.Shown(b.Epoch())))
		}
		size += len(b)
		budget.Spend(b)
		p.next = b.NextOffset()
	}
	return size, nil
}

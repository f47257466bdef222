package tier

import (
	"context"
	"encoding/binary"
	"errors"
	"io/fs"
	"time"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
)

// Retention is a topic's limits at one moment. A negative limit is none.
type Retention struct {
	// Reached is a time that has surely come, as clock.Core.Reached gives it for MaxAge.
	Reached  time.Time
	MaxAge   time.Duration
	MaxBytes int64
}

// TooOld counts from the later of the records' timestamps and their arrival.
func (r Retention) TooOld(o metadata.Object) bool {
	return r.MaxAge >= 0 && r.Reached.UnixMilli()-max(o.MaxTime, o.Written) > r.MaxAge.Milliseconds()
}

// TooMuch reports whether records may go because so many bytes of later ones follow.
func (r Retention) TooMuch(following int64) bool { return r.MaxBytes >= 0 && following >= r.MaxBytes }

// Expired returns the start that retention asks of a log. local is the size of its records that are not uploaded.
func (s *Store) Expired(ctx context.Context, p *metadata.Partition, r Retention, local int64) (ids.Offset, error) {
	start := p.Remote.Start
	left := local
	for _, o := range p.Remote.Objects {
		left += o.Bytes
	}
	kept := false
	var undated error
	err := s.walk(ctx, p.ID, p.Remote.Objects, func(o metadata.Object) bool {
		if kept {
			return false
		}
		expired := o.Next <= start || r.TooMuch(left-o.Bytes)
		if !expired && r.TooOld(o) && o.Written == 0 {
			o.Written, undated = s.storedAt(ctx, p.ID, o)
		}
		if undated == nil && (expired || r.TooOld(o)) {
			start = max(start, o.Next)
			left -= o.Bytes
			return false
		}
		kept = o.Depth == 0 || undated != nil
		return !kept
	})
	return start, errors.Join(err, undated)
}

// storedAt dates an object of an older release, which noted no arrival, by when the store took it.
func (s *Store) storedAt(ctx context.Context, id ids.Partition, o metadata.Object) (ms int64, err error) {
	key := s.folder(id) + o.Name
	// No object has such a range. Its size stands for the entry's in the cache.
	date := piece{key, metadata.Range{At: -1, Size: 256}}
	encoded, err := s.cache.load(ctx, date, func(ctx context.Context) ([]byte, error) {
		at, err := s.bucket.modified(ctx, key)
		if errors.Is(err, fs.ErrNotExist) {
			at, err = time.UnixMilli(0), s.Recognize(ctx) // There is nothing left to keep, if this is the store.
		}
		return binary.AppendVarint(nil, at.UnixMilli()), err
	}).wait(ctx)
	ms, _ = binary.Varint(encoded)
	return ms, err
}

// RemoveExpired deletes the objects that were listed in before, and that lie wholly below a committed start.
func (s *Store) RemoveExpired(ctx context.Context, id ids.Partition, before *metadata.Remote, start ids.Offset) error {
	var expired []string
	err := s.walk(ctx, id, before.Objects, func(o metadata.Object) bool {
		wasLive := o.Next > before.Start
		if wasLive && o.Next <= start {
			expired = append(expired, o.Name)
		}
		return wasLive && o.From < start
	})
	if err != nil {
		return err
	}
	for _, name := range expired {
		if err := s.Remove(ctx, id, name); err != nil {
			return err
		}
	}
	return nil
}

package tier

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/logstate"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/record"
)

// log is a partition in real metadata, beside a model of what it holds.
type log struct {
	*Store
	t     *testing.T
	state *metadata.State
	// stamp gives each offset's timestamp.
	stamp func(ids.Offset) int64
	// arrival gives when it came.
	arrival func(ids.Offset) int64
}

func newLog(t *testing.T, where metadata.Store) *log {
	l := &log{Store: open(t, where), t: t, stamp: func(o ids.Offset) int64 { return int64(o*10 + o%7*25) }}
	l.arrival = func(ids.Offset) int64 { return 1 }
	must(t, l.Mark(t.Context()))
	l.state = metadata.Found("cluster", metadata.Register{Node: 1, Member: 1, Disk: 1})
	must(t, l.apply(metadata.Command{Configure: &metadata.Configure{Set: map[string]string{"remote-store": where.URL}}}))
	create := metadata.CreateTopic{Name: "t", ID: ids.Topic{7}, Settings: map[string]string{"remote.storage.enable": "true"}}
	must(t, l.apply(metadata.Command{CreateTopic: &create}))
	return l
}

func (l *log) apply(c metadata.Command) error {
	next, _, err := l.state.Apply(l.state.Index+1, c)
	if err == nil {
		l.state = next
	}
	return err
}

func (l *log) p() *metadata.Partition { return l.state.Topic("t").Partitions[0] }

// send stores the next blocks, each a batch of up to two records, and returns the change that would make them count.
func (l *log) send(blocks int) (metadata.Archive, error) {
	p, g := l.p(), NewSegment(0)
	at := p.Uploaded()
	for range blocks {
		base := at &^ 1 // the start may lie inside a batch
		b := record.Build([]record.Record{
			{Value: fmt.Append(nil, base), Timestamp: l.stamp(base)},
			{Offset: 1, Value: fmt.Append(nil, base+1), Timestamp: l.stamp(base + 1)},
		})
		b.Stamp(base, 3)
		g.Add(logstate.Decided{Chunk: logstate.Chunk{From: at, Next: base + 2, Batches: append(g.Room(), b...), Arrived: l.arrival(base)}})
		at = base + 2
	}
	o, err := l.Upload(l.t.Context(), p, g, logstate.Checkpoint{Start: at, Epochs: logstate.Epochs{{Epoch: 3}}, ProducersAt: at, Producers: []byte{byte(at)}})
	return metadata.Archive{Partition: p.ID, Epoch: p.Epoch, Add: &o, Was: p.Uploaded()}, err
}

func (l *log) upload(blocks int) {
	change, err := l.send(blocks)
	must(l.t, err)
	must(l.t, l.apply(metadata.Command{Archive: &change}))
}

func (l *log) trim(start ids.Offset) {
	must(l.t, l.apply(metadata.Command{Archive: &metadata.Archive{Partition: l.p().ID, Epoch: l.p().Epoch, Start: start}}))
}

// forget empties the cache, which would hide an object that is gone.
func (l *log) forget() {
	l.cache.close()
	l.cache = newCache()
}

func (l *log) verify() {
	l.t.Helper()
	l.forget()
	t, p := l.t, l.p()
	for at := p.Remote.Start; at < p.Uploaded(); {
		read, err := l.Read(t.Context(), p, at, 1000)
		batches := read.Batches
		if must(t, err); len(batches) == 0 || len(batches) > 1000 {
			t.Fatalf("%d bytes at offset %d", len(batches), at)
		}
		at &^= 1
		for b := range batches.All() {
			must(t, b.Each(func(r record.Record) error {
				if at++; r.Offset != at-1 || string(r.Value) != fmt.Sprint(at-1) {
					return fmt.Errorf("offset %d holds %q, and %d was due", r.Offset, r.Value, at-1)
				}
				return nil
			}))
		}
	}
	middle := l.stamp((p.Remote.Start + p.Uploaded()) / 2)
	first, latest := ids.NoOffset, ids.NoOffset
	for o := p.Uploaded() - 1; o >= p.Remote.Start; o-- {
		if l.stamp(o) >= middle {
			first = o
		}
		if latest == ids.NoOffset || l.stamp(o) >= l.stamp(latest) {
			latest = o
		}
	}
	if found, err := l.Search(t.Context(), p, p.Uploaded(), middle, false); err != nil || found.Offset != first {
		t.Fatalf("time %d is found at %d, want %d: %v", middle, found.Offset, first, err)
	}
	if found, err := l.Search(t.Context(), p, p.Uploaded(), 0, true); err != nil || found.Offset != latest {
		t.Fatalf("the latest time is found at %d, want %d: %v", found.Offset, latest, err)
	}
}

// sweep does what a leader does whose metadata is p, and whose disk holds all that is not uploaded.
func (l *log) sweep(p *metadata.Partition) error {
	unlisted, err := l.Unlisted(l.t.Context(), p, nil)
	if err != nil {
		return err
	}
	bounds := logstate.Bounds{Committed: math.MaxInt64, End: math.MaxInt64}
	leader := Leader{State: l.state, Partition: p, Config: l.state.Topic("t").Config, Bounds: bounds, Epochs: logstate.Epochs{{Epoch: 3}}}
	for _, u := range Account(leader, unlisted).Delete {
		must(l.t, l.Remove(l.t.Context(), p.ID, u.Name))
	}
	return nil
}

func (l *log) verifyNoLeftovers() {
	l.t.Helper()
	p, needed := l.p(), map[string]bool{}
	must(l.t, l.sweep(p))
	must(l.t, l.walk(l.t.Context(), p.ID, p.Remote.Objects, func(o metadata.Object) bool {
		if o.Next > p.Remote.Start {
			needed[o.Name] = true
		}
		return needed[o.Name]
	}))
	if got, want := names(l.t, l.Store, l.folder(p.ID)), slices.Sorted(maps.Keys(needed)); !slices.Equal(got, want) {
		l.t.Fatalf("the store holds %v, and the log needs %v", got, want)
	}
}

func TestListsFoldSeveralLevelsDeep(t *testing.T) {
	t.Parallel()
	l := newLog(t, metadata.Store{URL: "file://" + t.TempDir()})
	for range fanOut*fanOut + fanOut + 1 {
		l.upload(1)
	}
	if o := l.p().Remote.Objects; len(o) != 3 || o[0].Depth != 2 || o[1].Depth != 1 || o[2].Depth != 0 {
		t.Fatalf("the metadata holds %+v", o)
	}
	l.verifyNoLeftovers()
	l.verify()
	if c, err := l.Checkpoint(t.Context(), l.p()); err != nil || c.Start != l.p().Uploaded() || c.Epochs.Last() != 3 || c.Producers[0] != byte(c.Start) {
		t.Errorf("the checkpoint is %+v: %v", c, err)
	}
	before, held := l.p().Remote, len(names(t, l.Store, l.folder(l.p().ID)))
	l.trim(2*fanOut*3 + 5)
	must(t, l.RemoveExpired(t.Context(), l.p().ID, before, l.p().Remote.Start))
	if removed := held - len(names(t, l.Store, l.folder(l.p().ID))); removed != 3*(fanOut+1)+2 {
		t.Errorf("expiry removed %d objects", removed)
	}
	l.verify()
	l.verifyNoLeftovers()
}

// Uploads commit late or never, and sweeps act on old metadata, as a deposed leader's do.
func TestUploadsExpiryAndSweepsAgainstAModel(t *testing.T) {
	eachStore(t, func(t *testing.T, where metadata.Store) {
		seed := rand.Uint64()
		t.Log("seed", seed)
		random, l := rand.New(rand.NewPCG(seed, 0)), newLog(t, where)
		l.upload(1)
		var late []metadata.Archive
		var seen []*metadata.Partition
		for step := range 150 {
			p := l.p()
			switch seen = append(seen, p); random.IntN(12) {
			case 0, 1:
				change, err := l.send(1 + random.IntN(3))
				must(t, err)
				late = append(late, change)
			case 2:
				for _, change := range late {
					if current := change.Was == l.p().Uploaded(); (l.apply(metadata.Command{Archive: &change}) == nil) != current {
						t.Fatalf("an upload after %d meets a log that is at %d, and is judged wrongly", change.Was, p.Uploaded())
					}
				}
			case 3:
				l.trim(p.Remote.Start + ids.Offset(random.IntN(12)))
			case 4:
				old := seen[max(0, len(seen)-1-random.IntN(8))]
				// Its lists may be gone.
				_ = l.sweep(old)
				_ = l.RemoveExpired(t.Context(), p.ID, old.Remote, p.Remote.Start)
			default:
				l.upload(1 + random.IntN(2))
			}
			if l.p().Uploaded() < p.Uploaded() || l.p().Remote.Start < p.Remote.Start {
				t.Fatalf("the log went back from %+v to %+v", p.Remote, l.p().Remote)
			}
			if step%50 == 49 {
				l.verify()
			}
		}
		l.upload(3) // past every upload that came to nothing
		l.verifyNoLeftovers()
		l.verify()
		must(t, l.SweepTopics(t.Context(), []ids.Topic{{8}}, now))
		l.verify()
		must(t, l.SweepTopics(t.Context(), []ids.Topic{l.p().ID.Topic}, now))
		if left := names(t, l.Store, l.folder(l.p().ID)); len(left) > 0 {
			t.Errorf("a deleted topic has left %v", left)
		}
		must(t, l.Recognize(t.Context()))
	})
}

func now(time.Duration) time.Time { return time.Now() }

func TestChangesThatAreOutOfDateAreRefused(t *testing.T) {
	l := newLog(t, metadata.Store{URL: "file://" + t.TempDir()})
	l.upload(1)
	deposed, err := l.send(1)
	must(t, err)
	deposed.Epoch--
	expiry := metadata.Archive{Partition: l.p().ID, Epoch: l.p().Epoch, Start: 2, Was: 0, Expiry: true}
	for _, change := range []metadata.Archive{deposed, expiry} {
		if l.apply(metadata.Command{Archive: &change}) == nil {
			t.Errorf("%+v counts", change)
		}
	}
}

func TestRetention(t *testing.T) {
	l := newLog(t, metadata.Store{URL: "file://" + t.TempDir()})
	l.stamp = func(o ids.Offset) int64 {
		if o == 20 || o == 21 {
			return record.NoTimestamp
		}
		return int64(o / 2 * 1000)
	}
	l.arrival = func(o ids.Offset) int64 {
		if o == 20 {
			return time.Now().UnixMilli()
		}
		return 1
	}
	for range fanOut + 2 {
		l.upload(1)
	}
	last := l.p().Remote.Objects[2].Bytes
	for _, c := range []struct {
		now             time.Time
		age             time.Duration
		maxBytes, local int64
		want            ids.Offset
	}{
		{time.Now(), -1, -1, 0, 0},
		{time.UnixMilli(1002), time.Second, -1, 0, 2},
		{time.UnixMilli(6000), time.Second, -1, 0, 10},
		{time.Now(), time.Hour, -1, 0, 20}, // records without timestamps are as old as their arrival
		{time.Now().Add(2 * time.Hour), time.Hour, -1, 0, 36},
		{time.Now(), -1, 3 * last, 0, 30},
		{time.Now(), -1, 3 * last, 2 * last, 34},
	} {
		if got, err := l.Expired(t.Context(), l.p(), Retention{c.now, c.age, c.maxBytes}, c.local); err != nil || got != c.want {
			t.Errorf("%+v: %d, %v", c, got, err)
		}
	}
}

func TestDamageIsNeverServedAndDeletesNothing(t *testing.T) {
	eachStore(t, func(t *testing.T, where metadata.Store) {
		l, ctx := newLog(t, where), t.Context()
		for range fanOut + 1 {
			l.upload(1)
		}
		p := l.p()
		for _, o := range p.Remote.Objects {
			key, sound := l.folder(p.ID)+o.Name, make([]byte, o.Index.At+o.Index.Size)
			must(t, l.bucket.get(ctx, key, 0, sound))
			flipped := func(at int) []byte { return slices.Replace(slices.Clone(sound), at, at+1, ^sound[at]) }
			for how, data := range map[string][]byte{"start": flipped(10), "end": flipped(len(sound) - 2), "short": sound[:len(sound)-1], "gone": nil} {
				if must(t, l.bucket.remove(ctx, key)); data != nil {
					must(t, l.bucket.put(ctx, key, data))
				}
				l.forget()
				if got, err := l.Read(ctx, p, o.From, 1); err == nil || len(got.Batches) > 0 || len(data) == len(sound) && !errors.Is(err, ErrDamaged) {
					t.Errorf("depth %d, %s: %d bytes, %v", o.Depth, how, len(got.Batches), err)
				}
				if err := l.sweep(p); o.Depth > 0 && err == nil {
					t.Errorf("%s: a sweep goes on without a list", how)
				}
			}
			must(t, l.bucket.remove(ctx, key))
			must(t, l.bucket.put(ctx, key, sound))
		}
		l.verify()
	})
}

func TestTheCacheIsBounded(t *testing.T) {
	c, loads := newCache(), 0
	defer c.close()
	part := func(i int) piece { return piece{fmt.Sprint(i), metadata.Range{Size: cacheBytes / 4}} }
	for _, i := range []int{0, 1, 2, 3, 0, 4, 0, 1} {
		_, err := c.load(t.Context(), part(i), func(context.Context) ([]byte, error) { loads++; return nil, nil }).wait(t.Context())
		must(t, err)
	}
	if loads != 6 || c.bytes > cacheBytes {
		t.Errorf("%d loads, %d bytes", loads, c.bytes)
	}
}

func TestALoadWaitsForAPlace(t *testing.T) {
	c := newCache()
	defer c.close()
	small := func(i int) piece { return piece{fmt.Sprint(i), metadata.Range{Size: 1}} }
	release := make(chan struct{})
	hang := func(context.Context) ([]byte, error) { <-release; return nil, nil }
	for i := range maxLoads {
		c.load(t.Context(), small(i), hang)
	}
	short, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	if _, err := c.load(short, small(-1), hang).wait(short); !errors.Is(err, ErrBusy) || short.Err() == nil {
		t.Errorf("one load too many: %v", err)
	}
	time.AfterFunc(10*time.Millisecond, func() { close(release) })
	_, err := c.load(t.Context(), small(-1), hang).wait(t.Context())
	must(t, err)
}

package storage

import (
	"log/slog"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/ebb/ebb/internal/ids"
)

// Options configures an engine. Only Dir is required. The callbacks run on the
// engine's goroutines with no lock held, and should return quickly.
type Options struct {
	FS       vfs.FS // Nil is the real one.
	Dir      string
	MaxBytes int64 // It limits the disk space. Zero allows all there is.
	Logger   *slog.Logger
	// Now is the clock by which records arrive, segments age and derived
	// state expires. Nil is the real one.
	Now func() time.Time
	// Reached returns the time against which an age limit is held, or the zero
	// time if none can be trusted. Nil takes Now on trust.
	Reached func(age time.Duration) time.Time

	// OnChange is called when a log's Durable or StoredStart has risen.
	OnChange func(ids.Partition)
	// OnDamage is called once for a damaged log, and again after each Open.
	OnDamage func(ids.Partition, error)
	// OnShortage is called with the cause when the engine can no longer write,
	// for lack of space, inodes or descriptors, and with nil when it can again.
	OnShortage func(error)
	// OnFatal is called once if a sync fails, the database is damaged, or a change to a log panics.
	// Nothing becomes durable afterwards. It must not wait for Close.
	OnFatal func(error)
}

func (o Options) withDefaults() Options {
	if o.FS == nil {
		o.FS = vfs.Default
	}
	if o.Logger == nil {
		o.Logger = slog.New(slog.DiscardHandler)
	}
	if o.Now == nil {
		o.Now = time.Now
	}
	if o.Reached == nil {
		o.Reached = func(time.Duration) time.Time { return o.Now() }
	}
	if o.OnChange == nil {
		o.OnChange = func(ids.Partition) {}
	}
	if o.OnDamage == nil {
		o.OnDamage = func(ids.Partition, error) {}
	}
	if o.OnShortage == nil {
		o.OnShortage = func(error) {}
	}
	if o.OnFatal == nil {
		o.OnFatal = func(error) {}
	}
	return o
}

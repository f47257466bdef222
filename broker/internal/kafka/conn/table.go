package conn

import (
	"iter"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/internal/buffer"
)

// API is one row of the table.
type API struct {
	Key kmsg.Key
	// Min and Max are the oldest and the newest version that is served.
	Min, Max int16
	MaxFrame int
	Handler

	flexibleFrom int16
}

// Table holds the APIs by key, with nil for those that are not served. It is all that ApiVersions advertises.
type Table []*API

// Add adds a row.
func (t *Table) Add(key kmsg.Key, minVersion, maxVersion int16, maxFrame int, h Handler) {
	for len(*t) <= int(key) {
		*t = append(*t, nil)
	}
	(*t)[key] = &API{
		Key:          key,
		Min:          minVersion,
		Max:          maxVersion,
		MaxFrame:     maxFrame,
		Handler:      h,
		flexibleFrom: firstFlexible(key, maxVersion),
	}
}

// firstFlexible returns the first version that has tags and compact lengths, or one above maxVersion.
func firstFlexible(key kmsg.Key, maxVersion int16) int16 {
	req := key.Request()
	for version := range maxVersion + 1 {
		req.SetVersion(version)
		if req.IsFlexible() {
			return version
		}
	}
	return maxVersion + 1
}

// Find returns nil for an API that is not served.
func (t Table) Find(key kmsg.Key) *API {
	if key < 0 || int(key) >= len(t) {
		return nil
	}
	return t[key]
}

// All yields the APIs that are served, in the order of their keys.
func (t Table) All() iter.Seq[*API] {
	return func(yield func(*API) bool) {
		for _, api := range t {
			if api != nil && !yield(api) {
				return
			}
		}
	}
}

// Serves reports whether a version is served.
func (a *API) Serves(version int16) bool { return version >= a.Min && version <= a.Max }

// Flexible reports whether a version is served, and has tags and compact lengths.
func (a *API) Flexible(version int16) bool { return a.Serves(version) && version >= a.flexibleFrom }

// frameCost is the memory that a frame of this size is charged with.
func (a *API) frameCost(size int) int {
	if a.InPlace {
		return buffer.Coarse(size)
	}
	return size * decodedPerFrameByte
}

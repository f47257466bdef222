package release

import (
	"reflect"
	"runtime/debug"
	"strings"
	"sync"
)

// Release describes one build of ebb. The zero value is a build that has not said what it is.
type Release struct {
	Version string `json:"version"`
	// MaxLevel is the highest level at which it can run a cluster. It runs beside the releases whose MaxLevel is MinLevel or more.
	MinLevel Level `json:"min_level"`
	MaxLevel Level `json:"max_level"`
}

// OrFirst takes a release that has not said what it is for commit 39cfd5a. The registrations that it has stored name none.
func (r Release) OrFirst() Release {
	if r == (Release{}) {
		return Release{MinLevel: 1, MaxLevel: 1}
	}
	return r
}

// Supports reports whether the release can be part of a cluster of this level.
// No level is too low, since what any release has stored must open in every later one.
func (r Release) Supports(l Level) bool { return l <= r.OrFirst().MaxLevel }

// TooNewFor reports whether the release lacks the code to run beside another.
func (r Release) TooNewFor(other Release) bool { return r.MinLevel > other.OrFirst().MaxLevel }

// This returns the release that is running.
var This = sync.OnceValue(func() Release { return Release{Version: version(), MinLevel: Lowest, MaxLevel: Highest} })

// version is that of ebb's module, which is not the main one in a program that embeds a node.
func version() string {
	info, ok := debug.ReadBuildInfo()
	if !ok {
		return "(devel)"
	}
	own := strings.TrimSuffix(reflect.TypeFor[Release]().PkgPath(), "/internal/release")
	for _, module := range append(info.Deps, &info.Main) {
		if module.Path == own && module.Version != "" {
			return module.Version
		}
	}
	return "(devel)"
}

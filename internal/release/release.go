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
	// MinLevel and MaxLevel bound the levels at which it can run a cluster.
	MinLevel Level `json:"min_level"`
	MaxLevel Level `json:"max_level"`
}

// Supports reports whether the release can be part of a cluster of this level.
func (r Release) Supports(l Level) bool {
	r = r.OrFirst()
	return r.MinLevel <= l && l <= r.MaxLevel
}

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

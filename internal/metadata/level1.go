package metadata

import "github.com/ebb/ebb/internal/release"

// staysSetting reports whether a hint must be stored as a setting, as level 1 stores the one value that it takes.
func staysSetting(level release.Level, name, value string) bool {
	return !level.Has(release.CompressionHints) && name == "compression.type" && value == "producer"
}

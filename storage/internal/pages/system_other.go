//go:build !linux

package pages

import "github.com/cockroachdb/pebble/v2/vfs"

func setDirect(vfs.File, bool) bool { return false }

func adviseHuge([]byte) {}

// Uncached reports whether a byte of a file is known not to be in the page cache.
func Uncached(vfs.File, int64) bool { return false }

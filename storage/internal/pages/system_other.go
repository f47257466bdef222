//go:build !linux

package pages

import "github.com/cockroachdb/pebble/v2/vfs"

func setDirect(vfs.File, bool) bool { return false }

func adviseHuge([]byte) {}

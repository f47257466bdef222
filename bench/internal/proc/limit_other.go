//go:build !linux

package proc

import "errors"

// LimitFiles needs Linux.
func (p *Process) LimitFiles(uint64) (before uint64, err error) { return 0, errors.ErrUnsupported }

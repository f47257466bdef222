//go:build !linux

package proc

import "syscall"

// A group of its own keeps the terminal's Ctrl-C from the child, so that the
// parent decides how it ends.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true}
}

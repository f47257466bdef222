package proc

import "golang.org/x/sys/unix"

// LimitFiles sets how many descriptors the running process may have, and returns the limit that it had.
func (p *Process) LimitFiles(limit uint64) (before uint64, err error) {
	var old unix.Rlimit
	if err := unix.Prlimit(p.cmd.Process.Pid, unix.RLIMIT_NOFILE, nil, &old); err != nil {
		return 0, err
	}
	// The hard limit stays, since only root could raise it again.
	return old.Cur, unix.Prlimit(p.cmd.Process.Pid, unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: limit, Max: old.Max}, nil)
}

package proc

import (
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/prometheus/procfs"
)

// Usage is what a process has cost since it started. It needs Linux's /proc.
type Usage struct {
	CPU          time.Duration
	Resident     int64
	PeakResident int64 // since the start, or since ResetPeak
	// Written counts the bytes that the process caused to be sent to a disk.
	Written   int64
	OpenFiles int
}

// Usage reads the figures of a running process.
func (p *Process) Usage() (Usage, error) {
	entry, err := procfs.NewProc(p.cmd.Process.Pid)
	if err != nil {
		return Usage{}, fmt.Errorf("reading the usage of a process: %w", err)
	}
	stat, statErr := entry.Stat()
	status, statusErr := entry.NewStatus()
	io, ioErr := entry.IO()
	files, filesErr := entry.FileDescriptorsLen()
	return Usage{
		CPU:          time.Duration(stat.CPUTime() * float64(time.Second)),
		Resident:     int64(status.VmRSS),
		PeakResident: int64(status.VmHWM),
		Written:      int64(io.WriteBytes),
		OpenFiles:    files,
	}, errors.Join(statErr, statusErr, ioErr, filesErr)
}

// ResetPeak lowers the peak resident set to the present one.
func (p *Process) ResetPeak() error {
	return os.WriteFile(fmt.Sprintf("/proc/%d/clear_refs", p.cmd.Process.Pid), []byte("5"), 0)
}

// CheckFrozen returns an error unless every thread has been stopped by a signal.
func (p *Process) CheckFrozen() error {
	threads, err := procfs.AllThreads(p.cmd.Process.Pid)
	if err != nil {
		return err
	}
	for _, thread := range threads {
		stat, err := thread.Stat()
		if err != nil {
			return err
		}
		if stat.State != "T" {
			return fmt.Errorf("thread %d of process %d is not stopped", thread.PID, p.cmd.Process.Pid)
		}
	}
	return nil
}

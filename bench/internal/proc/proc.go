// Package proc runs child processes for tests and benchmarks: it starts them,
// signals them and reads what they have cost. It knows nothing of brokers.
package proc

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
)

// Process is a child whose output goes to a file. On Linux it dies with this
// process, however that ends.
type Process struct {
	cmd  *exec.Cmd
	done chan struct{}
}

// Start runs cmd and appends its output to the file at logPath. If onExit is
// not nil, it is called once the process has ended, before any waiter wakes.
func Start(cmd *exec.Cmd, logPath string, onExit func()) (*Process, error) {
	log, err := os.OpenFile(logPath, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o644)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = log, log, childAttributes()

	p := &Process{cmd: cmd, done: make(chan struct{})}
	started := make(chan error)
	go func() {
		// The kernel kills the child when the thread that started it ends,
		// so that thread is kept for as long as the child lives.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		started <- err
		if err != nil {
			return
		}
		_ = cmd.Wait() // The outcome is in cmd.ProcessState.
		if onExit != nil {
			onExit()
		}
		close(p.done)
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	return p, nil
}

// Running reports whether the process has yet to end. A frozen one is running.
func (p *Process) Running() bool {
	select {
	case <-p.done:
		return false
	default:
		return true
	}
}

// Signal sends sig. That the process has already ended is no error.
func (p *Process) Signal(sig syscall.Signal) { _ = p.cmd.Process.Signal(sig) }

// Kill ends the process with SIGKILL and waits until it is gone.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	<-p.done
}

// Wait returns the exit code, which is -1 if a signal ended the process.
func (p *Process) Wait(ctx context.Context) (int, error) {
	select {
	case <-p.done:
		return p.cmd.ProcessState.ExitCode(), nil
	case <-ctx.Done():
		return 0, fmt.Errorf("process %d is still running: %w", p.cmd.Process.Pid, context.Cause(ctx))
	}
}

// Tail returns the last lines of a log, or why it cannot be read.
func Tail(logPath string, lines int) string {
	text, err := os.ReadFile(logPath)
	if err != nil {
		return err.Error()
	}
	all := strings.Split(strings.TrimSpace(string(text)), "\n")
	return strings.Join(all[max(0, len(all)-lines):], "\n")
}

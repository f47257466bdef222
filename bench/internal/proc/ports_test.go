package proc

import (
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"
)

func TestAPortIsFreeAtOnceWhileProcessesStart(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux shuts a listening socket down")
	}
	log := filepath.Join(t.TempDir(), "log")
	started := make(chan error, 1)
	go func() {
		defer close(started)
		for range 100 {
			p, err := Start(exec.Command("true"), log, nil)
			if err != nil {
				started <- err
				return
			}
			p.Kill()
		}
	}()
	for {
		select {
		case err := <-started:
			if err != nil {
				t.Error(err)
			}
			return
		default:
			if err := listenTwice(); err != nil {
				t.Error(err)
			}
		}
	}
}

func listenTwice() error {
	var ports Ports
	defer ports.Release()
	address, err := ports.Reserve()
	if err != nil {
		return err
	}
	for range 2 {
		listener, err := Listen(address)
		if err != nil {
			return err
		}
		listener.Close()
	}
	return nil
}

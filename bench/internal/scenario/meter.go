package scenario

import (
	"crypto/rand"
	"errors"
	"os"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/ebb/ebb/bench/internal/proc"
)

// meter measures what brokers cost from a moment on.
type meter struct {
	trial     *trial
	processes []*proc.Process
	start     []proc.Usage
}

// cost has the sums over the brokers, and the figures of the costliest.
type cost struct {
	cpu, mostCPU         time.Duration
	written, mostWritten int64
	mostResident         int64
}

func (t *trial) meter(processes []*proc.Process) meter {
	m := meter{trial: t, processes: processes}
	for _, p := range processes {
		t.must(p.ResetPeak())
		usage, err := p.Usage()
		t.must(err)
		m.start = append(m.start, usage)
	}
	return m
}

func (m meter) read() (c cost) {
	for i, p := range m.processes {
		now, err := p.Usage()
		m.trial.must(err)
		cpu, written := now.CPU-m.start[i].CPU, now.Written-m.start[i].Written
		c.cpu, c.mostCPU = c.cpu+cpu, max(c.mostCPU, cpu)
		c.written, c.mostWritten = c.written+written, max(c.mostWritten, written)
		c.mostResident = max(c.mostResident, now.PeakResident)
	}
	return c
}

// plainWriters records what three writers get from the disk when each appends
// to a file and syncs every MiB: the ceiling for three replicas on one machine.
func (t *trial) plainWriters() {
	const writers = 3
	blocks := t.size(256*mib) / mib
	block := make([]byte, mib)
	rand.Read(block)
	var files []*os.File
	defer func() {
		for _, f := range files {
			f.Close()
			os.Remove(f.Name())
		}
	}()
	for range writers {
		f, err := os.CreateTemp(t.Dir, "plain-")
		t.must(err)
		files = append(files, f)
	}
	t.recordSpeed(plainSpeed, writers*blocks*mib, timed(func() {
		var writing errgroup.Group
		for _, f := range files {
			writing.Go(func() (err error) {
				for n := int64(0); n < blocks && err == nil; n++ {
					_, err = f.Write(block)
					err = errors.Join(err, f.Sync(), t.ctx.Err())
				}
				return err
			})
		}
		t.must(writing.Wait())
	}))
}

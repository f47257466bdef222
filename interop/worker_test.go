package interop

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ebb/ebb/internal/await"
)

// restartAfter keeps a client that cannot start from taking a core.
const restartAfter = time.Second

// listener is told what a worker's processes print, and what becomes of them.
type listener interface {
	// hear reports whether the line delivered a record.
	hear(who, line string) bool
	add(fault)
}

// worker is one producer or consumer, through all its processes. A process that exits is started again, as a supervisor would do.
type worker struct {
	t         *testing.T
	name      string
	argv      []string
	translate func(line string) string
	listener  listener
	log       func(line string)
	process   atomic.Pointer[process]
	hasRead   atomic.Bool
}

func (c *cluster) newWorker(client client, name string, l listener, argv []string) *worker {
	return &worker{t: c.t, name: name, argv: argv, translate: client.translate, listener: l, log: c.logs.file(client.name + "-" + name)}
}

// supervise runs one process after another until ctx ends. Attend returns once the process has exited.
func (w *worker) supervise(ctx context.Context, attend func(*process)) {
	for ctx.Err() == nil {
		p, err := launch(w.t, w.hear, w.argv...)
		if err != nil {
			w.listener.add(fault{time.Now(), failed, fmt.Sprintf("%s did not start: %v", w.name, err)})
			return
		}
		w.process.Store(p)
		attend(p)
		if ctx.Err() != nil && p.err == nil {
			return
		}
		w.log(fmt.Sprint("the process has ended: ", p.cmd.ProcessState))
		w.listener.add(fault{time.Now(), failed, fmt.Sprintf("%s: %v: %s", w.name, p.cmd.ProcessState, p.stderr.lastLine())})
		await.Pause(ctx, restartAfter)
	}
}

func awaitExit(p *process) { <-p.exited }

func (w *worker) hear(line string) {
	said := line
	if w.translate != nil {
		said = w.translate(line)
	}
	delivered := w.listener.hear(w.name, said)
	if delivered {
		w.hasRead.Store(true)
	} else {
		w.log(line)
	}
}

package controller

import (
	"context"
	"encoding/json"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ebb/ebb/internal/await"
	"github.com/ebb/ebb/internal/heartbeat"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/peer"
)

const (
	// redial is the wait before a voter is dialled again, and between looks at a node that may be gone.
	redial = 50 * time.Millisecond
	// probeFor bounds one such look. A process that is gone refuses at once.
	probeFor = 500 * time.Millisecond
	// deaf is how long a heartbeat connection may be stuck before it is replaced.
	deaf = 10 * time.Second
)

// stream carries this node's reports to one voter, and the voter's orders back.
type stream struct {
	reports chan heartbeat.Report
	// missed means that the voter lacks earlier reports, and needs all sizes.
	missed atomic.Bool
	stop   context.CancelFunc
}

// beat reports to every voter.
func (c *Controller) beat(ctx context.Context) {
	var wg sync.WaitGroup
	defer wg.Wait()
	reporter := c.cfg.Replicas.NewReporter()
	streams, connected := map[ids.Node]*stream{}, await.NewSignal()
	c.pace(ctx, connected, func() bool {
		state := c.cfg.Replicas.CatchUp()
		report, usage := reporter.Report(time.Now()), c.cfg.Storage.Usage()
		report.Figures = metadata.Figures{Bytes: usage.Bytes, Free: usage.Free, Capacity: usage.Capacity}
		report.Reserve = usage.Reserve
		report.Full, report.Copies, report.P99 = c.cfg.Storage.Full(), c.cfg.Copier.Progress(), c.cfg.P99()
		if err := c.cfg.StoreTrouble(); err != nil {
			report.StoreTrouble = err.Error()
		}
		report.Notices, report.Mark = c.cfg.Notices.List(), c.cfg.Ledger.Mark()
		report.Reached, report.Unreached = c.reach.findings(state)
		c.cfg.Replicas.SetUnreached(report.Unreached)
		c.hear(report)
		for _, n := range state.Nodes {
			s, wanted := streams[n.ID], n.ID != c.cfg.Process.Node && (state.Votes(n) || n.ID == c.cfg.Metadata.Leader())
			switch {
			case s == nil && wanted:
				streamCtx, stop := context.WithCancel(ctx)
				s = &stream{reports: make(chan heartbeat.Report, 1), stop: stop}
				streams[n.ID] = s
				wg.Go(func() { c.speak(streamCtx, n.ID, s, connected) })
			case s != nil && !wanted:
				s.stop()
				delete(streams, n.ID)
			case s == nil:
			case len(s.reports) > 0:
				s.missed.Store(true)
			case s.missed.Swap(false):
				s.reports <- reporter.Whole(report)
			default:
				s.reports <- report
			}
		}
		return len(report.Copies) > 0
	})
}

func (c *Controller) speak(ctx context.Context, voter ids.Node, s *stream, connected await.Signal) {
	for wait := redial; ctx.Err() == nil; wait = min(2*wait, calmPeriod) {
		if conn, err := c.cfg.Transport.Dial(ctx, voter, peer.Heartbeat); err == nil {
			s.missed.Store(true)
			c.converse(voter, s, conn, connected)
			wait = redial / 2
		}
		if voter == c.cfg.Metadata.Leader() && c.refuses(ctx, voter) {
			c.cfg.Metadata.Suspect(voter)
		}
		await.Pause(ctx, wait)
	}
}

func (c *Controller) converse(voter ids.Node, s *stream, conn *peer.Conn, connected await.Signal) {
	conn.SetWritePatience(deaf)
	closed := make(chan struct{})
	go func() {
		defer close(closed)
		for {
			var orders []heartbeat.Order
			if frame, err := conn.Receive(); err != nil || json.Unmarshal(frame, &orders) != nil {
				return
			}
			if voter == c.cfg.Metadata.Leader() {
				c.cfg.Copier.Order(orders)
			}
		}
	}()
	defer func() { conn.Close(); <-closed }()
	connected.Wake()
	for whole := false; ; {
		select {
		case report := <-s.reports:
			if whole = whole || report.AllSizes; !whole {
				s.missed.Store(true) // it was written for an earlier connection
				connected.Wake()
			} else if sendJSON(conn, report) != nil {
				return
			}
		case <-closed:
			return
		}
	}
}

func sendJSON[T heartbeat.Report | []heartbeat.Order](conn *peer.Conn, message T) error {
	frame, err := json.Marshal(message)
	if err == nil {
		err = conn.Send(frame)
	}
	if err == nil {
		err = conn.Flush()
	}
	return err
}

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
	"github.com/ebb/ebb/replication/protocol"
)

const (
	// redial is the wait before a voter is dialled again, and between looks at a node that may be gone.
	redial = 50 * time.Millisecond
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

// send hands a report to the stream, unless the one before it has yet to leave.
func (s *stream) send(report heartbeat.Report, reporter *protocol.Reporter) {
	if len(s.reports) > 0 {
		s.missed.Store(true)
		return
	}
	missed := s.missed.Swap(false)
	if missed {
		report = reporter.Whole(report)
	}
	s.reports <- report
}

// beat reports to every voter.
func (c *Controller) beat(ctx context.Context) {
	var wg sync.WaitGroup
	defer wg.Wait()
	reporter := c.cfg.Replicas.NewReporter()
	streams := map[ids.Node]*stream{}
	connected := await.NewSignal()
	c.pace(ctx, connected, func() bool {
		state := c.cfg.Replicas.CatchUp()
		report := c.compose(reporter, state)
		c.cfg.Replicas.SetUnreached(report.Unreached)
		c.hear(report)
		for _, n := range state.Nodes {
			s := streams[n.ID]
			listens := state.Votes(n) || n.ID == c.cfg.Metadata.Leader()
			wanted := listens && n.ID != c.cfg.Process.Node
			switch {
			case s == nil && wanted:
				streamCtx, stop := context.WithCancel(ctx)
				s = &stream{reports: make(chan heartbeat.Report, 1), stop: stop}
				streams[n.ID] = s
				wg.Go(func() { c.speak(streamCtx, n.ID, s, connected) })
			case s != nil && !wanted:
				s.stop()
				delete(streams, n.ID)
			case s != nil:
				s.send(report, reporter)
			}
		}
		return len(report.Copies) > 0
	})
}

// compose adds what the rest of the node has to say to the report of its replicas.
func (c *Controller) compose(reporter *protocol.Reporter, state *metadata.State) heartbeat.Report {
	report := reporter.Report(time.Now())
	usage := c.cfg.Storage.Usage()
	report.Figures = metadata.Figures{Bytes: usage.Bytes, Free: usage.Free, Capacity: usage.Capacity}
	report.Reserve = usage.Reserve
	report.Full = c.cfg.Storage.Full()
	report.Copies = c.cfg.Copier.Progress()
	report.P99 = c.cfg.P99()
	if err := c.cfg.StoreTrouble(); err != nil {
		report.StoreTrouble = err.Error()
	}
	report.Oldest = c.cfg.Oldest()
	report.Notices = c.cfg.Notices.List()
	report.Mark = c.cfg.Ledger.Mark()
	report.Reached, report.Unreached = c.reach.findings(state)
	return report
}

// speak keeps a connection to one voter, and tells the quorum if its leader is plainly gone.
func (c *Controller) speak(ctx context.Context, voter ids.Node, s *stream, connected await.Signal) {
	for wait := redial; ctx.Err() == nil; wait = min(2*wait, calmPeriod) {
		conn, err := c.cfg.Transport.Dial(ctx, voter, peer.Heartbeat)
		if err == nil {
			s.missed.Store(true)
			c.converse(voter, s, conn, connected)
			wait = redial / 2
		}
		if voter == c.cfg.Metadata.Leader() {
			gone := c.refuses(ctx, voter)
			if gone {
				c.cfg.Metadata.Suspect(voter)
			}
		}
		await.Pause(ctx, wait)
	}
}

// converse sends reports and takes orders, until the connection ends.
func (c *Controller) converse(voter ids.Node, s *stream, conn *peer.Conn, connected await.Signal) {
	conn.SetWritePatience(deaf)
	closed := make(chan struct{})
	go func() {
		defer close(closed)
		c.obey(voter, conn)
	}()
	defer func() {
		conn.Close()
		<-closed
	}()
	connected.Wake()
	sentAllSizes := false
	for {
		select {
		case report := <-s.reports:
			if !sentAllSizes && !report.AllSizes {
				s.missed.Store(true) // The report was written for an earlier connection.
				connected.Wake()
				continue
			}
			sentAllSizes = true
			if err := sendJSON(conn, report); err != nil {
				return
			}
		case <-closed:
			return
		}
	}
}

// obey passes a voter's orders to the copier, while that voter is the controller.
func (c *Controller) obey(voter ids.Node, conn *peer.Conn) {
	for {
		orders, err := receiveJSON[[]heartbeat.Order](conn)
		if err != nil {
			return
		}
		if voter == c.cfg.Metadata.Leader() {
			c.cfg.Copier.Order(orders)
		}
	}
}

// message is what a heartbeat connection carries: reports one way, and orders the other.
type message interface {
	heartbeat.Report | []heartbeat.Order
}

func sendJSON[M message](conn *peer.Conn, m M) error {
	frame, err := json.Marshal(m)
	if err != nil {
		return err
	}
	if err := conn.Send(frame); err != nil {
		return err
	}
	return conn.Flush()
}

func receiveJSON[M message](conn *peer.Conn) (m M, err error) {
	frame, err := conn.Receive()
	if err != nil {
		return m, err
	}
	err = json.Unmarshal(frame, &m)
	return m, err
}

package kafka

import (
	"context"
	"slices"
	"time"

	"github.com/ebb/ebb/broker/internal/kafka/moveon"
	"github.com/ebb/ebb/internal/await"
	"github.com/ebb/ebb/internal/metadata"
)

// A node that has handed its partitions over parts from its clients in three steps: SendClientsOn,
// and once it has left the metadata, Linger and Close. No step waits for clients that it cannot have.
const (
	// sendOnWithin covers the next heartbeat of the slowest client, kafkajs, and the time that it takes to act on the answer.
	sendOnWithin = 15 * time.Second
	// minLinger lets the clients that were sent on just now ask this node where to go.
	minLinger = 300 * time.Millisecond
	// maxLinger outlasts the 6 s within which kafka-go looks its leaders up again. Nothing else makes it do so.
	maxLinger = 6500 * time.Millisecond
	// unusedFor is how long other nodes must have forwarded nothing here. By then they know the new leaders.
	unusedFor = 100 * time.Millisecond
	// closeWithin bounds the last answers. Those that wait for another node get half of it.
	closeWithin = 3 * time.Second

	// lastSteps is how much of a stop's time the waits for clients leave for the farewell and the close.
	lastSteps = closeWithin + time.Second

	// silentWhenDrained is how long a connection to a drained node may be silent.
	silentWhenDrained = 10 * time.Second
)

// SendClientsOn tells the clients that can be told to go to the new leaders. It must come before the node
// leaves the metadata: sarama and librdkafka hang up on a node that is not listed, and send again what it had not answered.
func (srv *Server) SendClientsOn(ctx context.Context) {
	srv.Leave()
	waitWhile(ctx, spare(ctx, sendOnWithin), func() bool { return srv.membersMayCome() || srv.Awaited() || srv.Refreshing() })
}

// membersMayCome reports whether a member could have been told that this node is its coordinator, and not have come yet.
// If sarama then finds the port closed, it does not look again, and ends its session.
func (srv *Server) membersMayCome() bool {
	offsets := srv.metadata.State().Topic(metadata.OffsetsTopic)
	return offsets != nil && slices.ContainsFunc(offsets.Partitions, func(p *metadata.Partition) bool {
		handedOver, ok := srv.forwarder.Since(p.ID)
		return ok && time.Since(handedOver) < moveon.BeatWithin
	})
}

// Linger goes on forwarding for the clients that must find the new leaders by themselves.
func (srv *Server) Linger(ctx context.Context) {
	srv.Unlist()
	waitWhile(ctx, spare(ctx, minLinger), func() bool { return srv.Connections() > 0 })
	inUse := func() bool { return srv.Unrefusable() || srv.Refreshing() || !srv.forwarder.Unused(unusedFor) }
	waitWhile(ctx, spare(ctx, maxLinger-minLinger), inUse)
}

// Close answers every request that has been read, and closes each connection between two requests.
// The port must refuse connections by then, since only that makes kafkajs look for the leaders before it sends.
func (srv *Server) Close(ctx context.Context) {
	srv.quiesce.Do(func() { close(srv.quiescing) })
	srv.CloseAll()
	connected := func() bool { return srv.Connections() > 0 }
	waitWhile(ctx, closeWithin/2, connected)
	srv.forwarder.Close()
	waitWhile(ctx, closeWithin/2, connected)
}

// closeSilentIfDrained rids a node that holds nothing of the connections that nobody uses.
func (srv *Server) closeSilentIfDrained() {
	state := srv.metadata.State()
	if self := state.Node(srv.node); self != nil && self.Draining && !state.Holds(srv.node) {
		srv.CloseSilent(silentWhenDrained)
	}
}

// spare shortens a wait for clients that would make the stop run out of time.
func spare(ctx context.Context, wait time.Duration) time.Duration {
	if deadline, ok := ctx.Deadline(); ok {
		return min(wait, time.Until(deadline)-lastSteps)
	}
	return wait
}

// waitWhile polls, which keeps the cost of stopping out of every request.
func waitWhile(ctx context.Context, limit time.Duration, busy func() bool) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	for busy() {
		if !await.Pause(ctx, 5*time.Millisecond) {
			return
		}
	}
}

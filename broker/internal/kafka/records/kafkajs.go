package records

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/kafka/conn"
	"github.com/ebb/ebb/internal/await"
	"github.com/ebb/ebb/internal/record"
	"github.com/ebb/ebb/replication"
)

// kafkajs is the one client that the usual means would harm in two places. It does not name
// itself, so it is known by its requests. Its last release is of 2023, and has these versions.
const (
	kafkaJSProduce = 7
	kafkaJSFetch   = 11
)

const (
	turns     = 4
	turnLasts = 300 * time.Millisecond
	// emptyAfter keeps kafkajs from asking without a pause.
	emptyAfter = 50 * time.Millisecond
)

var errHangUpOnKafkaJS = errors.New("kafkajs is to look for the new leader")

// fromKafkaJS goes by the epoch that kafkajs gives batches without a producer. When a node has closed
// its connection, kafkajs sends the request again only if the new leader had no part in the same send.
// So to write a request that cannot be answered risks a duplicate, and to drop it risks a silent loss.
func (p *production) fromKafkaJS() bool {
	if p.version != kafkaJSProduce || len(p.batches) == 0 || len(p.batches[0].raw) < record.HeaderSize {
		return false
	}
	first := record.Batch(p.batches[0].raw)
	return first.ProducerID() < 0 && first.ProducerEpoch() == 0
}

// movedFromKafkaJS returns when a partition that kafkajs asks for was handed over, if one was.
// kafkajs fetches on a connection of its own, on which it asks for no versions.
func (f *fetching) movedFromKafkaJS() (time.Time, bool) {
	fromKafkaJS := f.req.Version == kafkaJSFetch && f.isolation() == replication.Committed && f.caller.Client.Bare()
	if !fromKafkaJS {
		return time.Time{}, false
	}
	for i := range f.parts {
		if p := &f.parts[i]; errors.Is(p.err, replication.ErrNotLeader) {
			if at, handedOver := f.api.forwarder.Since(p.id); handedOver {
				return at, true
			}
		}
	}
	return time.Time{}, false
}

// sendKafkaJSOn closes the connection in place of an error. On an error kafkajs joins its group again, and then repeats
// the records that it was working on. On a close it only looks the leaders up. But it crashes if all nodes that it knows
// close at once, as they would when they give leaderships back. So they take turns, and answer with nothing until theirs.
func (f *fetching) sendKafkaJSOn(ctx context.Context, handedOver time.Time, h conn.Header, out *conn.Output) error {
	turn := handedOver.Add(time.Duration(1+f.api.node%turns) * turnLasts)
	stopping := f.api.metadata.State().Node(f.api.node).Stopping
	if stopping || time.Now().After(turn) {
		return errHangUpOnKafkaJS
	}
	out.DropRecords()
	await.Pause(ctx, emptyAfter)
	return out.Add(h, &kmsg.FetchResponse{Version: h.Version})
}

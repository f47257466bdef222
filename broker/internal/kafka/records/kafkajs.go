package records

import (
	"errors"

	"github.com/ebb/ebb/internal/record"
	"github.com/ebb/ebb/replication"
)

// kafkajs is the one client that the usual means would harm in two places. It does not name
// itself, so it is known by its requests. Its last release is of 2023, and has these versions.
const (
	kafkaJSProduce = 7
	kafkaJSFetch   = 11
	readCommitted  = 1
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

// hangsUp reports whether to close the connection in place of an answer that sends kafkajs to a new leader. On any such error it
// joins its group again, and then repeats the records that it was working on. On a close it only looks the leaders up.
// It fetches on a connection of its own, on which it asks for no versions.
func (f *fetching) hangsUp() bool {
	fromKafkaJS := f.req.Version == kafkaJSFetch && f.req.IsolationLevel == readCommitted && f.client.Bare()
	if !fromKafkaJS {
		return false
	}
	for i := range f.parts {
		if p := &f.parts[i]; errors.Is(p.err, replication.ErrNotLeader) {
			if _, handedOver := f.api.forwarder.Since(p.id); handedOver {
				return true
			}
		}
	}
	return false
}

package workload

import (
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Rack is where a consumer runs. It counts the bytes that the consumer gets, by whether they come from a node in that rack.
type Rack struct {
	Name      string
	near, all atomic.Int64
}

// Options make a client one of this rack.
func (r *Rack) Options() []kgo.Opt { return []kgo.Opt{kgo.Rack(r.Name), kgo.WithHooks(r)} }

// OnFetchBatchRead is franz-go's hook for every batch.
func (r *Rack) OnFetchBatchRead(from kgo.BrokerMetadata, _ string, _ int32, batch kgo.FetchBatchMetrics) {
	r.all.Add(int64(batch.CompressedBytes))
	if from.Rack != nil && *from.Rack == r.Name {
		r.near.Add(int64(batch.CompressedBytes))
	}
}

// Take returns the bytes since the last call: those from the rack, and all.
func (r *Rack) Take() (near, all int64) { return r.near.Swap(0), r.all.Swap(0) }

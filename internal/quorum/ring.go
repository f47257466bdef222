package quorum

import (
	"github.com/ebb/ebb/internal/metadata"
)

// ringSize is how many requests are remembered. A copy of a request that is
// older than all of them is void, so the size bears on progress, not on safety.
const ringSize = 2048

// receipt keeps a request's outcome, for a proposer that learns of it from a snapshot.
type receipt struct {
	ID      RequestID       `json:"id"`
	Index   uint64          `json:"index"`
	Result  metadata.Result `json:"result,omitzero"`
	Refusal *metadata.Error `json:"refusal,omitempty"`
}

func (r receipt) outcome() Outcome {
	if r.Refusal != nil {
		return Outcome{ID: r.ID, Result: r.Result, Err: r.Refusal}
	}
	return Outcome{ID: r.ID, Result: r.Result}
}

// ring holds a receipt for every request that was applied after Forgotten.
type ring struct {
	Forgotten uint64    `json:"forgotten"`
	Receipts  []receipt `json:"receipts"`
}

func (r *ring) find(id RequestID) (receipt, bool) {
	for i := range r.Receipts {
		if r.Receipts[i].ID == id {
			return r.Receipts[i], true
		}
	}
	return receipt{}, false
}

// voids reports whether a request has been applied, or is so old that it may have been.
func (r *ring) voids(e envelope) bool {
	_, repeated := r.find(e.ID)
	return repeated || e.After < r.Forgotten
}

func (r *ring) add(newest receipt) {
	if len(r.Receipts) >= ringSize {
		r.Forgotten = r.Receipts[0].Index
		r.Receipts = r.Receipts[1:]
	}
	r.Receipts = append(r.Receipts, newest)
}

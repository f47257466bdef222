package replication

import (
	"errors"
	"iter"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/logstate"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/record"
	"github.com/ebb/ebb/replication/protocol"
	"github.com/ebb/ebb/storage"
)

// logs is a storage.Engine as a protocol.Storage.
type logs struct{ *storage.Engine }

func (l logs) Open(id ids.Partition, c *metadata.TopicConfig) protocol.Log {
	log := l.Log(id)
	log.Configure(storage.LogConfig{SegmentBytes: c.SegmentBytes, SegmentAge: c.SegmentAge})
	return replicaLog{log}
}

// replicaLog is a storage.Log as a protocol.Log. It adds the questions about producers, of which
// storage knows nothing. Two of them are equal if they hold the same log.
type replicaLog struct{ *storage.Log }

// CheckProducer says whether a leader may append b, or has already done so.
func (l replicaLog) CheckProducer(b record.Batch, admitted record.Serial) (first logstate.Duplicate, refusal error) {
	err := l.Inspect(func(state logstate.View) { first, refusal = state.Check(b, admitted) })
	if err != nil {
		return logstate.Duplicate{}, err
	}
	return first, refusal
}

// ForgetProducersAhead drops what a checkpoint has said about batches that the log lacks.
func (l replicaLog) ForgetProducersAhead() { l.ForgetDerivedAhead() }

// logOf returns a replica's log as the engine has it, which can do more than the protocol needs.
// It returns nil once the log is deleted, even if a later replica of the partition has a new one.
func (m *Manager) logOf(r *protocol.Replica) *storage.Log {
	log := m.cfg.Storage.Find(r.ID())
	if r.Log() != (replicaLog{log}) {
		return nil
	}
	return log
}

// Replica returns this node's replica of a partition and its log, or nil twice.
func (m *Manager) Replica(id ids.Partition) (*protocol.Replica, *storage.Log) {
	r := m.set.Replica(id)
	if r == nil {
		return nil, nil
	}
	log := m.logOf(r)
	if log == nil {
		return nil, nil
	}
	return r, log
}

// All yields this node's replicas and their logs, in the order of their ids.
func (m *Manager) All() iter.Seq2[*protocol.Replica, *storage.Log] {
	return func(yield func(*protocol.Replica, *storage.Log) bool) {
		for _, r := range m.set.All() {
			if log := m.logOf(r); log != nil && !yield(r, log) {
				return
			}
		}
	}
}

// Sizes returns the bytes that each replica holds.
func (m *Manager) Sizes() map[ids.Partition]int64 {
	sizes := map[ids.Partition]int64{}
	for r, log := range m.All() {
		sizes[r.ID()] = log.Bounds().Bytes
	}
	return sizes
}

// KnowsProducer reports whether the log can tell that a producer's batch is out of order.
func (w *Writer) KnowsProducer(id int64) bool {
	var known bool
	err := w.log.Inspect(func(state logstate.View) { known = state.Knows(id) })
	return err == nil && known
}

// NeedsAdmission reports whether a batch would begin a transaction here.
func (w *Writer) NeedsAdmission(b record.Batch) bool {
	_, err := replicaLog{w.log}.CheckProducer(b, record.Serial{})
	return errors.Is(err, logstate.ErrNotAdmitted)
}

// Producers returns those that the log remembers, and its open transactions.
func (r *Reader) Producers() (producers []logstate.Producer, open []logstate.Open, err error) {
	err = r.log.Inspect(func(state logstate.View) { producers = state.List() })
	open = r.log.OpenTransactions()
	return producers, open, r.readError(err)
}

// OpenTransactions returns those that have no marker in the log.
func (r *Reader) OpenTransactions() ([]logstate.Open, error) {
	open := r.log.OpenTransactions()
	return open, r.readError(nil)
}

// Transacting lists the partitions whose logs may have an open transaction.
func (m *Manager) Transacting() []ids.Partition { return m.cfg.Storage.Transacting() }

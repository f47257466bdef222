package records

import (
	"context"
	"sync"
	"time"

	"github.com/ebb/ebb/broker/internal/coordinator/txn"
	"github.com/ebb/ebb/broker/internal/kafka/conn"
	"github.com/ebb/ebb/broker/internal/kafka/lookup"
	"github.com/ebb/ebb/broker/internal/kafka/moveon"
	"github.com/ebb/ebb/broker/internal/kafka/shape"
	"github.com/ebb/ebb/internal/buffer"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/record"
	"github.com/ebb/ebb/replication"
	"github.com/ebb/ebb/storage"
)

// perProduced is the memory of one partition of a Produce request, whose answer may carry a message.
const perProduced = 1024

// writer is what Produce needs of a partition that this node leads.
type writer interface {
	Offsets() (replication.Offsets, error)
	KnowsProducer(id int64) bool
	NeedsAdmission(record.Batch) bool
	Produce(context.Context, replication.Produced) (replication.Write, error)
}

// admitter asks a transaction's coordinator.
type admitter = func(context.Context, txn.Admit) txn.Admission

// Produce appends batches. A request is parsed, each batch is checked, admitted to its transaction, and then
// appended, held or forwarded, and the reply waits for the replicas. Each of those steps has a file.
type Produce struct {
	*Partitions
	storage *storage.Engine
	memory  *conn.Memory
	// writer waits for a partition that this node leads.
	writer func(ctx context.Context, arrived time.Time, id ids.Partition) (writer, error)
	admit  admitter

	gaps gaps
	// outages takes the place of stalls for the lines that are never hurried, and so has only what outlasted a whole hold.
	outages stalls
	times   *latencies
}

// NewProduce returns the one that all connections of a node share.
func NewProduce(partitions *Partitions, engine *storage.Engine, memory *conn.Memory, admit admitter) *Produce {
	return &Produce{
		Partitions: partitions,
		storage:    engine,
		memory:     memory,
		writer: func(ctx context.Context, arrived time.Time, id ids.Partition) (writer, error) {
			return partitions.replicas.Writer(ctx, arrived, id)
		},
		admit: admit,
		times: newLatencies(),
	}
}

// Handler gives each connection that produces a worker, which keeps its held batches.
func (p *Produce) Handler() conn.Handler {
	partitions := shape.List(perProduced, shape.SentError, shape.Int32, shape.Batch)
	return conn.Handler{
		Shape: shape.Struct(
			shape.Since(3, shape.Text), // transactional id
			shape.Int16,                // acks
			shape.Int32,                // timeout
			shape.List(shape.PerPartition, topicNameOrID(), partitions),
		),
		NewWorker: func(stop context.CancelCauseFunc) conn.Worker {
			return &producer{api: p, stop: stop, holds: holds{budget: p.memory.Requests}}
		},
		Pipelined:    true,
		InPlace:      true,
		TakesCrossed: true,
	}
}

// P99 is the 99th percentile of the time from a request to its answer, over the last second or two. It is 0 if there was none.
func (p *Produce) P99() time.Duration { return p.times.p99(time.Now()) }

// producer serves the Produce requests of one connection.
type producer struct {
	api   *Produce
	stop  context.CancelCauseFunc
	holds holds
	// heldUnacknowledged says that a batch with acks=0 was held.
	heldUnacknowledged bool
}

// Serve appends every batch before the connection's next request is read, or
// puts it in line if its partition is held. The wait for the disk and the replicas is left to the reply.
func (w *producer) Serve(ctx context.Context, call conn.Call) (conn.Reply, error) {
	p, err := parseProduce(call.Request)
	if err != nil {
		return nil, err
	}
	if call.Crossed && p.acks != 0 && !p.fromKafkaJS() {
		return nil, nil // Its client will send it again.
	}
	p.begin(ctx, w.api)
	p.holds = &w.holds
	p.client = call.Caller.Client
	p.listener = call.Caller.Listener
	p.client.Produced(p.acks != 0)
	p.appendAll(ctx, call)

	if p.acks != 0 && !call.Crossed {
		return p, nil
	}
	if !p.anyHeld {
		return nil, p.finishUnacknowledged()
	}
	w.heldUnacknowledged = true
	w.holds.running.Go(func() {
		if err := p.finishUnacknowledged(); err != nil {
			w.stop(err)
		}
	})
	return nil, nil
}

func (w *producer) Hurry() { w.holds.hurry() }

// Linger is for a producer with acks=0, which may hang up as soon as it has written.
func (w *producer) Linger() {
	if w.heldUnacknowledged {
		w.holds.running.Wait()
	}
}

func (w *producer) Wait() { w.holds.running.Wait() }

// production is a Produce request, from its appends to its answer.
type production struct {
	version         int16
	transactionalID *string
	acks            int16
	timeoutMillis   int32
	topics          []producedTopic
	batches         []producedBatch // of all topics, in order

	api *Produce
	// client is nil for a request that another node has forwarded.
	client   *moveon.Client
	listener string
	arrived  time.Time
	// bounded ends with the time that the request names.
	bounded context.Context
	cancel  context.CancelFunc

	holds *holds
	// held counts the batches that wait in a line, and anyHeld says that some did.
	held    sync.WaitGroup
	anyHeld bool
	// recordErrors is how many bad records the answer names, and recordMemory pays for that.
	recordErrors int
	recordMemory []*conn.Lease
}

// begin starts the time of a request that has been parsed.
func (p *production) begin(ctx context.Context, api *Produce) {
	p.api = api
	p.arrived = time.Now()
	p.bounded, p.cancel = conn.Within(ctx, p.timeoutMillis)
}

type producedTopic struct {
	ref     lookup.Topic
	batches int
}

type producedBatch struct {
	topic int // index into topics
	index int32
	raw   []byte // part of the frame, until it is appended
	// memory is the frame's, or nil if raw lies elsewhere. The log then copies it.
	memory *buffer.Shared

	id        ids.Partition
	stampTime bool  // the topic has LogAppendTime
	line      *line // set if the batch was held
	// forwarded says that another node has written the batch, and hinted that the answer is to name the leader.
	forwarded, hinted bool
	// admitted is the serial of the transaction that the batch may begin.
	admitted   record.Serial
	bad        []record.BadRecord
	write      replication.Write
	appendTime int64
	logStart   ids.Offset
	err        error
}

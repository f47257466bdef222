package records

import (
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/kafka/access"
	"github.com/ebb/ebb/broker/internal/kafka/codes"
	"github.com/ebb/ebb/broker/internal/kafka/conn"
	"github.com/ebb/ebb/broker/internal/kafka/fetchsession"
	"github.com/ebb/ebb/broker/internal/kafka/shape"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/logstate"
	"github.com/ebb/ebb/internal/record"
	"github.com/ebb/ebb/replication"
)

const (
	// maxFetchBytes bounds the records in one response. Larger responses read no faster, and consumers rotate their partitions.
	maxFetchBytes = 16 << 20
	// maxPartitionFetchBytes is the same for one partition: four times what clients ask for by default.
	maxPartitionFetchBytes = 4 << 20
	// perFetched is the memory of one topic or partition of a request.
	perFetched = 384
)

// Fetch reads records, and waits for them if there are too few. fetchinsession.go has what a
// fetch session adds to that, and fetchrack.go what a client's rack does.
type Fetch struct {
	*Partitions
	// MaxWait bounds the wait that a client may ask for.
	MaxWait time.Duration
	// Quiescing is closed when fetches are to wait no longer.
	Quiescing <-chan struct{}
}

// Handler has a reply of its own, which sends records from where they were read.
func (h *Fetch) Handler() conn.Handler {
	partitions := shape.List(perFetched,
		shape.KeptError,
		shape.Int32,                  // index
		shape.Since(9, shape.Int32),  // leader epoch
		shape.Int64,                  // offset
		shape.Since(12, shape.Int32), // last fetched epoch
		shape.Since(5, shape.Int64),  // log start
		shape.Int32,                  // max bytes
	)
	forgotten := shape.List(perFetched, topicNameOrID(), shape.Values(shape.PerReplica, shape.Int32))
	return conn.Handler{
		Shape: shape.Struct(
			shape.Until(14, shape.Int32),          // replica id
			shape.Int32, shape.Int32, shape.Int32, // max wait, min bytes, max bytes
			shape.Int8,                  // isolation level
			shape.Since(7, shape.Int64), // session id and epoch
			shape.List(perFetched, topicNameOrID(), partitions),
			shape.Since(7, forgotten),
			shape.Since(11, shape.Text), // rack
		),
		Serve: h.serve,
		// The only response that goes through Call.Answer refuses a session, and lists no partitions.
		FirstCode: func(resp kmsg.Response) int16 { return resp.(*kmsg.FetchResponse).ErrorCode },
	}
}

// fetching is a Fetch request, from the finding of its partitions to its answer.
type fetching struct {
	api    *Fetch
	caller access.Caller
	req    *kmsg.FetchRequest
	// session is nil for a request that has none.
	session *fetchsession.Session
	// inRack says that this node may serve the client as a follower.
	inRack bool
	// parts are the request's partitions, in order. In a session they are those that are due, and more may join them.
	parts             []fetchPart
	arrived, deadline time.Time
	bytes             int // of records that were found
	// unfit counts bytes that were read and did not fit. They use up the response's
	// limit too, or a full response would go on to read a batch of every partition.
	unfit int
}

type fetchPart struct {
	key fetchsession.Key
	located
	// shownEpoch is the leader epoch as the client gave it.
	shownEpoch int32
	// referredTo is the node that the client should ask instead, or NoNode.
	referredTo ids.Node
	// asFollower says that the reader is a follower's.
	asFollower bool

	from     ids.Offset
	maxBytes int

	// A request that waits for MinBytes holds no records, only how far it has counted.
	next  ids.Offset
	bytes int

	offsets replication.Offsets
	records record.Batches
	// aborts are those that overlap the records, for a client that asks for them.
	aborts []logstate.Abort

	// offloaded says that the records are only in the shared store, and loaded is what came from there.
	offloaded    bool
	loaded       record.Batches
	loadedAborts []logstate.Abort
}

// serve finds the partitions, and leaves the reading to the reply.
func (h *Fetch) serve(ctx context.Context, call conn.Call) (conn.Reply, error) {
	req, err := conn.Decode[*kmsg.FetchRequest](call.Request)
	if err != nil {
		return nil, err
	}
	count := fetchsession.Count(req)
	if count > maxPartitionsPerRequest {
		return nil, tooManyPartitions(call.Key)
	}
	now := time.Now()
	session, refusal := h.sessions.Begin(call.Caller.Identity(), req, now)
	if refusal != nil {
		resp := &kmsg.FetchResponse{Version: req.Version, ErrorCode: refusal.Code}
		return call.Answer(resp), nil //nolint:nilerr // The refusal is in the answer, and an error would close the connection.
	}
	wait := min(time.Duration(req.MaxWaitMillis)*time.Millisecond, h.MaxWait)
	f := &fetching{api: h, caller: call.Caller, req: req, session: session, arrived: now, deadline: now.Add(wait)}
	f.inRack = h.servesRack(req.Rack)
	if session != nil {
		f.beginInSession(ctx)
		return f, nil
	}
	f.parts = make([]fetchPart, 0, count)
	for ask := range fetchsession.Asks(req) {
		f.parts = append(f.parts, newFetchPart(ask))
	}
	f.locate(ctx, 0)
	return f, nil
}

func newFetchPart(ask fetchsession.Ask) fetchPart {
	return fetchPart{
		key:        ask.Key,
		shownEpoch: ask.Epoch,
		from:       ask.Offset,
		next:       ask.Offset,
		maxBytes:   min(max(int(ask.MaxBytes), 0), maxPartitionFetchBytes),
		referredTo: ids.NoNode,
	}
}

// locate finds the readers of the parts from an index on, or where else their client should ask.
func (f *fetching) locate(ctx context.Context, first int) {
	find := f.api.finder(f.caller, access.Read)
	find.arrived = f.arrived
	added := f.parts[first:]
	for i := range added {
		p := &added[i]
		p.located = find.locate(ctx, p.key.Topic, p.key.Index, p.shownEpoch)
		f.tryAsFollower(f.api.expired, p)
	}
	f.awaitLeaders(ctx, &find, added)
	f.directByRack(ctx, added)
}

// awaitLeaders waits only briefly if a session has other partitions, whose news would wait too.
func (f *fetching) awaitLeaders(ctx context.Context, find *finder, parts []fetchPart) {
	if !slices.ContainsFunc(parts, func(p fetchPart) bool { return p.held }) {
		return
	}
	if f.session != nil && f.session.Size() > len(parts) {
		brief, cancel := context.WithTimeout(ctx, maxHoldOfOthers)
		defer cancel()
		ctx = brief
	}
	find.awaitLeaders(ctx, len(parts), func(i int) *located { return &parts[i].located })
}

func (f *fetching) isolation() replication.Isolation {
	return replication.Isolation(f.req.IsolationLevel)
}

// Ready is false, so that a fetch has the output to itself.
func (f *fetching) Ready() bool { return false }

func (f *fetching) Finish(ctx context.Context, h conn.Header, out *conn.Output) error {
	if f.session != nil {
		defer func() { f.api.sessions.End(f.session, time.Now()) }()
	}
	behind := f.load(ctx, out)
	due := f.gather(ctx, out)
	// What was loaded is not kept through a wait, and a consumer that is so far behind has no need of one.
	if !due && !behind && time.Now().Before(f.deadline) {
		f.park(ctx, out)
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	if handedOver, moved := f.movedFromKafkaJS(); moved {
		return f.sendKafkaJSOn(ctx, handedOver, h, out)
	}
	f.write(h, out)
	f.noteNearby()
	return nil
}

// FirstCode gives the true code, and not what fetchCode makes of it for consumers.
func (f *fetching) FirstCode() int16 {
	for i := range f.parts {
		if err := f.parts[i].err; err != nil {
			return codes.Of(err)
		}
	}
	return 0
}

// park waits until the request is due, and leaves its records gathered.
func (f *fetching) park(ctx context.Context, out *conn.Output) {
	if f.session != nil {
		f.parkOn(ctx, f.session.Woken(), func() []int { return f.takeNews(ctx) }, out)
		return
	}
	readers := replication.NewReadSet()
	defer readers.Close()
	for i := range f.parts {
		readers.Add(f.parts[i].reader)
	}
	f.parkOn(ctx, readers.Woken(), readers.Changed, out)
}

// parkOn is park, given a signal of news and a way to learn which parts have any.
func (f *fetching) parkOn(ctx context.Context, woken <-chan struct{}, changed func() []int, out *conn.Output) {
	timer := time.NewTimer(time.Until(f.deadline))
	defer timer.Stop()

	// The first round sees what arrived before the readers were watched.
	out.DropRecords()
	partial := f.bytes > 0
	due := f.gather(ctx, out)
	for !due {
		out.DropRecords()
		partial = f.bytes > 0
		select {
		case <-woken:
			due = f.gatherFrom(ctx, changed(), out)
		case <-timer.C:
			f.gatherAnew(ctx, out)
			return
		case <-f.api.Quiescing:
			f.gatherAnew(ctx, out)
			return
		case <-ctx.Done():
			return
		}
	}
	// The output lacks the records that earlier rounds have only counted.
	if partial {
		f.gatherAnew(ctx, out)
	}
}

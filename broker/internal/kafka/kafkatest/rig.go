package kafkatest

import (
	"context"
	"encoding/binary"
	"io"
	"log/slog"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/kafka"
	"github.com/ebb/ebb/broker/internal/kafka/access"
	"github.com/ebb/ebb/broker/internal/kafka/admin"
	"github.com/ebb/ebb/broker/internal/kafka/codes"
	"github.com/ebb/ebb/broker/internal/kafka/conn"
	"github.com/ebb/ebb/broker/internal/kafka/fresh"
	"github.com/ebb/ebb/broker/internal/kafka/groups"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/problem"
	"github.com/ebb/ebb/internal/release"
)

// Rig is a server on pipes and a fake clock, with the real table. In place of the real
// handlers, Metadata answers with the names that it was given, and Heartbeat after as
// many seconds as its generation says.
type Rig struct {
	*conn.Server
	T        *testing.T
	Limits   conn.Limits
	Memory   *conn.Memory
	Metadata *fresh.Metadata
	Codes    *codes.Reporter
	Notices  *problem.Notices
	// State is the metadata. A test may replace it before it sends a request.
	State *metadata.State
	// Log is what the server has logged. A test may read it after synctest.Wait.
	Log *strings.Builder
	// Serving has the goroutines that the test waits for at its end.
	Serving sync.WaitGroup
}

// fixedState is a quorum whose state only the test changes.
type fixedState struct {
	fresh.Quorum
	rig *Rig
}

func (f fixedState) State() *metadata.State { return f.rig.State }

func (fixedState) Sync(context.Context) error { return nil }

// WithRig runs a test, and then checks that no memory or connection is left. A nil edit keeps the default limits.
func WithRig(t *testing.T, edit func(*conn.Limits), test func(*Rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, edit)
		t.Cleanup(func() {
			r.Serving.Wait()
			used := r.Memory.Requests.Used() + r.Memory.Decoded.Used() + r.Memory.Responses.Used()
			if used != 0 || r.Connections() != 0 {
				t.Errorf("left over: %d bytes and %d sessions", used, r.Connections())
			}
		})
		test(r)
	})
}

func newRig(t *testing.T, edit func(*conn.Limits)) *Rig {
	log := &strings.Builder{}
	logger := slog.New(slog.NewTextHandler(log, nil))
	r := &Rig{
		T:       t,
		Limits:  conn.DefaultLimits(),
		Codes:   codes.NewReporter(logger),
		Notices: problem.NewNotices(logger),
		State:   &metadata.State{Level: release.Highest},
		Log:     log,
	}
	if edit != nil {
		edit(&r.Limits)
	}
	r.Memory = conn.NewMemory(r.Limits)
	r.Metadata = fresh.New(fixedState{rig: r})
	r.Server = conn.NewServer(conn.Config{
		APIs:     kafka.New(kafka.Config{Metadata: r.Metadata, Notices: r.Notices, Logger: logger}).APIs(),
		Limits:   r.Limits,
		Memory:   r.Memory,
		Metadata: r.Metadata,
		Codes:    r.Codes,
		Notices:  r.Notices,
		Logger:   logger,
	})
	r.Replace(kmsg.Metadata, Answering(admin.Metadata{Cluster: admin.Cluster{Metadata: r.Metadata}}, echoNames))
	r.Replace(kmsg.Heartbeat, conn.Deferred(slowHeartbeat{}))
	return r
}

// Replace gives an API another handler.
func (r *Rig) Replace(key kmsg.Key, h conn.Handler) { r.APIs().Find(key).Handler = h }

// Answering returns a handler that is charged as api is, and answers as the test says.
func Answering[Req kmsg.Request, Resp kmsg.Response](api conn.PlainAPI[Req, Resp], answer func(Req) Resp) conn.Handler {
	return conn.Plain(stub[Req, Resp]{PlainAPI: api, answer: answer})
}

type stub[Req kmsg.Request, Resp kmsg.Response] struct {
	conn.PlainAPI[Req, Resp]
	answer func(Req) Resp
}

func (s stub[Req, Resp]) Answer(_ context.Context, _ access.Caller, req Req) Resp {
	return s.answer(req)
}

func echoNames(req *kmsg.MetadataRequest) *kmsg.MetadataResponse {
	resp := &kmsg.MetadataResponse{}
	for _, topic := range req.Topics {
		if *topic.Topic == "panic" {
			panic("a bug")
		}
		resp.Topics = append(resp.Topics, kmsg.MetadataResponseTopic{Topic: topic.Topic})
	}
	return resp
}

type slowHeartbeat struct{ groups.Heartbeat }

func (slowHeartbeat) Start(ctx context.Context, _ access.Caller, req *kmsg.HeartbeatRequest) conn.Wait {
	due := time.After(time.Duration(req.Generation) * time.Second)
	return func() kmsg.Response {
		select {
		case <-due:
		case <-ctx.Done():
		}
		return &kmsg.HeartbeatResponse{}
	}
}

// Dial returns the client's end of a new connection.
func (r *Rig) Dial() net.Conn {
	client, server := net.Pipe()
	r.Serving.Go(func() { r.Serve(r.T.Context(), server, nil, conn.Entrance{}) })
	synctest.Wait()
	return client
}

// Send writes in the background, since a pipe has no buffer.
func (r *Rig) Send(c net.Conn, frames ...[]byte) {
	r.Serving.Go(func() { _, _ = c.Write(slices.Concat(frames...)) }) // the answer tells
	synctest.Wait()
}

// HungUp is what NextAnswer returns for a closed connection.
const HungUp = -1

// NextAnswer returns the next correlation id.
func NextAnswer(c net.Conn) int32 {
	var head struct{ Size, CorrelationID int32 }
	if binary.Read(c, binary.BigEndian, &head) != nil {
		return HungUp
	}
	if _, err := io.CopyN(io.Discard, c, int64(head.Size-4)); err != nil {
		return HungUp
	}
	return head.CorrelationID
}

// Expect checks the next answers, and how long they take.
func (r *Rig) Expect(c net.Conn, least, most time.Duration, want ...int32) {
	r.T.Helper()
	start := time.Now()
	for _, id := range want {
		if got := NextAnswer(c); got != id {
			r.T.Fatalf("got answer %d, want %d", got, id)
		}
	}
	if took := time.Since(start); took < least || took > most {
		r.T.Fatalf("it took %v, want %v to %v", took, least, most)
	}
}

// Quick is a request that is answered at once.
func Quick(id int32) []byte { return FrameOf(&kmsg.ApiVersionsRequest{}, id) }

// Slow is a request that is answered after so many seconds.
func Slow(id, seconds int32) []byte { return FrameOf(&kmsg.HeartbeatRequest{Generation: seconds}, id) }

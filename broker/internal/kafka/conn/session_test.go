package kafka

import (
	"context"
	"encoding/binary"
	"io"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/problem"
)

// rig is a server on pipes and a fake clock. In place of the real handlers,
// Metadata answers with the names that it was given, and Heartbeat after as
// many seconds as its generation says.
type rig struct {
	*Server
	t       *testing.T
	serving sync.WaitGroup
}

// fixedState is metadata that never changes.
type fixedState struct {
	Metadata
	state *metadata.State
}

func (f fixedState) State() *metadata.State { return f.state }

func withRig(t *testing.T, edit func(*limits), test func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		l := defaultLimits()
		if edit != nil {
			edit(&l)
		}
		logger := slog.New(slog.DiscardHandler)
		cfg := Config{Metadata: fixedState{state: &metadata.State{}}, Notices: problem.NewNotices(logger), Logger: logger}
		r := &rig{Server: newServer(cfg, l), t: t}
		r.endpoints[kmsg.Metadata].handler = plain(func(_ *session, _ context.Context, req *kmsg.MetadataRequest) *kmsg.MetadataResponse {
			resp := &kmsg.MetadataResponse{}
			for _, topic := range req.Topics {
				if *topic.Topic == "panic" {
					panic("a bug")
				}
				resp.Topics = append(resp.Topics, kmsg.MetadataResponseTopic{Topic: topic.Topic})
			}
			return resp
		})
		r.endpoints[kmsg.Heartbeat].serve = func(_ *session, ctx context.Context, raw request) (reply, error) {
			req, err := raw.decode()
			due := time.After(time.Duration(req.(*kmsg.HeartbeatRequest).Generation) * time.Second)
			return awaited(func() kmsg.Response {
				select {
				case <-due:
				case <-ctx.Done():
				}
				return &kmsg.HeartbeatResponse{}
			}), err
		}
		t.Cleanup(func() {
			r.serving.Wait()
			if used := r.requests.used + r.decoded.used + r.responses.used; used != 0 || len(r.sessions) != 0 {
				t.Errorf("left over: %d bytes and %d sessions", used, len(r.sessions))
			}
		})
		test(r)
	})
}

func (r *rig) dial() net.Conn {
	client, server := net.Pipe()
	r.serving.Go(func() { r.Serve(r.t.Context(), server, nil) })
	synctest.Wait()
	return client
}

// send writes in the background, since a pipe has no buffer.
func (r *rig) send(conn net.Conn, frames ...[]byte) {
	r.serving.Go(func() { _, _ = conn.Write(slices.Concat(frames...)) }) // the answer tells
	synctest.Wait()
}

const hungUp = -1

// answer returns the next correlation id.
func answer(conn net.Conn) int32 {
	var head struct{ Size, CorrelationID int32 }
	if binary.Read(conn, binary.BigEndian, &head) != nil {
		return hungUp
	}
	if _, err := io.CopyN(io.Discard, conn, int64(head.Size-4)); err != nil {
		return hungUp
	}
	return head.CorrelationID
}

// expect checks the next answers, and how long they take.
func (r *rig) expect(conn net.Conn, least, most time.Duration, want ...int32) {
	r.t.Helper()
	start := time.Now()
	for _, id := range want {
		if got := answer(conn); got != id {
			r.t.Fatalf("got answer %d, want %d", got, id)
		}
	}
	if took := time.Since(start); took < least || took > most {
		r.t.Fatalf("it took %v, want %v to %v", took, least, most)
	}
}

func quick(id int32) []byte { return frameOf(&kmsg.ApiVersionsRequest{}, id) }

func slow(id, seconds int32) []byte { return frameOf(&kmsg.HeartbeatRequest{Generation: seconds}, id) }

// bulky is a request, with an answer, of about kib KiB.
func bulky(id int32, kib int) []byte {
	return frameOf(&kmsg.MetadataRequest{Topics: slices.Repeat([]kmsg.MetadataRequestTopic{{Topic: new(strings.Repeat("x", 1022))}}, kib)}, id)
}

func TestWaitsOverlapAndAnswersKeepTheirOrder(t *testing.T) {
	withRig(t, nil, func(r *rig) {
		conn := r.dial()
		r.send(conn, slow(1, 1), slow(2, 5), slow(3, 2), quick(4), bulky(5, 100), slow(6, 0))
		r.expect(conn, time.Second, time.Second, 1)
		r.expect(conn, 4*time.Second, 4*time.Second, 2, 3, 4, 5, 6)
	})
}

func TestBadFrameEndsOnlyItsConnection(t *testing.T) {
	edited := func(at int, b ...byte) []byte { return slices.Replace(bulky(2, 1), at, at+len(b), b...) }
	for name, frame := range map[string][]byte{
		"negative size":   edited(0, 0xff),
		"too small":       edited(0, 0, 0, 0, 7),
		"too large":       edited(0, 1)[:prefixSize],
		"unknown API":     edited(4, 0x7f),
		"negative API":    edited(4, 0xff),
		"unknown version": edited(6, 0x7f),
		"long client id":  edited(12, 0x7f),
		"body cut short":  edited(18, 0, 0, 0, 9),
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, nil, func(r *rig) {
				conn, other := r.dial(), r.dial()
				r.send(conn, slow(1, 1), frame)
				r.expect(conn, time.Second, time.Second, 1, hungUp)
				r.send(other, quick(1))
				r.expect(other, 0, 0, 1)
			})
		})
	}
}

func TestSilentClientsAreClosed(t *testing.T) {
	withRig(t, nil, func(r *rig) {
		r.expect(r.dial(), r.limits.idle, r.limits.idle, hungUp)

		stalled := r.dial()
		r.send(stalled, bulky(1, 100)[:50<<10])
		r.expect(stalled, r.limits.transfer, r.limits.transfer, hungUp)

		deaf := r.dial()
		r.send(deaf, quick(1))
		time.Sleep(r.limits.transfer + time.Second)
		r.expect(deaf, 0, 0, hungUp)

		waiting := r.dial()
		r.send(waiting, slow(1, 3600))
		r.expect(waiting, time.Hour, time.Hour, 1)
	})
}

func TestTricklingClientsClaimNoMemory(t *testing.T) {
	withRig(t, func(l *limits) { l.requestBytes = 4 << 20 }, func(r *rig) {
		for range 20 {
			r.send(r.dial(), bulky(1, 200)[:100])
		}
		conn := r.dial()
		r.send(conn, bulky(1, 200))
		r.expect(conn, 0, 0, 1)
	})
}

func TestStalledSendersAreEvicted(t *testing.T) {
	withRig(t, func(l *limits) { l.requestBytes = 4 << 20 }, func(r *rig) {
		for range 20 {
			r.send(r.dial(), bulky(1, 250)[:100<<10])
		}
		conn := r.dial()
		r.send(conn, quick(1), bulky(2, 100))
		r.expect(conn, 0, 0, 1)
		r.expect(conn, r.limits.grace, 2*r.limits.grace, 2)
	})
}

func TestClientsThatNeverReadAreEvicted(t *testing.T) {
	withRig(t, func(l *limits) { l.responseBytes = 1 << 20 }, func(r *rig) {
		deaf := r.dial()
		r.send(deaf, bulky(1, 1100))
		producer, conn := r.dial(), r.dial()
		r.send(producer, slow(1, 0))
		r.expect(producer, 0, 0, 1)
		r.send(conn, bulky(1, 100))
		r.expect(conn, r.limits.grace, 2*r.limits.grace, 1)
		r.expect(deaf, 0, 0, hungUp)
	})
}

func TestConnectionLimit(t *testing.T) {
	withRig(t, func(l *limits) { l.connections = 2 }, func(r *rig) {
		quiet, busy := r.dial(), r.dial()
		r.expect(r.dial(), 0, 0, hungUp)

		time.Sleep(r.limits.crowdedIdle)
		r.send(busy, quick(1))
		r.expect(busy, 0, 0, 1)
		late := r.dial()
		r.send(late, quick(1))
		r.expect(late, 0, 0, 1)
		r.expect(quiet, 0, 0, hungUp)
		if got, want := r.Clients(), []api.Client{{ClientID: "test", Connections: 2}}; !slices.Equal(got, want) {
			r.t.Errorf("clients: got %v, want %v", got, want)
		}
	})
}

func TestQuiesceWaitsForWhatIsInFlight(t *testing.T) {
	withRig(t, nil, func(r *rig) {
		conn := r.dial()
		r.send(conn, slow(1, 3))
		r.serving.Go(func() { answer(conn) })
		start := time.Now()
		r.Quiesce(r.t.Context())
		if took := time.Since(start).Round(time.Second); took != 3*time.Second {
			r.t.Errorf("it took %v", took)
		}
	})
}

func TestLatenciesAreForgotten(t *testing.T) {
	l, now := newLatencies(), time.Now()
	for i := range 200 {
		l.record(now, time.Duration(i+1)*time.Millisecond)
	}
	if got := l.p99(now.Add(latencyWindow)); got < 196*time.Millisecond || got > 200*time.Millisecond {
		t.Errorf("p99 is %v, want about 198ms", got)
	}
	if got := l.p99(now.Add(2 * latencyWindow)); got != 0 {
		t.Errorf("later, p99 is %v", got)
	}
}

func TestConnectionsFitTheDescriptorLimit(t *testing.T) {
	withRig(t, nil, func(r *rig) {
		r.LimitConnections(func() int { return 1 })
		first := r.dial()
		r.expect(r.dial(), 0, 0, hungUp)
		r.send(first, quick(1))
		r.expect(first, 0, 0, 1)
		if got := r.cfg.Notices.List(); len(got) != 1 || got[0].Code != api.Exhausted || !strings.Contains(got[0].What, "open files") {
			t.Errorf("the notices are %+v", got)
		}
		time.Sleep(2 * crowdedFor)
		r.cfg.Notices.WithdrawLapsed()
		if got := r.cfg.Notices.List(); len(got) > 0 {
			t.Errorf("later the notices are %+v", got)
		}
	})
}

func TestPanicInAHandlerEndsTheProcess(t *testing.T) {
	const inChild = "EBBTEST_PANIC"
	if os.Getenv(inChild) == "" {
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
		child.Env = append(os.Environ(), inChild+"=1")
		if out, err := child.CombinedOutput(); err == nil || !strings.Contains(string(out), "panic: a bug") {
			t.Fatalf("%v: %s", err, out)
		}
		return
	}
	withRig(t, nil, func(r *rig) {
		conn := r.dial()
		r.send(conn, frameOf(&kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: new("panic")}}}, 1))
		answer(conn)
	})
}

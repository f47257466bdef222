package conn_test

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/kafka/conn"
	"github.com/ebb/ebb/broker/internal/kafka/kafkatest"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/release"
)

// These tests run on the rig's clock, so their times are exact.

const quotaRate = 100_000

// limited is a rig with a quota. Its Produce writes nothing, and its Fetch has endless batches of one size. Both count their bytes.
type limited struct {
	*kafkatest.Rig
	moved atomic.Int64
	batch int
	// offloaded has its Fetch read as from a shared store.
	offloaded bool
}

func withQuota(t *testing.T, test func(*limited)) {
	kafkatest.WithRig(t, nil, func(r *kafkatest.Rig) {
		l := &limited{Rig: r, batch: 1000}
		r.State = &metadata.State{Level: release.Highest, Quotas: []metadata.Quota{
			{Subject: metadata.Subject{User: "ANONYMOUS", ClientID: "test"}, Produce: quotaRate, Consume: quotaRate},
		}}
		none := func(kmsg.Response) int16 { return 0 }
		r.Replace(kmsg.Produce, conn.Handler{Shape: r.APIs().Find(kmsg.Produce).Shape, Serve: l.produce, FirstCode: none, Pipelined: true, InPlace: true})
		r.Replace(kmsg.Fetch, conn.Handler{Serve: l.fetch, FirstCode: none})
		test(l)
	})
}

func (l *limited) produce(_ context.Context, call conn.Call) (conn.Reply, error) {
	l.moved.Add(int64(call.Size))
	req, err := conn.Decode[*kmsg.ProduceRequest](call.Request)
	call.Caller.Client.NoteVersions(3)
	call.Caller.Client.Produced(req.Acks != 0)
	if err != nil || req.Acks == 0 {
		return nil, err
	}
	return call.Answer(&kmsg.ProduceResponse{Version: call.Version}), nil
}

func (l *limited) fetch(_ context.Context, call conn.Call) (conn.Reply, error) {
	req, err := conn.Decode[*kmsg.FetchRequest](call.Request)
	return endlessFetch{l, int(req.MaxBytes)}, err
}

// endlessFetch finds nothing if it may take no bytes.
type endlessFetch struct {
	*limited
	maxBytes int
}

func (endlessFetch) Ready() bool      { return false }
func (endlessFetch) FirstCode() int16 { return 0 }

func (f endlessFetch) Finish(ctx context.Context, h conn.Header, out *conn.Output) (err error) {
	var records []byte
	size := max(f.maxBytes/f.batch, 1) * f.batch
	if f.offloaded {
		records, err = loadSlowly(ctx, out, size)
	} else if f.maxBytes > 0 {
		records, err = out.Room(ctx, size)
		if records != nil {
			time.Sleep(time.Millisecond) // Others could begin to read meanwhile.
			records = records[:size]
		}
	}
	f.moved.Add(int64(len(records)))
	out.Bytes = append(conn.AppendResponseHeader(out.Bytes, h), 0, 0, 0, 0)
	out.AddRecords(records)
	conn.SetFrameSize(out.Bytes, out.Size())
	return err
}

func loadSlowly(ctx context.Context, out *conn.Output, size int) ([]byte, error) {
	if !out.AwaitQuota(ctx) {
		return nil, nil
	}
	granted, err := out.Reserve(ctx, size)
	if !granted {
		return nil, err
	}
	time.Sleep(time.Second)
	return make([]byte, size), nil
}

func producing(version, acks int16, bytes int) *kmsg.ProduceRequest {
	partitions := []kmsg.ProduceRequestTopicPartition{{Records: make([]byte, bytes)}}
	return &kmsg.ProduceRequest{Version: version, Acks: acks, TimeoutMillis: 30_000, Topics: []kmsg.ProduceRequestTopic{{Partitions: partitions}}}
}

// pauseIn reads an answer, and returns the pause that it names.
func pauseIn(c net.Conn, req kmsg.Request) (time.Duration, error) {
	var head struct{ Size, CorrelationID int32 }
	if err := binary.Read(c, binary.BigEndian, &head); err != nil {
		return 0, err
	}
	body := make([]byte, head.Size-4)
	if _, err := io.ReadFull(c, body); err != nil {
		return 0, err
	}
	if req.IsFlexible() {
		body = body[1:]
	}
	resp := req.ResponseKind()
	_ = resp.ReadFrom(body) // A Fetch has only its first field.
	millis, _ := resp.(kmsg.ThrottleResponse).Throttle()
	return time.Duration(millis) * time.Millisecond, nil
}

// ask returns how long the answer took, and the pause that it names.
func (l *limited) ask(c net.Conn, req kmsg.Request) (took, pause time.Duration) {
	began := time.Now()
	l.Send(c, kafkatest.FrameOf(req, 1))
	pause, err := pauseIn(c, req)
	if err != nil {
		l.T.Fatal(err)
	}
	return time.Since(began), pause
}

// flood repeats a request until the connection ends. A polite client waits for each answer, and pauses as it is told.
func (l *limited) flood(req kmsg.Request, polite bool) {
	c, frame := l.Dial(), kafkatest.FrameOf(req, 1)
	if !polite {
		l.Serving.Go(func() { _, _ = io.Copy(io.Discard, c) })
	}
	l.Serving.Go(func() {
		for {
			if _, err := c.Write(frame); err != nil {
				return
			}
			if polite {
				pause, _ := pauseIn(c, req) // The next write fails too.
				time.Sleep(pause)
			}
		}
	})
}

func TestALimitHoldsWithinATenthFromTheFirstSecond(t *testing.T) {
	for name, c := range map[string]struct {
		req   kmsg.Request
		batch int
	}{
		"small writes":  {req: producing(12, -1, 2000)},
		"large writes":  {req: producing(7, 1, quotaRate)},
		"acks=0":        {req: producing(12, 0, 20_000)},
		"large fetches": {&kmsg.FetchRequest{Version: 17, MaxBytes: 50 << 20}, 1000},
		"old fetches":   {&kmsg.FetchRequest{Version: 4, MaxBytes: 50 << 20}, 1000},
		"large batches": {&kmsg.FetchRequest{Version: 12, MaxBytes: 1 << 20}, quotaRate * 7 / 10},
	} {
		for _, connections := range []int{1, 16} {
			for _, polite := range []bool{false, true} {
				if name == "acks=0" && polite {
					continue // It hears nothing.
				}
				t.Run(fmt.Sprintf("%s, %d connections, polite %v", name, connections, polite), func(t *testing.T) {
					withQuota(t, func(l *limited) {
						l.batch = c.batch
						for range connections {
							l.flood(c.req, polite)
						}
						for window := range 3 {
							time.Sleep(10 * time.Second)
							if moved := l.moved.Swap(0); moved < 9*quotaRate || moved > 11*quotaRate {
								l.T.Errorf("%d bytes in window %d", moved, window)
							}
						}
					})
				})
			}
		}
	}
}

func TestSlowLoadsShareALimitAndDoNotWaitForEachOther(t *testing.T) {
	withQuota(t, func(l *limited) {
		l.offloaded = true
		for range 16 {
			l.flood(&kmsg.FetchRequest{Version: 17, MaxBytes: quotaRate / 5}, false)
		}
		time.Sleep(20 * time.Second)
		if moved := l.moved.Load(); moved < 18*quotaRate || moved > 22*quotaRate {
			l.T.Errorf("%d bytes in 20 s", moved)
		}
	})
}

func TestAClientWithinItsQuotaNeverPauses(t *testing.T) {
	withQuota(t, func(l *limited) {
		c := l.Dial()
		for range 50 {
			for _, req := range []kmsg.Request{producing(12, -1, quotaRate/11), &kmsg.FetchRequest{Version: 17, MaxBytes: quotaRate / 11}} {
				if took, pause := l.ask(c, req); took > time.Millisecond || pause != 0 {
					l.T.Fatalf("%T took %v, and names a pause of %v", req, took, pause)
				}
			}
			time.Sleep(100 * time.Millisecond)
		}
	})
}

func TestAWriteIsHeldForLessThanItsClientWaits(t *testing.T) {
	for timeout, want := range map[int32]time.Duration{0: 5 * time.Second, 10_000: 8 * time.Second, 120_000: 20 * time.Second} {
		for _, version := range []int16{3, 13} {
			withQuota(t, func(l *limited) {
				req := producing(version, -1, 50*quotaRate)
				req.TimeoutMillis, req.TransactionID = timeout, new("id")
				if took, pause := l.ask(l.Dial(), req); took != want || pause != want {
					l.T.Errorf("with a timeout of %d ms it is held for %v, and told to pause for %v", timeout, took, pause)
				}
			})
		}
	}
}

func TestAFetchInDebtComesBackEmptyAndAnIdleOneIsNotThrottled(t *testing.T) {
	withQuota(t, func(l *limited) {
		l.batch = 30 * quotaRate
		req := &kmsg.FetchRequest{Version: 17, MaxBytes: 1}
		if took, pause := l.ask(l.Dial(), req); took > time.Millisecond || pause != 4*time.Second {
			l.T.Errorf("the first took %v, and names a pause of %v", took, pause)
		}
		if took, pause := l.ask(l.Dial(), req); took != 4*time.Second || pause != 4*time.Second || l.moved.Load() != int64(l.batch) {
			l.T.Errorf("the second took %v, and names a pause of %v, after %d bytes", took, pause, l.moved.Load())
		}
		if took, pause := l.ask(l.Dial(), &kmsg.FetchRequest{Version: 17}); took != 0 || pause != 0 {
			l.T.Errorf("one that finds nothing took %v, and names a pause of %v", took, pause)
		}
	})
}

func TestAPausedConnectionHoldsNoMemoryAndIsNotSilent(t *testing.T) {
	withQuota(t, func(l *limited) {
		c := l.Dial()
		l.Send(c, kafkatest.FrameOf(producing(12, -1, 50*quotaRate), 1))
		time.Sleep(15 * time.Second)
		l.CloseSilent(10 * time.Second)
		synctest.Wait()
		if used := l.Memory.Requests.Used(); used != 0 {
			l.T.Errorf("it holds %d bytes", used)
		}
		l.Expect(c, 5*time.Second, 5*time.Second, 1)
	})
}

func TestAPauseEndsForAStop(t *testing.T) {
	for name, c := range map[string]struct {
		acks int16
		stop func(*conn.Server)
		ends bool
	}{
		"leave":             {1, (*conn.Server).Leave, true},
		"leave with acks=0": {0, (*conn.Server).Leave, false},
		"close with acks=0": {0, (*conn.Server).CloseAll, true},
	} {
		withQuota(t, func(l *limited) {
			client := l.Dial()
			l.Send(client, kafkatest.FrameOf(producing(12, c.acks, 1), 1), kafkatest.FrameOf(producing(12, c.acks, 50*quotaRate), 2))
			l.Serving.Go(func() { _, _ = io.Copy(io.Discard, client) })
			time.Sleep(time.Second)
			c.stop(l.Server)
			time.Sleep(200 * time.Millisecond)
			if ended := l.moved.Load() > quotaRate; ended != c.ends {
				l.T.Errorf("%s: the pause has ended: %v", name, ended)
			}
		})
	}
}

func TestOnlyAWriteThatWasHeldIsSpread(t *testing.T) {
	withQuota(t, func(l *limited) {
		var spread time.Duration
		serve := func(ctx context.Context, call conn.Call) (conn.Reply, error) {
			began := time.Now()
			call.Spread(ctx, call.Size/2)
			spread = time.Since(began).Round(10 * time.Millisecond)
			return l.produce(ctx, call)
		}
		h := l.APIs().Find(kmsg.Produce).Handler
		h.Serve = serve
		l.Replace(kmsg.Produce, h)
		c := l.Dial()
		for _, step := range []struct {
			bytes   int
			timeout int32
			want    time.Duration
		}{{quotaRate / 10, 30_000, 0}, {4 * quotaRate, 30_000, 500 * time.Millisecond}, {4 * quotaRate, 1000, 50 * time.Millisecond}} {
			req := producing(9, -1, step.bytes)
			req.TimeoutMillis = step.timeout
			l.ask(c, req)
			if spread != step.want {
				t.Errorf("half of %d bytes with a timeout of %d ms take %v, want %v", step.bytes, step.timeout, spread, step.want)
			}
		}
	})
}

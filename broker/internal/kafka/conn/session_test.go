package conn_test

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/kafka/conn"
	"github.com/ebb/ebb/broker/internal/kafka/kafkatest"
	"github.com/ebb/ebb/client/api"
)

// bulky is a request, with an answer, of about kib KiB.
func bulky(id int32, kib int) []byte {
	return kafkatest.FrameOf(&kmsg.MetadataRequest{Topics: slices.Repeat([]kmsg.MetadataRequestTopic{{Topic: new(strings.Repeat("x", 1022))}}, kib)}, id)
}

func TestWaitsOverlapAndAnswersKeepTheirOrder(t *testing.T) {
	kafkatest.WithRig(t, nil, func(r *kafkatest.Rig) {
		c := r.Dial()
		r.Send(c, kafkatest.Slow(1, 1), kafkatest.Slow(2, 5), kafkatest.Slow(3, 2), kafkatest.Quick(4), bulky(5, 100), kafkatest.Slow(6, 0))
		r.Expect(c, time.Second, time.Second, 1)
		r.Expect(c, 4*time.Second, 4*time.Second, 2, 3, 4, 5, 6)
	})
}

func TestBadFrameEndsOnlyItsConnection(t *testing.T) {
	edited := func(at int, b ...byte) []byte { return slices.Replace(bulky(2, 1), at, at+len(b), b...) }
	for name, frame := range map[string][]byte{
		"negative size":   edited(0, 0xff),
		"too small":       edited(0, 0, 0, 0, 7),
		"too large":       edited(0, 1)[:conn.PrefixSize],
		"unknown API":     edited(4, 0x7f),
		"negative API":    edited(4, 0xff),
		"unknown version": edited(6, 0x7f),
		"long client id":  edited(12, 0x7f),
		"body cut short":  edited(18, 0, 0, 0, 9),
	} {
		t.Run(name, func(t *testing.T) {
			kafkatest.WithRig(t, nil, func(r *kafkatest.Rig) {
				c, other := r.Dial(), r.Dial()
				r.Send(c, kafkatest.Slow(1, 1), frame)
				r.Expect(c, time.Second, time.Second, 1, kafkatest.HungUp)
				r.Send(other, kafkatest.Quick(1))
				r.Expect(other, 0, 0, 1)
			})
		})
	}
}

func TestSilentClientsAreClosed(t *testing.T) {
	kafkatest.WithRig(t, nil, func(r *kafkatest.Rig) {
		r.Expect(r.Dial(), r.Limits.Idle, r.Limits.Idle, kafkatest.HungUp)

		stalled := r.Dial()
		r.Send(stalled, bulky(1, 100)[:50<<10])
		r.Expect(stalled, r.Limits.Transfer, r.Limits.Transfer, kafkatest.HungUp)

		deaf := r.Dial()
		r.Send(deaf, kafkatest.Quick(1))
		time.Sleep(r.Limits.Transfer + time.Second)
		r.Expect(deaf, 0, 0, kafkatest.HungUp)

		waiting := r.Dial()
		r.Send(waiting, kafkatest.Slow(1, 3600))
		r.Expect(waiting, time.Hour, time.Hour, 1)
	})
}

func TestTricklingClientsClaimNoMemory(t *testing.T) {
	kafkatest.WithRig(t, func(l *conn.Limits) { l.RequestBytes = 4 << 20 }, func(r *kafkatest.Rig) {
		for range 20 {
			r.Send(r.Dial(), bulky(1, 200)[:100])
		}
		c := r.Dial()
		r.Send(c, bulky(1, 200))
		r.Expect(c, 0, 0, 1)
	})
}

func TestStalledSendersAreEvicted(t *testing.T) {
	kafkatest.WithRig(t, func(l *conn.Limits) { l.RequestBytes = 4 << 20 }, func(r *kafkatest.Rig) {
		for range 20 {
			r.Send(r.Dial(), bulky(1, 250)[:100<<10])
		}
		c := r.Dial()
		r.Send(c, kafkatest.Quick(1), bulky(2, 100))
		r.Expect(c, 0, 0, 1)
		r.Expect(c, r.Limits.Grace, 2*r.Limits.Grace, 2)
	})
}

func TestClientsThatNeverReadAreEvicted(t *testing.T) {
	kafkatest.WithRig(t, func(l *conn.Limits) { l.ResponseBytes = 1 << 20 }, func(r *kafkatest.Rig) {
		deaf := r.Dial()
		r.Send(deaf, bulky(1, 1100))
		producer, c := r.Dial(), r.Dial()
		r.Send(producer, kafkatest.Slow(1, 0))
		r.Expect(producer, 0, 0, 1)
		r.Send(c, bulky(1, 100))
		r.Expect(c, r.Limits.Grace, 2*r.Limits.Grace, 1)
		r.Expect(deaf, 0, 0, kafkatest.HungUp)
	})
}

func TestConnectionLimit(t *testing.T) {
	kafkatest.WithRig(t, func(l *conn.Limits) { l.Connections = 2 }, func(r *kafkatest.Rig) {
		quiet, busy := r.Dial(), r.Dial()
		r.Expect(r.Dial(), 0, 0, kafkatest.HungUp)

		time.Sleep(r.Limits.CrowdedIdle)
		r.Send(busy, kafkatest.Quick(1))
		r.Expect(busy, 0, 0, 1)
		late := r.Dial()
		r.Send(late, kafkatest.Quick(1))
		r.Expect(late, 0, 0, 1)
		r.Expect(quiet, 0, 0, kafkatest.HungUp)
		if got, want := r.Clients(), []api.Client{{ClientID: "test", Connections: 2}}; !slices.Equal(got, want) {
			r.T.Errorf("clients: got %v, want %v", got, want)
		}
	})
}

func TestConnectionsFitTheDescriptorLimit(t *testing.T) {
	kafkatest.WithRig(t, nil, func(r *kafkatest.Rig) {
		r.LimitConnections(func() int { return 1 })
		first := r.Dial()
		r.Expect(r.Dial(), 0, 0, kafkatest.HungUp)
		r.Send(first, kafkatest.Quick(1))
		r.Expect(first, 0, 0, 1)
		if got := r.Notices.List(); len(got) != 1 || got[0].Code != api.Exhausted || !strings.Contains(got[0].What, "open files") {
			t.Errorf("the notices are %+v", got)
		}
		time.Sleep(2 * conn.CrowdedFor)
		r.Notices.WithdrawLapsed()
		if got := r.Notices.List(); len(got) > 0 {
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
	kafkatest.WithRig(t, nil, func(r *kafkatest.Rig) {
		c := r.Dial()
		r.Send(c, kafkatest.FrameOf(&kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: new("panic")}}}, 1))
		kafkatest.NextAnswer(c)
	})
}

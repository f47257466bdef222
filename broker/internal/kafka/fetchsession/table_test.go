package fetchsession

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/kafka/access"
)

// desk is a small table, and the time.
type desk struct {
	*Table
	t   *testing.T
	now time.Time
}

func newDesk(t *testing.T) *desk {
	return &desk{Table: NewTable(Limits{Sessions: 3, Partitions: 6, PartitionsEach: 4, Idle: time.Minute}), t: t}
}

func request(id, epoch int32, partitions ...int32) *kmsg.FetchRequest {
	req := &kmsg.FetchRequest{Version: 12, SessionID: id, SessionEpoch: epoch, Topics: []kmsg.FetchRequestTopic{{Topic: "t"}}}
	for _, index := range partitions {
		req.Topics[0].Partitions = append(req.Topics[0].Partitions, kmsg.FetchRequestTopicPartition{Partition: index})
	}
	return req
}

func (d *desk) begin(req *kmsg.FetchRequest, want *kerr.Error) *Session {
	d.t.Helper()
	s, refusal := d.Begin(access.Anyone("here").Identity(), req, d.now)
	if refusal != want {
		d.t.Fatalf("the request gets %v, want %v", refusal, want)
	}
	return s
}

// ask returns the id in the answer.
func (d *desk) ask(req *kmsg.FetchRequest, want *kerr.Error) int32 {
	d.t.Helper()
	s := d.begin(req, want)
	if s == nil {
		return 0
	}
	d.End(s, d.now)
	return s.ID()
}

func (d *desk) wantUsage(want Usage) {
	d.t.Helper()
	if got := d.Usage(d.now); got != want {
		d.t.Fatalf("the usage is %+v, want %+v", got, want)
	}
}

func TestEpochsCountAndWrap(t *testing.T) {
	d := newDesk(t)
	id := d.ask(request(0, 0, 0), nil)
	d.ask(request(id, 2), kerr.InvalidFetchSessionEpoch)
	d.ask(request(id, 1), nil)
	d.ask(request(id, 1), kerr.InvalidFetchSessionEpoch)
	d.byID[id].epoch = math.MaxInt32
	d.ask(request(id, math.MaxInt32), nil)
	d.ask(request(id, 1), nil)
	d.ask(request(id, -1, 0), nil)
	d.ask(request(id, 2), kerr.FetchSessionIDNotFound)
	d.wantUsage(Usage{})
}

func TestASessionGivesBackTheRoomOfWhatItForgets(t *testing.T) {
	d := newDesk(t)
	forget := request(d.ask(request(0, 0, 0, 1, 2, 3), nil), 1)
	forget.ForgottenTopics = []kmsg.FetchRequestForgottenTopic{{Topic: "t", Partitions: []int32{0, 1, 2}}}
	if s := d.begin(forget, nil); s.Due() != 1 || s.At(0).Index != 3 || cap(s.due) > 1 {
		t.Errorf("%d partitions are due, with room for %d", s.Due(), cap(s.due))
	}
}

func TestOnlyIdleSessionsMakeRoom(t *testing.T) {
	d := newDesk(t)
	idle, busy := d.ask(request(0, 0, 0, 1), nil), d.ask(request(0, 0, 0, 1, 2), nil)
	parked := d.begin(request(0, 0, 0), nil)
	d.now = d.now.Add(59 * time.Second)
	d.ask(request(busy, 1), nil)
	d.ask(request(0, 0, 0), nil)
	d.wantUsage(Usage{Sessions: 3, Partitions: 6, Declined: 1})

	d.now = d.now.Add(time.Second)
	d.ask(request(0, 0, 0, 1, 2), nil)
	d.wantUsage(Usage{Sessions: 2, Partitions: 4, Declined: 2, Evicted: 1})
	d.ask(request(idle, 1), kerr.FetchSessionIDNotFound)
	d.End(parked, d.now)
	d.ask(request(parked.ID(), 1), nil)
}

func TestASessionCannotOutgrowTheLimits(t *testing.T) {
	d := newDesk(t)
	d.ask(request(d.ask(request(0, 0, 0, 1, 2), nil), 1, 3, 4), kerr.FetchSessionIDNotFound)
	longName := request(d.ask(request(0, 0, 0), nil), 1, 0)
	longName.Topics[0].Topic = strings.Repeat("t", maxNameBytes+1)
	d.ask(longName, kerr.FetchSessionIDNotFound)
	d.wantUsage(Usage{Evicted: 2})

	d.ask(request(0, 0, 0, 1, 2), nil)
	d.ask(request(d.ask(request(0, 0, 0, 1, 2), nil), 1, 3), kerr.FetchSessionIDNotFound)
	d.wantUsage(Usage{Sessions: 1, Partitions: 3, Evicted: 3})
}

func TestARequestHasItsSessionToItself(t *testing.T) {
	d := newDesk(t)
	parked := d.begin(request(0, 0, 0, 1), nil)
	d.ask(request(parked.ID(), 1), kerr.InvalidFetchSessionEpoch)
	// Its client has given up on it, and opens another.
	d.ask(request(parked.ID(), 0, 0), nil)
	d.wantUsage(Usage{Sessions: 2, Partitions: 3})
	d.End(parked, d.now)
	d.wantUsage(Usage{Sessions: 1, Partitions: 1})
	d.ask(request(parked.ID(), 1), kerr.FetchSessionIDNotFound)
}

func TestIdlePartitionsAreNotDue(t *testing.T) {
	d := newDesk(t)
	s := d.begin(request(0, 0, 0, 1, 2, 3), nil)
	outcomes := []Outcome{{Served: true}, {}, {More: true}, {Refused: true}}
	s.Settle(func(place int) Outcome { return outcomes[place] })
	for place, want := range []int32{2, 3, 0} {
		if got := s.At(place).Index; got != want || s.Due() != 3 {
			t.Errorf("of %d that are due, partition %d is at place %d; want %d", s.Due(), got, place, want)
		}
	}
}

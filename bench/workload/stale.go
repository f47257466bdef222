package workload

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/bench/checker"
	"github.com/ebb/ebb/internal/await"
	"github.com/ebb/ebb/internal/record"
)

const (
	// staleVersion cannot carry the hint at a new leader.
	staleVersion = 7
	// A burst is sent without a wait for answers, and staleWindow requests may be open.
	staleBurst, staleWindow = 3, 6
	stalePause              = 100 * time.Millisecond
	// staleRequestTimeout is shorter than the longest faults, so that some requests run out of time on their way.
	staleRequestTimeout = 3 * time.Second
)

// Stale is a producer for each node, which writes to the partitions that its node led when it connected. It stays until it
// gets an error or the connection ends. It asks for no versions, so a former leader forwards for it to the end. It has
// no producer id and sends nothing twice, so only the topic's checker would catch a batch that is repeated or reordered.
type Stale struct {
	topic   *Topic
	senders map[int32]*staleSender
	hurried atomic.Bool
	cancel  context.CancelFunc
	running sync.WaitGroup

	acknowledged, refused, inDoubt atomic.Int64
	// bad takes the answers that no fault excuses.
	bad failures
}

// StaleCounts are the outcomes of the batches of a Stale.
type StaleCounts struct{ Acknowledged, Refused, InDoubt int64 }

type staleSender struct {
	*Stale
	node    int32
	address string
	writer  checker.Producer
	// writing has the connection's partitions from its first acknowledgement to its first error.
	writing atomic.Pointer[[]int32]
}

// WriteStale starts on nodes whose addresses are given by their ids, and need no login. Stop must follow.
func (t *Topic) WriteStale(ctx context.Context, addresses map[int32]string) *Stale {
	s := &Stale{topic: t, senders: map[int32]*staleSender{}}
	ctx, s.cancel = context.WithCancel(ctx)
	for node, address := range addresses {
		sender := &staleSender{Stale: s, node: node, address: address, writer: t.checker.NewProducer()}
		s.senders[node] = sender
		s.running.Go(func() { sender.run(ctx) })
	}
	return s
}

// Writing lists the partitions whose writes a node is acknowledging.
func (s *Stale) Writing(node int32) []int32 {
	if partitions := s.senders[node].writing.Load(); partitions != nil {
		return *partitions
	}
	return nil
}

// Hurry has the producers keep their windows full until relax is called.
func (s *Stale) Hurry() (relax func()) {
	s.hurried.Store(true)
	return func() { s.hurried.Store(false) }
}

// Counts returns the outcomes so far.
func (s *Stale) Counts() StaleCounts {
	return StaleCounts{Acknowledged: s.acknowledged.Load(), Refused: s.refused.Load(), InDoubt: s.inDoubt.Load()}
}

// Stop waits for the open requests. The error tells of answers that did not fit theirs. It may be called again.
func (s *Stale) Stop() error {
	s.cancel()
	s.running.Wait()
	return s.bad.err()
}

func (s *staleSender) run(ctx context.Context) {
	for await.Pause(ctx, 2*stalePause) {
		led := s.led(ctx)
		if len(led) == 0 {
			continue
		}
		dialer := net.Dialer{Timeout: rawTimeout}
		conn, err := dialer.DialContext(ctx, "tcp", s.address)
		if err == nil {
			s.stay(ctx, &rawConn{Conn: conn, in: bufio.NewReader(conn)}, led)
		}
	}
}

func (s *staleSender) led(ctx context.Context) (led []int32) {
	partitions, _ := s.topic.Partitions(ctx) // A look that fails finds nothing, and is repeated.
	for _, p := range partitions {
		if p.Leader == s.node {
			led = append(led, p.Partition)
		}
	}
	return led
}

// stay writes on one connection. After an error it still reads the open answers, since their promises count too.
func (s *staleSender) stay(ctx context.Context, conn *rawConn, partitions []int32) {
	defer conn.Close()
	ctx, leave := context.WithCancel(ctx)
	defer leave()
	open := make(chan []checker.ID, staleWindow-1)
	s.running.Go(func() { s.keepSending(ctx, conn, partitions, open) })
	for values := range open {
		response := &kmsg.ProduceResponse{Version: staleVersion}
		err := conn.receive(response)
		if err == nil {
			err = checkFit(response, partitions)
		}
		if errors.Is(err, errBadAnswer) {
			s.bad.add(fmt.Errorf("node %d: %w", s.node, err))
		}
		if err != nil {
			s.inDoubt.Add(int64(len(values)))
			leave()
			conn.Close()
		} else if !s.note(values, response.Topics[0].Partitions) {
			leave()
		}
		if ctx.Err() == nil {
			s.writing.Store(&partitions)
		} else {
			s.writing.Store(nil)
		}
	}
	s.writing.Store(nil)
}

// keepSending gives open the values of each request, and closes it at the end.
func (s *staleSender) keepSending(ctx context.Context, conn *rawConn, partitions []int32, open chan<- []checker.ID) {
	defer close(open)
	for sent := 1; ctx.Err() == nil; sent++ {
		request, values := s.newRequest(partitions)
		open <- values
		if err := conn.send(request); err != nil {
			return
		}
		if sent%staleBurst == 0 && !s.hurried.Load() {
			await.Pause(ctx, stalePause)
		}
	}
}

// newRequest has a batch of one record for each partition.
func (s *staleSender) newRequest(partitions []int32) (*kmsg.ProduceRequest, []checker.ID) {
	topic := kmsg.ProduceRequestTopic{Topic: s.topic.Name}
	var values []checker.ID
	for _, p := range partitions {
		value := checker.Value{ID: s.writer.Begin(), Due: time.Since(s.topic.born)}
		payload := make([]byte, checker.MinValueSize)
		value.Encode(payload)
		batch := record.Build([]record.Record{{Timestamp: time.Now().UnixMilli(), Value: payload}})
		topic.Partitions = append(topic.Partitions, kmsg.ProduceRequestTopicPartition{Partition: p, Records: batch})
		values = append(values, value.ID)
	}
	return &kmsg.ProduceRequest{
		Version:       staleVersion,
		Acks:          -1,
		TimeoutMillis: int32(staleRequestTimeout.Milliseconds()),
		Topics:        []kmsg.ProduceRequestTopic{topic},
	}, values
}

func checkFit(response *kmsg.ProduceResponse, partitions []int32) error {
	same := func(result kmsg.ProduceResponseTopicPartition, p int32) bool { return result.Partition == p }
	if len(response.Topics) != 1 || !slices.EqualFunc(response.Topics[0].Partitions, partitions, same) {
		return fmt.Errorf("%w: %+v for partitions %v", errBadAnswer, response.Topics, partitions)
	}
	return nil
}

// note shows an answer to the checker, and reports whether it has no error.
func (s *staleSender) note(values []checker.ID, results []kmsg.ProduceResponseTopicPartition) (clean bool) {
	clean = true
	for i, result := range results {
		clean = clean && result.ErrorCode == 0
		switch result.ErrorCode {
		case 0:
			s.writer.Acknowledged(values[i], checker.Position{Partition: result.Partition, Offset: result.BaseOffset})
			s.acknowledged.Add(1)
		case kerr.NotLeaderForPartition.Code, kerr.NotEnoughReplicas.Code:
			s.writer.Failed(values[i])
			s.refused.Add(1)
		default:
			s.inDoubt.Add(1)
		}
	}
	return clean
}

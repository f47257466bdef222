package records_test

import (
	"net"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/kafka/conn"
	"github.com/ebb/ebb/broker/internal/kafka/kafkatest"
	"github.com/ebb/ebb/internal/record"
)

// halfPipe tells when the node has closed its half of the connection.
type halfPipe struct {
	net.Conn
	closed chan struct{}
}

func (p halfPipe) CloseWrite() error {
	close(p.closed)
	return nil
}

func TestAProducerThatMustNotCrossTheCloseIsClosedJustAfterAnAnswer(t *testing.T) {
	withHandover(t, func(h *handover) {
		h.write(-1, freePartition, 1)
		h.expectCodes(0, taken)
		time.Sleep(100 * time.Millisecond)
		h.CloseAll()
		time.Sleep(400 * time.Millisecond)
		h.write(-1, freePartition, 2)
		h.expectCodes(0, taken)
		h.Expect(h.conn, 10*time.Millisecond, 10*time.Millisecond, kafkatest.HungUp)
	})
}

func TestARequestThatCrossesTheCloseIsWrittenOnlyIfItMayNotComeAgain(t *testing.T) {
	withHandover(t, func(h *handover) {
		client, server := net.Pipe()
		pipe := halfPipe{Conn: server, closed: make(chan struct{})}
		h.Serving.Go(func() { h.Serve(h.T.Context(), pipe, nil, conn.Entrance{}) })
		h.CloseAll()
		<-pipe.closed
		send := func(number int64, acks, producerEpoch int16) {
			batch := record.BuildFrom(record.Producer{ID: -1, Epoch: producerEpoch}, []record.Record{{Timestamp: number}})
			h.Send(client, kafkatest.FrameOf(&kmsg.ProduceRequest{Version: 7, Acks: acks, Topics: []kmsg.ProduceRequestTopic{{
				Topic: "t", Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: freePartition, Records: batch}},
			}}}, 1))
		}
		const others, kafkaJS = -1, 0
		h.refusal = nil
		send(1, -1, others)
		send(2, 0, others)
		send(3, -1, kafkaJS)
		h.expectAppended(2, 3)
		if answer := kafkatest.NextAnswer(client); answer != kafkatest.HungUp {
			h.T.Errorf("got answer %d", answer)
		}
	})
}

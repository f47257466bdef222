package kafka_test

import (
	"fmt"
	"testing"

	"github.com/ebb/ebb/broker/internal/kafka/kafkatest"
)

func TestEveryNodeKnowsANewTopicAtOnce(t *testing.T) {
	nodes := kafkatest.StartNodes(t, 3)
	for i := range 9 {
		creator, asked, leader := i%3, (i+1)%3, (i+2)%3
		topic := nodes[creator].Create(fmt.Sprint("t", i), nil, []int32{int32(leader + 1)})
		kafkatest.WantCode(t, "write", nodes[leader].Produce(topic.Produce(0, kafkatest.BatchOf(1))).ErrorCode, nil)
		if got := nodes[asked].Describe(topic.Name); got.ErrorCode != 0 || got.TopicID != topic.ID {
			t.Fatalf("metadata: %+v", got)
		}
	}
}

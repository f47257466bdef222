package sharedstore

import (
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/client"
)

// The store answers no read until it has been asked about every partition, which reads in series never do.
func TestOneRequestReadsItsPartitionsSideBySide(t *testing.T) {
	const partitions = 16 // of which half are fetched, and half searched
	s := newSite(t, 1)
	s.useS3()
	s.must(s.ebb.CreateTopic(s.ctx, topic, client.TopicOptions{Partitions: partitions, Config: pairs(shared)}))
	var records []*kgo.Record
	for i := range int32(partitions) {
		records = append(records, &kgo.Record{Topic: topic, Partition: i, Value: value(0), Timestamp: s.born})
	}
	s.must(s.client(kgo.RecordPartitioner(kgo.ManualPartitioner())).ProduceSync(s.ctx, records...).FirstErr())
	s.offloaded()

	fetch, search := kmsg.NewPtrFetchRequest(), kmsg.NewPtrListOffsetsRequest()
	fetch.Topics, search.Topics = []kmsg.FetchRequestTopic{{Topic: topic}}, []kmsg.ListOffsetsRequestTopic{{Topic: topic}}
	for i := range int32(partitions / 2) {
		fetch.Topics[0].Partitions = append(fetch.Topics[0].Partitions,
			kmsg.FetchRequestTopicPartition{Partition: i, CurrentLeaderEpoch: -1, PartitionMaxBytes: 1 << 20})
		search.Topics[0].Partitions = append(search.Topics[0].Partitions,
			kmsg.ListOffsetsRequestTopicPartition{Partition: partitions/2 + i, CurrentLeaderEpoch: -1})
	}
	described, err := (&kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: new(topic)}}}).RequestWith(s.ctx, s.kafka)
	s.must(err)
	fetch.Topics[0].TopicID = described.Topics[0].TopicID
	node := s.kafka.Broker(1)

	together := s.answerTogether(partitions / 2)
	fetched, err := fetch.RequestWith(s.ctx, node)
	s.must(err)
	if !together() {
		t.Fatal("one fetch did not ask for all its partitions at once")
	}
	for _, p := range fetched.Topics[0].Partitions {
		if p.ErrorCode == 0 && len(p.RecordBatches) < valueSize {
			t.Errorf("fetched %+v", p)
		}
	}

	together = s.answerTogether(partitions / 2)
	_, err = search.RequestWith(s.ctx, node)
	s.must(err)
	if !together() {
		t.Fatal("one ListOffsets did not ask for all its partitions at once")
	}
}

// answerTogether holds reads of objects until n wait at once. The result reports whether that has happened.
func (s *site) answerTogether(n int) func() bool {
	var mu sync.Mutex
	waiting, all := 0, make(chan struct{})
	s.Inflict(func(_ http.ResponseWriter, r *http.Request) bool {
		if r.Method != http.MethodGet || !strings.Contains(r.URL.Path, "/0000000000") {
			return false
		}
		mu.Lock()
		waiting++
		if waiting == n {
			close(all)
		}
		mu.Unlock()
		select {
		case <-all:
		case <-r.Context().Done():
		}
		return false
	})
	return func() bool {
		mu.Lock()
		defer mu.Unlock()
		return waiting >= n
	}
}

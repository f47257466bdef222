package broker

import (
	"crypto/rand"
	"fmt"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// BenchmarkRecord takes one record at a time through three embedded nodes: a
// synced write on all of them, and a fetch. The figures include the client's share.
func BenchmarkRecord(b *testing.B) {
	var addresses []string
	for range 3 {
		node := startNode(b.Context(), b, quietConfig(b.TempDir(), addresses...))
		addresses = append(addresses, node.Addr())
	}
	for _, size := range []int{1 << 10, 16 << 10, 512 << 10} {
		topic, value := fmt.Sprint(size>>10, "KiB"), make([]byte, size)
		rand.Read(value)
		connect := func(b *testing.B, options ...kgo.Opt) *kgo.Client {
			client := newKafkaClient(b, append(options, kgo.SeedBrokers(addresses...), kgo.ProducerLinger(0),
				kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.FetchMaxWait(time.Second))...)
			b.SetBytes(int64(size))
			b.ReportAllocs()
			return client
		}
		produce := func(b *testing.B, client *kgo.Client) {
			succeed(b, client.ProduceSync(b.Context(), &kgo.Record{Topic: topic, Value: value}).FirstErr())
		}
		_, err := kadm.NewClient(connect(b)).CreateTopic(b.Context(), 1, 3, nil, topic)
		succeed(b, err)
		b.Run("produce/"+topic, func(b *testing.B) {
			client := connect(b)
			for produce(b, client); b.Loop(); {
				produce(b, client)
			}
		})
		b.Run("produce and fetch/"+topic, func(b *testing.B) {
			client := connect(b, kgo.ConsumeTopics(topic), kgo.ConsumeResetOffset(kgo.NewOffset().AtEnd().Relative(-1)))
			produce(b, client)
			for succeed(b, client.PollFetches(b.Context()).Err()); b.Loop(); {
				produce(b, client)
				succeed(b, client.PollFetches(b.Context()).Err())
			}
		})
	}
}

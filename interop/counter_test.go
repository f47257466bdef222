package interop

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ebb/ebb/internal/await"
)

// wordsEvery is below the application's commit interval, so that it has a transaction open nearly all the time.
const wordsEvery = 50 * time.Millisecond

// counter is the Kafka Streams application Count with exactly_once_v2, and a steady feed of words.
type counter struct {
	cluster *cluster
	// id is the transactional id of its one thread.
	id string

	// mu is held while words are sent, and while their counts are awaited.
	mu   sync.Mutex
	sent map[string]int
	// failure is the first of the feed.
	failure error
}

func newCounter(c *cluster) *counter {
	// Streams makes its transactional ids from the id of its process, which it keeps in its state directory.
	const before, after = "count-", "-1"
	id := idInFirstShard(before + "00000000-0000-4000-8000-%012d" + after)
	process := strings.TrimSuffix(strings.TrimPrefix(id, before), after)
	state := c.t.TempDir()
	if err := os.Mkdir(filepath.Join(state, "count"), 0o700); err != nil {
		c.t.Fatal(err)
	}
	identity := fmt.Appendf(nil, `{"processId":%q}`, process)
	if err := os.WriteFile(filepath.Join(state, "count", "kafka-streams-process-metadata"), identity, 0o600); err != nil {
		c.t.Fatal(err)
	}

	c.createTopic("words", nodes)
	c.createTopic("counts", nodes)
	if _, err := launch(c.t, c.logs.file("streams"), java("Count", c.brokers, "words", "counts", state, "exactly_once_v2")...); err != nil {
		c.t.Fatal(err)
	}
	s := &counter{cluster: c, id: id, sent: map[string]int{}}
	var feeding sync.WaitGroup
	feeding.Go(func() {
		for await.Pause(c.t.Context(), wordsEvery) {
			s.feed()
		}
	})
	c.t.Cleanup(feeding.Wait)
	c.t.Cleanup(c.client.Close) // Nothing else ends a send that was under way when the nodes were killed.
	return s
}

func (s *counter) feed() {
	s.mu.Lock()
	defer s.mu.Unlock()
	var records []*kgo.Record
	for word := range strings.FieldsSeq("ebb and flow of the tide and the moon") {
		records = append(records, &kgo.Record{Topic: "words", Key: []byte(word), Value: []byte(word)})
		s.sent[word]++
	}
	err := s.cluster.client.ProduceSync(s.cluster.t.Context(), records...).FirstErr()
	if s.failure == nil {
		s.failure = err
	}
}

// advance sends more words, and then none until the committed counts are exactly those of all that was sent.
func (s *counter) advance() error {
	s.feed()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.failure != nil {
		return fmt.Errorf("send words: %w", s.failure)
	}
	return eventually(func() error {
		time.Sleep(askEvery)
		records, _, err := s.cluster.readCommitted("counts")
		counts := map[string]int{}
		for _, r := range records {
			word, count, _ := strings.Cut(string(r.Value), " ")
			counts[word], _ = strconv.Atoi(count) // Anything else fails the comparison.
		}
		if err == nil && !maps.Equal(counts, s.sent) {
			return fmt.Errorf("the counts are %v, not %v", counts, s.sent)
		}
		return err
	})
}

package client

import (
	"encoding/json"
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ebb/ebb/client/api"
)

func TestRecordThatTimesOutNamesTheFullDisk(t *testing.T) {
	node := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(api.Status{Problems: []api.Problem{ // the client's error tells
			{Code: api.WritesBlocked, Message: "too few copies", Partitions: []string{"other/0"}},
			{Code: api.NoSpace, Message: "the disk of node 1 is full", Remedy: "free some space"},
		}})
	}))
	defer node.Close()
	c, err := New(Config{Brokers: []string{node.Listener.Addr().String()}})
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer silent.Close()
	p := &Producer{client: c, topic: "t", timeout: 10 * time.Millisecond, maxMessage: defaultMaxMessage}
	if p.kafka, err = kgo.NewClient(kgo.SeedBrokers(silent.Addr().String())); err != nil {
		t.Fatal(err)
	}
	defer p.Close()

	_, err = p.Produce(t.Context(), Record{})
	if !errors.Is(err, ErrUnavailable) || !strings.HasSuffix(err.Error(), "10ms; the disk of node 1 is full (free some space)") {
		t.Errorf("got %v", err)
	}
}

package httpapi_test

import (
	"net/http"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/ebb/ebb/client"
	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/await"
)

func TestEveryNodeDescribesAllTopicsAndGroups(t *testing.T) {
	t.Parallel()
	const group = "<b>\"a\"\n/b\\"
	nodes, c := startCluster(t, 3)
	fill(t, c, "orders", 6, 60, group)
	must(c.SeekGroup(t.Context(), group, client.SeekOptions{To: client.AtOffset(4), Partitions: []int32{2}}))(t)
	for _, node := range nodes {
		await.Eventually(t, "a lag of 56", func() bool {
			got := get[api.Groups](t, node, "/v1/groups")
			return len(got.Groups) == 1 && !got.Incomplete && got.Groups[0].Name == group &&
				reflect.DeepEqual(got.Groups[0].Topics, []api.Lag{{Topic: "orders", Records: new(int64(56))}})
		})
		await.Eventually(t, "six partitions of ten records, which add up to their topic", func() bool {
			partitions, bytes := get[[]api.Partition](t, node, "/v1/topics/orders/partitions"), int64(0)
			for _, p := range partitions {
				if p.EndOffset == nil || *p.EndOffset != 10 || len(p.InSync) != 3 || !slices.Contains(p.Replicas, p.Leader) {
					return false
				}
				bytes += *p.Bytes
			}
			want := api.Topic{Name: "orders", Partitions: 6, Replicas: 3, Bytes: &bytes}
			return bytes > 60<<10 && reflect.DeepEqual(get[[]api.Topic](t, node, "/v1/topics")[1], want)
		})
	}
	if lag := scrape(t, nodes...).sum(`ebb_group_lag_records{topic="orders"}`); lag != 56 {
		t.Errorf("the metrics give a lag of %v", lag)
	}
	if got := call(t, nodes[0], http.MethodGet, "/v1/topics/none/partitions", ""); got.status != http.StatusNotFound {
		t.Errorf("a topic that is not there: %d %s", got.status, got.body)
	}

	nodes[1].Close()
	nodes[2].Close()
	if !get[api.Groups](t, nodes[0], "/v1/groups").Incomplete {
		t.Error("the groups count as complete without their coordinators")
	}
	if bytes := get[[]api.Topic](t, nodes[0], "/v1/topics")[1].Bytes; bytes != nil {
		t.Errorf("a part of the topic's size, %d, is given as the whole", *bytes)
	}
}

func TestTheConsoleIsServedUnderItsPolicy(t *testing.T) {
	t.Parallel()
	nodes, _ := startCluster(t, 1)
	for _, file := range must(os.ReadDir("console"))(t) {
		path := strings.Replace("/console/"+file.Name(), "/console/index.html", "/", 1)
		got := call(t, nodes[0], http.MethodGet, path, "")
		if string(got.body) != string(must(os.ReadFile("console/"+file.Name()))(t)) {
			t.Errorf("%s: %d, and not the file", path, got.status)
		}
		if policy := got.header.Get("Content-Security-Policy"); !strings.HasPrefix(policy, "default-src 'none'") || strings.Contains(policy, "unsafe") {
			t.Errorf("%s has the policy %q", path, policy)
		}
	}
}

// Each iteration is one request to a cluster of three nodes with 10,000 partitions, all read by one group.
func BenchmarkTenThousandPartitions(b *testing.B) {
	nodes, c := startCluster(b, 3)
	fill(b, c, "wide", 10000, 1, "readers")
	coordinator := nodes[get[api.Groups](b, nodes[0], "/v1/groups").Groups[0].Coordinator-1]
	for _, path := range []string{"/metrics", "/v1/status", "/v1/topics", "/v1/topics/wide/partitions", "/v1/groups"} {
		b.Run(path[1:], func(b *testing.B) {
			for b.Loop() {
				b.ReportMetric(float64(len(call(b, coordinator, http.MethodGet, path, "").body)), "body-bytes")
			}
		})
	}
}

package httpapi_test

import (
	"bytes"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/ebb/ebb/broker"
	"github.com/ebb/ebb/client"
	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/await"
)

type sample struct {
	name, labels string
	value        float64
}

type samples []sample

var (
	sampleLine = regexp.MustCompile(`(?m)^(ebb_\w+)(\{.*\})? (\S+)$`)
	selector   = regexp.MustCompile(`(ebb_\w+)(\{.*?\})?`)
	matcher    = regexp.MustCompile(`(\w+)(=~|!~|=)"(.*?)"`)
)

func scrape(t *testing.T, nodes ...*broker.Node) (all samples) {
	for _, node := range nodes {
		got := call(t, node, http.MethodGet, "/metrics", "")
		if got.status != http.StatusOK || !bytes.Contains(got.body, []byte("\ngo_goroutines ")) {
			t.Fatalf("/metrics: %d %s", got.status, got.body)
		}
		for _, m := range sampleLine.FindAllStringSubmatch(string(got.body), -1) {
			all = append(all, sample{m[1], m[2], must(strconv.ParseFloat(m[3], 64))(t)})
		}
	}
	return all
}

// values returns what the first selector in a PromQL expression selects.
func (all samples) values(expr string) (values []float64) {
	sel := selector.FindStringSubmatch(expr)
	for _, s := range all {
		if s.name == sel[1] && !slices.ContainsFunc(matcher.FindAllStringSubmatch(sel[2], -1), func(m []string) bool {
			return m[1] != "job" && regexp.MustCompile(`\b`+m[1]+`="(`+m[3]+`)"`).MatchString(s.labels) == (m[2] == "!~")
		}) {
			values = append(values, s.value)
		}
	}
	return values
}

func (all samples) sum(expr string) (sum float64) {
	for _, v := range all.values(expr) {
		sum += v
	}
	return sum
}

type rule struct{ Alert, Expr string }

func rules(t *testing.T) []rule {
	var file struct{ Groups []struct{ Rules []rule } }
	check(t, yaml.Unmarshal(must(os.ReadFile("../../../deploy/alerts.yml"))(t), &file))
	return file.Groups[0].Rules
}

// tripped is stricter than Prometheus: one sample of one node is enough, however briefly.
func (all samples) tripped(t *testing.T, rules []rule) (alerts []string) {
	for _, r := range rules {
		values, trips := all.values(r.Expr), false
		_, floor, above := strings.Cut(r.Expr, " > ")
		switch head, limit, _ := strings.Cut(r.Expr, " < "); {
		case strings.HasPrefix(r.Expr, "absent("):
			trips = !slices.Contains(values, 1)
		case above:
			trips = all.sum(r.Expr) > must(strconv.ParseFloat(floor, 64))(t)
		case strings.HasSuffix(r.Expr, " == 1"):
			trips = all.sum(r.Expr) > 0
		case strings.HasSuffix(r.Expr, " == 0"):
			trips = slices.Contains(values, 0)
		case strings.Contains(head, " / "):
			for i, whole := range all.values(head[strings.Index(head, " / "):]) {
				trips = trips || values[i]/whole < must(strconv.ParseFloat(limit, 64))(t)
			}
		default:
			t.Fatalf("this test cannot evaluate %s", r.Expr)
		}
		if trips {
			alerts = append(alerts, r.Alert)
		}
	}
	return alerts
}

func TestAHealthyDrainTripsNoAlertAndACrashDoes(t *testing.T) {
	t.Parallel()
	nodes, c := startCluster(t, 4)
	producer, rules := fill(t, c, "orders", 8, 2000, "billing"), rules(t)
	await.Eventually(t, "calm", func() bool { return len(scrape(t, nodes...).tripped(t, rules)) == 0 })
	var seen samples
	look := func(nodes ...*broker.Node) samples {
		now := scrape(t, nodes...)
		seen = append(seen, now...)
		// Scrapes that are not of one instant can miss the controller while its role moves.
		if alerts := slices.DeleteFunc(now.tripped(t, rules), func(a string) bool { return a == "EbbNoController" }); len(alerts) > 0 {
			t.Fatalf("a healthy drain trips %v: %+v", alerts, must(c.Status(t.Context()))(t))
		}
		return now
	}

	// Node 1 has a vote, and is likely the controller. At this rate the drain waits for the test.
	must(c.Drain(t.Context(), 1, api.JobOptions{Rate: "1KiB/s"}))(t)
	await.Eventually(t, "the drain in the metrics", func() bool {
		now := look(nodes...)
		return now.sum(`ebb_job_state{kind="drain",node_id="1",state="running"}`) == 1 && now.sum("ebb_job_left_bytes") > 0 &&
			now.sum("ebb_job_limit_bytes_per_second") == 1024 && now.sum("ebb_node_safe_to_stop") == 0
	})
	must(c.Drain(t.Context(), 1, api.JobOptions{Rate: "1MiB/s"}))(t)
	written := int32(0)
	await.Eventually(t, "safe to stop", func() bool {
		written++
		must(producer.Produce(t.Context(), client.Record{Value: []byte("live"), Partition: written % 8}))(t)
		return look(nodes...).sum(`ebb_node_safe_to_stop{node_id="1"}`) == 1
	})
	check(t, nodes[0].Stop(t.Context()))
	await.Eventually(t, "a controller that knows the node to be down", func() bool {
		now := look(nodes[1:]...)
		return slices.Equal(now.values(`ebb_node_up{node_id="1",state="drained"}`), []float64{0}) && len(now.tripped(t, rules)) == 0
	})

	nodes[3].Close()
	await.Eventually(t, "alerts for a crash", func() bool {
		now := scrape(t, nodes[1:3]...)
		seen = append(seen, now...)
		alerts := now.tripped(t, rules)
		return slices.Contains(alerts, "EbbNodeDown") && slices.Contains(alerts, "EbbUnderReplicated") && now.sum(`ebb_problem{code="node_down"}`) == 1
	})

	manual := string(must(os.ReadFile("../../../docs/monitoring.md"))(t))
	names := map[string]bool{"ebb_request_errors_total": true} // it has no series until there is an error
	for _, s := range seen {
		names[regexp.MustCompile(`_(bucket|sum|count)$`).ReplaceAllString(s.name, "")] = true
	}
	for _, r := range rules {
		for _, sel := range selector.FindAllStringSubmatch(r.Expr, -1) {
			if !names[sel[1]] {
				t.Errorf("%s uses %s, which no node has", r.Alert, sel[1])
			}
		}
		names[r.Alert] = true
	}
	for name := range names {
		if !strings.Contains(manual, "`"+name+"`") {
			t.Errorf("docs/monitoring.md lacks %s", name)
		}
	}
}

func TestRequestsAreCountedByAPI(t *testing.T) {
	t.Parallel()
	nodes, c := startCluster(t, 1)
	fill(t, c, "orders", 1, 100, "billing")
	if c.CreateTopic(t.Context(), "orders", client.TopicOptions{}) == nil || c.DeleteGroup(t.Context(), "nobody") == nil {
		t.Fatal("a request that should fail did not")
	}
	check(t, c.SetTopicSettings(t.Context(), "orders", map[string]string{"message.timestamp.before.max.ms": "1000"}))
	producer := must(c.NewProducer(t.Context(), "orders", client.ProducerOptions{}))(t)
	defer producer.Close()
	if _, err := producer.Produce(t.Context(), client.Record{Time: time.Unix(1, 0)}); err == nil {
		t.Fatal("a record of 1970 was taken")
	}
	now := scrape(t, nodes...)
	for expr, want := range map[string]float64{
		`ebb_requests_total{api="CreateTopics"}`:                                   2,
		`ebb_request_duration_seconds_count{api="CreateTopics"}`:                   2,
		`ebb_request_errors_total{api="CreateTopics",code="TOPIC_ALREADY_EXISTS"}`: 1,
		`ebb_request_errors_total{api="DeleteGroups",code="GROUP_ID_NOT_FOUND"}`:   1,
		`ebb_request_errors_total{api="Produce",code="INVALID_TIMESTAMP"}`:         1,
	} {
		if got := now.sum(expr); got != want {
			t.Errorf("%s is %v, not %v", expr, got, want)
		}
	}
	in, out := now.sum(`ebb_request_bytes_total{api="Produce"}`), now.sum(`ebb_response_bytes_total{api="Produce"}`)
	if in < 100<<10 || out == 0 || out > in/4 {
		t.Errorf("100 KiB of records made %v bytes of requests and %v of responses", in, out)
	}
}

package deploy

import (
	"crypto/rand"
	"encoding/json"
	"image"
	"regexp"
	"strings"
	"testing"

	"github.com/ebb/ebb/bench/testbed"
	"github.com/ebb/ebb/client"
	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/e2e/e2etest"
	"github.com/ebb/ebb/internal/await"
)

type query struct{ Expr, LegendFormat string }

type panel struct {
	ID          int
	Type, Title string
	GridPos     struct{ X, Y, W, H int }
	Datasource  struct{ UID string }
	FieldConfig struct{ Defaults struct{ Unit string } }
	Targets     []query
	// Panels are those of a row that was saved while collapsed.
	Panels []panel
}

func (p panel) area() image.Rectangle {
	at := p.GridPos
	return image.Rect(at.X, at.Y, at.X+at.W, at.Y+at.H)
}

type dashboard struct {
	Panels     []panel
	Templating struct {
		List []struct{ Type, Query string }
	}
}

func readDashboard(t *testing.T) (d dashboard) {
	e2etest.Must(t, json.Unmarshal([]byte(deployed(t, "grafana.json")), &d))
	if len(d.Panels) == 0 {
		t.Fatal("the dashboard has no panels")
	}
	return d
}

var labelValues = regexp.MustCompile(`^label_values\((.*), (\w+)\)$`)

// queries returns those of the panels, and those of the variables as if their label were a legend.
func (d dashboard) queries() (all []query) {
	for _, p := range d.Panels {
		all = append(all, p.Targets...)
	}
	for _, variable := range d.Templating.List {
		if variable.Type == "query" {
			all = append(all, query{labelValues.ReplaceAllString(variable.Query, "$1"), labelValues.ReplaceAllString(variable.Query, "{{$2}}")})
		}
	}
	return all
}

// provokeMetrics returns what a cluster exports while it goes through all that some series need before they exist.
func provokeMetrics(t *testing.T) exported {
	ctx, seen := e2etest.Context(t), exported{}
	cluster := e2etest.Start(t, testbed.Options{Nodes: 4, Secured: true})
	c := cluster.Client()
	exports := func(name string) bool {
		for _, node := range cluster.Nodes() {
			if node.Running() {
				seen.add(must(node.Get(ctx, "/metrics"))(t))
			}
		}
		return seen[name] != nil
	}
	awaitMetric := func(name string) {
		await.Eventually(t, name, func() bool { return exports(name) })
	}

	e2etest.Must(t, c.CreateTopic(ctx, "orders", client.TopicOptions{Partitions: 4}))
	if c.CreateTopic(ctx, "orders", client.TopicOptions{}) == nil {
		t.Fatal("a topic was created twice")
	}
	awaitMetric("ebb_request_errors_total")

	producer := must(c.NewProducer(ctx, "orders", client.ProducerOptions{ManualPartitions: true}))(t)
	defer producer.Close()
	noise := make([]byte, 32<<10)
	rand.Read(noise)
	for i := range int32(32) {
		must(producer.Produce(ctx, client.Record{Value: noise, Partition: i % 4}))(t)
	}
	e2etest.Run(t, cluster, 0, "consume", "orders", "-e")
	must(c.SeekGroup(ctx, "billing", client.SeekOptions{To: client.Start(), Topics: []string{"orders"}}))(t)
	awaitMetric("ebb_group_lag_records")

	must(c.SetQuota(ctx, api.QuotaChange{ClientID: "*", Produce: new("64KiB/s")}))(t)
	await.Eventually(t, "a request over its quota", func() bool {
		must(producer.Produce(ctx, client.Record{Value: noise}))(t)
		return exports("ebb_throttled_requests_total")
	})

	// At this rate the drain outlasts the test.
	must(c.Drain(ctx, 4, api.JobOptions{Rate: "1KiB/s"}))(t)
	awaitMetric("ebb_job_eta_seconds")
	cluster.Node(3).Kill()
	awaitMetric("ebb_problem")
	awaitMetric("ebb_job_blocker")
	return seen
}

func TestTheDashboardNamesOnlyWhatNodesExport(t *testing.T) {
	t.Parallel()
	seen := provokeMetrics(t)
	for _, q := range readDashboard(t).queries() {
		if err := seen.check(q); err != nil {
			t.Errorf("%s: %v", q.Expr, err)
		}
	}
}

func TestTheCheckOfQueriesRefuses(t *testing.T) {
	seen := exported{}
	seen.add("# HELP ebb_gone Nothing.\nebb_leaders 3\nebb_requests_total{api=\"Produce\"} 7\n")
	for q, want := range map[query]string{
		{`ebb_gone{job="$job"}`, ""}:                            "no node exports ebb_gone",
		{`ebb_leaders{} / ebb_replicas{}`, ""}:                  "no node exports ebb_replicas",
		{`ebb_leaders{} / ebb_replicas`, ""}:                    "ebb_replicas is neither",
		{`summ(ebb_leaders{})`, ""}:                             "summ is neither",
		{``, ""}:                                                "no metric",
		{`ebb_leaders{api!~"Fetch"}`, ""}:                       "no label api",
		{`ebb_requests_total{api="produce"}`, ""}:               `no series with api="produce"`,
		{`sum by (api, code) (ebb_requests_total{})`, ""}:       "no label code",
		{`ebb_leaders{}`, "{{node}}"}:                           "no label node",
		{`sum by (api) (ebb_requests_total{})`, "{{instance}}"}: "drops the label instance",
	} {
		if err := seen.check(q); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v, want %q", q, err, want)
		}
	}
}

func TestEachPanelHasItsOwnPlaceAUnitAndTheChosenCluster(t *testing.T) {
	panels := readDashboard(t).Panels
	for i, p := range panels {
		for _, earlier := range panels[:i] {
			if p.ID == earlier.ID || p.area().Overlaps(earlier.area()) {
				t.Errorf("%q has the id or the place of %q", p.Title, earlier.Title)
			}
		}
		if len(p.Panels) > 0 {
			t.Errorf("the row %q is collapsed, which hides its panels from these tests", p.Title)
		}
		if p.Type == "row" {
			continue
		}
		if p.Datasource.UID != "${datasource}" || p.FieldConfig.Defaults.Unit == "" || len(p.Targets) == 0 {
			t.Errorf("%q lacks the variable data source, a unit or a query", p.Title)
		}
		for _, q := range p.Targets {
			if strings.Count(q.Expr, `{job="$job"`) != strings.Count(q.Expr, "{") {
				t.Errorf("%q mixes clusters in %s", p.Title, q.Expr)
			}
		}
	}
}

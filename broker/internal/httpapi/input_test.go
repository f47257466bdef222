package httpapi_test

import (
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
)

// A panic in a handler ends the process, so one would end this test with the node.
func TestNoHTTPRequestEndsTheNode(t *testing.T) {
	t.Parallel()
	nodes, c := startCluster(t, 1)
	fill(t, c, "t", 2, 2, "\xff")
	var spec struct {
		Paths map[string]map[string]yaml.Node `yaml:"paths"`
	}
	check(t, yaml.Unmarshal(must(os.ReadFile("openapi.yaml"))(t), &spec))
	bodies := []string{
		``, `null`, `{}`, `[]`, `{"nodes":[]}`, `{"nodes":[1,1,-1,99]}`, `{"exclude":[-1,99],"dry_run":true}`, `{"paused":true}`,
		`{"rate":"0","within":"0s"}`, `{"max_latency":"-1s"}`, `{"at":"0001-01-01T00:00:01Z"}`, `{"replicas":-1}`, `{"replicas":2147483648}`,
		`{"topics":["t",""],"partition":-1}`, `{"topics":["t"],"partition":2,"keep":99}`, `{"all":true,"keep":-1}`, `{"":""}`, `{"move-rate":"\u0000"}`,
		`{"to":[-1,1,99]}`, `{"rack":"\u0000"}`, `{"rack":"a","nodes":[1]}`, `{"topics":["t","t",""],"replicas":1}`, `{"nodes":[1],"accept_loss":true}`,
		`{"expect":[]}`, `{"kind":"drain","expect":[{"node":-1,"id":1,"state":"done"}]}`, `{"kind":"rebalance","expect":[{"state":"none"},{"state":"none"}]}`,
	}
	parameter := regexp.MustCompile(`\{\w+\}`)
	for pattern, operations := range spec.Paths {
		for method := range operations {
			if method == "parameters" {
				continue
			}
			method, tried := strings.ToUpper(method), map[string]bool{}
			for _, value := range []string{"1", "-1", "0", "99", "4294967297", "t", "__consumer_offsets", "%FF"} {
				path := parameter.ReplaceAllString(pattern, value)
				for i, body := range bodies {
					takesBody := method != http.MethodGet && method != http.MethodDelete
					if !tried[path] && (i == 0 || takesBody) {
						call(t, nodes[0], method, path, body)
					}
				}
				tried[path] = true
			}
		}
	}
	call(t, nodes[0], http.MethodGet, "/healthz", "")
}

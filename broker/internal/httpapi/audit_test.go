package httpapi_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/await"
)

func TestEveryRouteThatChangesSomethingIsAudited(t *testing.T) {
	t.Parallel()
	operations, _ := readSpec(t)
	var routes []string
	for name := range operations {
		ofBackups := strings.Contains(name, "/backup/") || strings.Contains(name, "/restore/") // The script backup.txtar has these.
		if !strings.HasPrefix(name, http.MethodGet) && !ofBackups {
			routes = append(routes, strings.NewReplacer("{node}", "1", "{name}", "orders").Replace(name))
		}
	}
	// One sender has ten refusals in full, so each node gets fewer.
	nodes, _ := startCluster(t, 3)
	for i, route := range routes {
		method, path, _ := strings.Cut(route, " ")
		call(t, nodes[i%len(nodes)], method, fmt.Sprintf("%s?route-%d-", path, i), "")
	}
	for i, route := range routes {
		refused := func(e api.AuditEntry) bool {
			ofSettings := route == "PATCH /v1/config" && e.Action == "change cluster settings" // Its reason quotes nothing.
			return (ofSettings || strings.Contains(e.Reason, fmt.Sprintf("route-%d-", i))) && e.Outcome == api.AuditRefused && e.Action != ""
		}
		await.Eventually(t, route+" in the trail", func() bool { return slices.ContainsFunc(get[[]api.AuditEntry](t, nodes[0], "/v1/audit"), refused) })
	}

	call(t, nodes[1], http.MethodPost, "/v1/drains", `{"nodes": [1, 2, 3]}`)
	call(t, nodes[1], http.MethodPatch, "/v1/config", `{"move-rate": "hush"}`)
	call(t, nodes[1], http.MethodPut, "/v1/drains/3", `{"dry_run": true}`)
	call(t, nodes[1], http.MethodPatch, "/v1/config", `{"remote-store": "s3://key:hush@bucket"}`)
	call(t, nodes[1], http.MethodPatch, "/v1/config", "{\n\"move-rate\": \"9MiB/s\"\n}")
	entries := get[[]api.AuditEntry](t, nodes[2], "/v1/audit")
	explained := func(e api.AuditEntry) bool {
		return e.Detail == "nodes=[1,2,3]" && e.Outcome == api.AuditRefused && strings.Contains(e.Reason, "node")
	}
	if !slices.ContainsFunc(entries, explained) {
		t.Errorf("the refused drain lacks its nodes or its reason: %v", entries)
	}
	last := entries[len(entries)-1]
	want := api.AuditEntry{
		Time: last.Time, Node: 2, From: "127.0.0.1", Client: "Go-http-client/1.1",
		Action: "change cluster settings", Detail: "move-rate=9MiB/s", Outcome: api.AuditDone, Count: 1,
	}
	if all := fmt.Sprint(entries); last != want || strings.Contains(all, "hush") || strings.Contains(all, "dry_run=true") {
		t.Errorf("the trail is %s", all)
	}
}

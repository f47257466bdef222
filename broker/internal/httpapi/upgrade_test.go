package httpapi_test

import (
	"archive/zip"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"regexp"
	"testing"

	"github.com/ebb/ebb/broker"
	"github.com/ebb/ebb/client"
	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/await"
	"github.com/ebb/ebb/internal/release"
)

// startAtLevel1 starts the one node of a cluster that is ready for a finish.
func startAtLevel1(t *testing.T, security broker.Security) *broker.Node {
	archive := must(zip.OpenReader("../../testdata/format-1.zip"))(t)
	defer archive.Close()
	dir := t.TempDir()
	check(t, os.CopyFS(dir, archive))
	node := must(broker.Start(t.Context(), broker.Config{
		DataDir: dir, Listen: "127.0.0.1:0", MaxDisk: 1 << 30, Security: security, Logger: slog.New(slog.DiscardHandler),
	}))(t)
	t.Cleanup(func() { node.Close() })
	return node
}

func TestTheFinishNeedsAnAdminAndTheStatusOnlyDescribe(t *testing.T) {
	t.Parallel()
	const password = "a long password"
	node := startAtLevel1(t, broker.Security{ClusterSecret: "sixteen bytes or more", AdminPassword: password})
	as := func(user string) *client.Client {
		c := must(client.New(client.Config{Brokers: []string{node.Addr()}, User: user, Password: password}))(t)
		t.Cleanup(c.Close)
		return c
	}
	admin := as("admin")
	check(t, admin.CreateUser(t.Context(), "viewer", password, false))
	check(t, admin.CreateUser(t.Context(), "stranger", password, false))
	check(t, admin.AddACLs(t.Context(), client.ACL{User: "viewer", Operation: "describe", Resource: client.OnCluster}))

	for user, want := range map[string]struct{ status, finish error }{
		"nobody":   {client.ErrLogin, client.ErrLogin},
		"stranger": {client.ErrDenied, client.ErrDenied},
		"viewer":   {nil, client.ErrDenied},
	} {
		c := as(user)
		if _, err := c.Upgrade(t.Context()); !errors.Is(err, want.status) {
			t.Errorf("the status, as %s: %v", user, err)
		}
		for _, dryRun := range []bool{true, false} {
			if _, err := c.FinishUpgrade(t.Context(), dryRun); !errors.Is(err, want.finish) {
				t.Errorf("the finish, as %s: %v", user, err)
			}
		}
	}
	if got := call(t, node, http.MethodPost, "/v1/upgrade/finish", ""); got.status != http.StatusUnauthorized {
		t.Errorf("the finish, without a login: %d %s", got.status, got.body)
	}
	if got := must(admin.FinishUpgrade(t.Context(), false))(t); !got.Raised || got.Level != 2 {
		t.Errorf("the admin's finish is not the one that raises the level: %+v", got)
	}
}

func TestAnUnfinishedUpgradeShowsInTheMetricsAndTripsNoAlert(t *testing.T) {
	t.Parallel()
	node, rules := startAtLevel1(t, broker.Security{}), rules(t)
	await.Eventually(t, "calm", func() bool {
		now := scrape(t, node)
		return now.sum("ebb_healthy") == 1 && len(now.tripped(t, rules)) == 0
	})
	build := fmt.Sprintf(`ebb_build_info{version="%s",min_level="1",max_level="2"}`, regexp.QuoteMeta(release.This().Version))
	if now := scrape(t, node); now.sum(build) != 1 || now.sum("ebb_cluster_level") != 1 {
		t.Errorf("%s is %v, at level %v", build, now.sum(build), now.sum("ebb_cluster_level"))
	}
	call(t, node, http.MethodPost, "/v1/upgrade/finish", "")
	if got := scrape(t, node).sum("ebb_cluster_level"); got != 2 {
		t.Errorf("after the finish the level is %v", got)
	}
}

func TestAMistypedDryRunFinishesNothing(t *testing.T) {
	t.Parallel()
	node := startAtLevel1(t, broker.Security{})
	for _, body := range []string{`{"dryrun": true}`, `{"dry_run": "yes"}`, `dry_run=true`} {
		if got := call(t, node, http.MethodPost, "/v1/upgrade/finish", body); got.status != http.StatusBadRequest {
			t.Errorf("%s: %d %s", body, got.status, got.body)
		}
	}
	if got := get[api.Upgrade](t, node, "/v1/upgrade"); got.Level != 1 {
		t.Errorf("the cluster is at level %d", got.Level)
	}
}

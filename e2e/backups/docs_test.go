package backups

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/ebb/ebb/bench/testbed"
	"github.com/ebb/ebb/internal/await"
	"github.com/ebb/ebb/replication/tier/tiertest"
)

// The page's commands run in its order, with places of the test's own. One whose comment says so goes to a new cluster.
func TestTheCommandsOfTheManual(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../../docs/backup.md")
	if err != nil {
		t.Fatal(err)
	}
	bucket, store := tiertest.NewS3(t).Where, t.TempDir()
	places := strings.NewReplacer(
		"/mnt/backups", t.TempDir(), "/mnt/shared/ebb", store, "s3://bucket/ebb", bucket.URL, "https://s3.example.com", bucket.Endpoint)
	first := start(t, testbed.Options{Nodes: 1})
	first.ebb("config set remote-store=file://%s", store)
	first.ebb("topic create orders %s", shared)
	first.write("orders", 100)
	orders := first.read("orders")
	await.Eventually(t, "a catalogue with the records", func() bool {
		verified, err := first.Cluster.Run(first.ctx, "backup", "verify", store, "--json")
		return err == nil && strings.Contains(verified.Stdout, `["orders"]`) && !strings.Contains(verified.Stdout, `"bytes":0`)
	})

	commands := regexp.MustCompile(`(?m)^ebb ([^#\n]+)(.*)`).FindAllStringSubmatch(string(page), -1)
	if len(commands) < 8 {
		t.Fatalf("only %d commands were found", len(commands))
	}
	for _, command := range commands {
		s := first
		if strings.Contains(command[2], "new cluster") {
			s = start(t, testbed.Options{Nodes: 1})
			s.ebb("config set remote-store=file://%s", t.TempDir())
		}
		s.ebb("%s", places.Replace(command[1]))
		if strings.HasPrefix(command[1], "restore") {
			s.holdsPrefixOf("orders", orders, map[int32]int64{0: 100})
		}
	}
}

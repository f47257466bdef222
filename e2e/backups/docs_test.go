package backups

import (
	"encoding/json"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/ebb/ebb/bench/testbed"
	"github.com/ebb/ebb/internal/await"
	"github.com/ebb/ebb/replication/backup"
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

	commands := regexp.MustCompile(`(?m)^ebb ([^#\n]+)(.*)`).FindAllStringSubmatch(string(page), -1)
	if len(commands) < 8 {
		t.Fatalf("only %d commands were found", len(commands))
	}
	var deleted time.Time
	for _, command := range commands {
		if strings.Contains(command[1], "/mnt/shared") {
			first.awaitCatalogue(store, deleted)
		}
		s := first
		if strings.Contains(command[2], "new cluster") {
			s = start(t, testbed.Options{Nodes: 1})
			s.ebb("config set remote-store=file://%s", t.TempDir())
		}
		t.Log(s.ebb("%s", places.Replace(command[1])))
		if strings.HasPrefix(command[1], "topic delete") {
			deleted = time.Now()
		}
		if strings.HasPrefix(command[1], "restore") {
			s.holdsPrefixOf("orders", orders, map[int32]int64{0: 100})
		}
	}
}

// awaitCatalogue waits for one with records. One from before a topic was deleted would list objects that are about to go.
func (s *site) awaitCatalogue(store string, after time.Time) {
	await.Eventually(s, "a catalogue with the records", func() bool {
		var newest backup.Summary
		verified, err := s.Cluster.Run(s.ctx, "backup", "verify", store, "--json")
		return err == nil && json.Unmarshal([]byte(verified.Stdout), &newest) == nil && newest.Taken.After(after) && newest.Bytes > 0
	})
}

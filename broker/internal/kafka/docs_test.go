package kafka_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/ebb/ebb/broker/internal/kafka/kafkatest"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/release"
)

func TestDocsListEveryAPIAndSetting(t *testing.T) {
	docs, err := os.ReadFile("../../../docs/clients.md")
	if err != nil {
		t.Fatal(err)
	}
	var wanted []string
	for e := range kafkatest.APIs().All() {
		wanted = append(wanted, fmt.Sprintf("| %s | %d | %d-%d |", e.Key.Name(), e.Key, e.Min, e.Max))
	}
	for _, setting := range metadata.TopicSettings(release.Highest) {
		wanted = append(wanted, "`"+setting.Name+"`")
	}
	for _, text := range wanted {
		if !strings.Contains(string(docs), text) {
			t.Errorf("docs/clients.md lacks %s", text)
		}
	}
}

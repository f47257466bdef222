package kafka

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/ebb/ebb/internal/metadata"
)

func TestDocsListEveryAPIAndSetting(t *testing.T) {
	docs, err := os.ReadFile("../../../docs/clients.md")
	if err != nil {
		t.Fatal(err)
	}
	var wanted []string
	for _, e := range newTable() {
		if e != nil {
			wanted = append(wanted, fmt.Sprintf("| %s | %d | %d-%d |", e.key.Name(), e.key, e.min, e.max))
		}
	}
	for _, setting := range metadata.TopicSettings() {
		wanted = append(wanted, "`"+setting.Name+"`")
	}
	for _, text := range wanted {
		if !strings.Contains(string(docs), text) {
			t.Errorf("docs/clients.md lacks %s", text)
		}
	}
}

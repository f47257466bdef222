package quorum

import (
	"encoding/json"
	"testing"

	"github.com/ebb/ebb/internal/metadata"
)

// A node of format 1 reads an entry as JSON, and skips a command that it does not know.
func TestANodeOfFormatOneCannotSkipAnAcceptedLoss(t *testing.T) {
	for _, command := range []metadata.Command{{AcceptLoss: &metadata.AcceptLoss{}}, {Mark: metadata.Marks{1: 1}}} {
		entry, err := envelope{Command: command}.entry()
		must(t, err)
		read, err := openEnvelope(entry)
		must(t, err)
		if loss := command.AcceptLoss != nil; json.Valid(entry.GetData()) == loss || (read.Command.AcceptLoss != nil) != loss {
			t.Errorf("%s is read as %+v", entry.GetData(), read)
		}
	}
}

package quorum

import (
	"testing"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
)

func TestARecoveryKeepsDoubtfulEntriesButNoDoubtfulUpload(t *testing.T) {
	stored, err := Founding(metadata.Found("c", metadata.Register{Node: 1, Member: 1, Disk: 1}))
	must(t, err)
	partition := ids.Partition{Topic: ids.Topic{1}}
	for i, command := range []metadata.Command{
		{CreateTopic: &metadata.CreateTopic{Name: "t", ID: partition.Topic}},
		{Archive: &metadata.Archive{Partition: partition, Start: 7}},
		{CreateTopic: &metadata.CreateTopic{Name: "u", ID: ids.Topic{2}}},
	} {
		entry, err := envelope{ID: RequestID(i + 1), Command: command}.entry()
		must(t, err)
		entry.Index, entry.Term = new(uint64(i+2)), new(uint64(1))
		stored.Entries = append(stored.Entries, entry)
	}
	uploaded, err := stored.replay(3)
	must(t, err)

	// Another node's state shows that the upload was committed, and hides nothing that follows here.
	for newer, want := range map[*metadata.State]ids.Offset{nil: 0, uploaded.state: 7} {
		recovered, err := stored.Recovered(1, newer, true)
		must(t, err)
		m, err := recovered.replay(recovered.lastIndex())
		must(t, err)
		if _, p := m.state.Partition(partition); p.Uploaded() != want || m.state.Topic("u") == nil {
			t.Errorf("uploaded up to %d, want %d; the last topic is %v", p.Uploaded(), want, m.state.Topic("u"))
		}
	}
}

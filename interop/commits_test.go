package interop

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const offsetsTopic = "__consumer_offsets"

// watchCommits fetches the group's commits, and notes a fault if the coordinator has forgotten one that it showed before.
func (a *application) watchCommits() error {
	commits, err := a.cluster.admin.FetchOffsets(a.cluster.t.Context(), a.group)
	if err := cmp.Or(err, commits.Error()); err != nil {
		return err
	}
	for partition := range int32(partitions) {
		was, at := a.commits[partition], max(commits[a.name][partition].At, 0)
		if at < was {
			records, err := a.cluster.read(offsetsTopic)
			if err != nil {
				return err
			}
			if !a.overtaken(records, partition, was, at) {
				a.note(forgotten, fmt.Sprintf("the commit of partition %d went back from %d to %d", partition, was, at))
			}
		}
		a.commits[partition] = at
	}
	return nil
}

// overtaken reports whether the client itself committed older after newer, as librdkafka
// may when it retries. The offsets topic then holds both, in that order. A lost commit is
// missing from it, and one that a stale coordinator overlooks is not followed by the older.
func (a *application) overtaken(records []*kgo.Record, partition int32, newer, older int64) bool {
	var stored []int64
	for _, r := range records {
		var key kmsg.OffsetCommitKey
		var value kmsg.OffsetCommitValue
		isCommit := key.ReadFrom(r.Key) == nil && value.ReadFrom(r.Value) == nil
		if isCommit && key.Group == a.group && key.Topic == a.name && key.Partition == partition {
			stored = append(stored, value.Offset)
		}
	}
	i := slices.Index(stored, newer)
	return i >= 0 && slices.Contains(stored[i:], older)
}

// generation returns the latest that the offsets topic has for the group, and a fault for each after since.
// It goes by the numbers, so that it also counts those that were never stored or are compacted away.
func (a *application) generation(records []*kgo.Record, since int32) (int32, []fault) {
	const groupKeyVersion = 2
	var faults []fault
	for _, r := range records {
		var key kmsg.GroupMetadataKey
		var value kmsg.GroupMetadataValue
		isGroup := key.ReadFrom(r.Key) == nil && key.Version == groupKeyVersion && value.ReadFrom(r.Value) == nil
		for isGroup && key.Group == a.group && since < value.Generation {
			since++
			faults = append(faults, fault{r.Timestamp, rebalanced, fmt.Sprint("generation ", since)})
		}
	}
	return since, faults
}

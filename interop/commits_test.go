package interop

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// watchCommits fails if the coordinator has forgotten a commit that it showed before.
func (a *application) watchCommits() error {
	commits, err := a.cluster.admin.FetchOffsets(a.cluster.t.Context(), a.group)
	if err != nil {
		return nil //nolint:nilerr // there is no coordinator just now, and so nothing to compare
	}
	for partition := range int32(partitions) {
		was, at := a.commits[partition], max(commits[a.name][partition].At, 0)
		if at < was {
			if err := a.overtaken(partition, was, at); err != nil {
				return fmt.Errorf("the commit of partition %d went back from %d to %d: %w", partition, was, at, err)
			}
		}
		a.commits[partition] = at
	}
	return nil
}

// overtaken returns nil if the client itself committed older after newer: the
// offsets topic then holds both, in that order. A lost commit is missing from
// it, and one that a stale coordinator overlooks is not followed by the older.
func (a *application) overtaken(partition int32, newer, older int64) error {
	if !a.reordersCommits {
		return errors.New("this client commits in order")
	}
	reader, err := kgo.NewClient(kgo.SeedBrokers(strings.Split(a.cluster.brokers, ",")...),
		kgo.ConsumeTopics("__consumer_offsets"), kgo.MetadataMinAge(10*time.Millisecond))
	if err != nil {
		return err
	}
	defer reader.Close()
	ctx, cancel := context.WithTimeout(a.cluster.t.Context(), patience)
	defer cancel()

	var stored []int64
	for ctx.Err() == nil {
		reader.PollFetches(ctx).EachRecord(func(r *kgo.Record) {
			var key kmsg.OffsetCommitKey
			var value kmsg.OffsetCommitValue
			if key.ReadFrom(r.Key) == nil && key.Group == a.group && key.Topic == a.name && key.Partition == partition &&
				value.ReadFrom(r.Value) == nil {
				stored = append(stored, value.Offset)
			}
		})
		if i := slices.Index(stored, newer); i >= 0 && slices.Contains(stored[i:], older) {
			return nil
		}
	}
	return fmt.Errorf("the offsets topic holds %v", stored)
}

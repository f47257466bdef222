package view

import (
	"cmp"
	"slices"

	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/units"
)

// maxPreviewed is how many topics a preview lists before it counts the rest.
const maxPreviewed = 20

// DryRun says what a change of settings would delete.
func DryRun(p api.Preview) Text {
	t := deletions(p, "would delete")
	if len(t) == 0 {
		t.Addf("This would delete no records.")
	}
	t.Addf("This was a dry run: nothing has changed.")
	return t
}

// Deleting says what a change of settings that has been made deletes. It is empty if no topic keeps less than before.
func Deleting(p api.Preview) Text { return deletions(p, "deletes") }

func deletions(p api.Preview, deletes string) Text {
	var t Text
	var losing []api.TopicPreview
	var unknown, compacted []string
	for _, topic := range p.Topics {
		if topic.Records > 0 {
			losing = append(losing, topic)
		}
		if topic.Unknown > 0 {
			unknown = append(unknown, topic.Topic)
		}
		if topic.Compacted {
			compacted = append(compacted, topic.Topic)
		}
	}
	switch {
	case len(losing) > 0:
		t.Addf("The lower retention %s about %s in %s, from %s:",
			deletes, units.Size(p.Bytes), units.Count(p.Records, "record"), units.Count(len(losing), "topic"))
		t = append(t, largest(losing).indented()...)
	case len(unknown) == 0 && len(p.Topics) > len(compacted):
		t.Addf("The lower retention %s nothing yet.", deletes)
	}
	if len(unknown) > 0 {
		t.Addf("It is unknown how much the lower retention %s from some partitions of %s: their leader or the shared store does not answer.",
			deletes, some(unknown))
	}
	if len(compacted) > 0 {
		t.Addf("Compaction %s all but the latest record of each key from %s.", deletes, some(compacted))
	}
	return t
}

func largest(topics []api.TopicPreview) Text {
	slices.SortStableFunc(topics, func(a, b api.TopicPreview) int { return cmp.Compare(b.Bytes, a.Bytes) })
	t := table("TOPIC\tSIZE\tRECORDS", topics[:min(len(topics), maxPreviewed)], func(topic api.TopicPreview) []string {
		return []string{topic.Topic, units.Size(topic.Bytes), number(topic.Records)}
	})
	if len(topics) > maxPreviewed {
		t.Addf("and %d more", len(topics)-maxPreviewed)
	}
	return t
}

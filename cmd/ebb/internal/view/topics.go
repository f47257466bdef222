package view

import (
	"maps"
	"slices"

	"github.com/ebb/ebb/client"
	"github.com/ebb/ebb/internal/units"
)

// TopicReport is everything about one topic.
type TopicReport struct {
	Name       string                `json:"name"`
	Partitions []PartitionReport     `json:"partitions"`
	Settings   []client.TopicSetting `json:"settings"`
	// Unknown means that no quorum answers, so leaders and in-sync sets are only the last that were known.
	Unknown bool `json:"unknown,omitempty"`
}

// PartitionReport is a partition with its offsets, which are -1 while it is offline.
type PartitionReport struct {
	client.Partition
	Start int64 `json:"start"`
	End   int64 `json:"end"`
}

// Topics is the table of topics.
func Topics(topics []client.Topic) Text {
	return table("TOPIC\tPARTITIONS\tREPLICAS", topics, func(t client.Topic) []string {
		return []string{t.Name, number(len(t.Partitions)), number(Replicas(t))}
	})
}

// Replicas is a topic's replication factor. A partition that is being moved has
// one more, so the smallest count tells.
func Replicas(t client.Topic) int {
	fewest := 0
	for i, p := range t.Partitions {
		if i == 0 || len(p.Replicas) < fewest {
			fewest = len(p.Replicas)
		}
	}
	return fewest
}

// Topic describes one topic.
func Topic(r TopicReport) Text {
	t := Linef("Topic %s: %s", r.Name, units.Count(len(r.Partitions), "partition"))
	t.Section(table("PARTITION\tLEADER\tREPLICAS\tIN SYNC\tSTART\tEND", r.Partitions, func(p PartitionReport) []string {
		if r.Unknown {
			offset := func(o int64) string { return choose(o < 0, unknown, number(o)) }
			// A leader that gives its offsets has made sure that it leads.
			leader := choose(p.End < 0, unknown, number(p.Leader))
			return []string{number(p.Partition.Partition), leader, numbers(p.Replicas), unknown, offset(p.Start), offset(p.End)}
		}
		return []string{
			number(p.Partition.Partition), choose(p.Leader < 0, "offline", number(p.Leader)),
			numbers(p.Replicas), numbers(p.InSync), number(p.Start), number(p.End),
		}
	}))
	t.Section(table("SETTING\tVALUE\tSOURCE", r.Settings, func(s client.TopicSetting) []string {
		return []string{s.Key, s.Value, choose(s.Set, "set", choose(s.Inherited, "cluster default", "default"))}
	}))
	return t
}

// Groups is the table of consumer groups.
func Groups(groups []client.Group) Text {
	return table("GROUP\tSTATE\tMEMBERS\tLAG\tPROTOCOL", groups, func(g client.Group) []string {
		return []string{g.Name, g.State, number(len(g.Members)), number(g.Lag), g.Protocol}
	})
}

// Group describes one consumer group.
func Group(g client.Group) Text {
	t := Linef("Group %s: %s, %s, lag %d, coordinator %d", g.Name, g.State, units.Count(len(g.Members), "member"), g.Lag, g.Coordinator)
	if g.Assignor != "" {
		t.Addf("It uses the %s protocol, in epoch %d, with the %s assignor.", g.Protocol, g.Epoch, g.Assignor)
	}
	if len(g.Pending) > 0 {
		t.Addf("A transaction has offsets pending in %s. `ebb txn list` shows it.", some(g.Pending))
	}
	members := map[string]client.GroupMember{}
	patterns := map[string]bool{}
	for _, m := range g.Members {
		members[m.ID] = m
		patterns[m.Pattern] = true
	}
	delete(patterns, "")
	for _, pattern := range slices.Sorted(maps.Keys(patterns)) {
		t.Addf("It subscribes to the topics whose whole name matches %q.", pattern)
	}
	t.Section(table("TOPIC\tPARTITION\tCOMMITTED\tEND\tLAG\tCLIENT\tHOST", g.Partitions, func(p client.GroupPartition) []string {
		m := members[p.Member]
		return []string{p.Topic, number(p.Partition), number(p.Committed), number(p.End), number(p.Lag), m.ClientID, m.Host}
	}))
	if g.Assignor != "" && len(g.Members) > 0 {
		t.Section(table("MEMBER\tINSTANCE\tPROTOCOL\tEPOCH\tCLIENT\tHOST", g.Members, func(m client.GroupMember) []string {
			return []string{m.ID, m.Instance, m.Protocol, choose(m.Epoch < 0, "away", number(m.Epoch)), m.ClientID, m.Host}
		}))
	}
	return t
}

// Seeks is the table of changes to a group's offsets.
func Seeks(seeks []client.Seek) Text {
	return table("TOPIC\tPARTITION\tFROM\tTO", seeks, func(s client.Seek) []string {
		return []string{s.Topic, number(s.Partition), number(s.From), number(s.To)}
	})
}

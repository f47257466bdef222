package metadata

import (
	"cmp"
	"errors"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/ebb/ebb/internal/release"
	"github.com/ebb/ebb/internal/units"
)

// The keys of the cluster settings that came with release.Defaults. That of a topic setting's default is a DefaultKey.
const (
	DefaultPartitionsKey = defaultPrefix + "partitions"
	DefaultReplicasKey   = defaultPrefix + "replicas"
	OffsetsRetentionKey  = "offsets-retention"

	defaultPrefix = "default-"
)

// brokerNames has Kafka's broker setting for each topic setting that it gives a default.
var brokerNames = map[string]string{
	"cleanup.policy":                  "log.cleanup.policy",
	"compression.gzip.level":          "compression.gzip.level",
	"compression.lz4.level":           "compression.lz4.level",
	"compression.type":                "compression.type",
	"compression.zstd.level":          "compression.zstd.level",
	"delete.retention.ms":             "log.cleaner.delete.retention.ms",
	"file.delete.delay.ms":            "log.segment.delete.delay.ms",
	"flush.messages":                  "log.flush.interval.messages",
	"flush.ms":                        "log.flush.interval.ms",
	"index.interval.bytes":            "log.index.interval.bytes",
	"local.retention.bytes":           "log.local.retention.bytes",
	"local.retention.ms":              "log.local.retention.ms",
	"max.compaction.lag.ms":           "log.cleaner.max.compaction.lag.ms",
	"max.message.bytes":               "message.max.bytes",
	"message.timestamp.after.max.ms":  "log.message.timestamp.after.max.ms",
	"message.timestamp.before.max.ms": "log.message.timestamp.before.max.ms",
	"message.timestamp.type":          "log.message.timestamp.type",
	"min.cleanable.dirty.ratio":       "log.cleaner.min.cleanable.ratio",
	"min.compaction.lag.ms":           "log.cleaner.min.compaction.lag.ms",
	minISRSetting:                     "min.insync.replicas",
	"preallocate":                     "log.preallocate",
	"retention.bytes":                 "log.retention.bytes",
	"retention.ms":                    "log.retention.ms",
	"segment.bytes":                   "log.segment.bytes",
	"segment.index.bytes":             "log.index.size.max.bytes",
	"segment.jitter.ms":               "log.roll.jitter.ms",
	"segment.ms":                      "log.roll.ms",
	"unclean.leader.election.enable":  "unclean.leader.election.enable",
}

// BrokerName is what Kafka calls the setting's default, or "" if it has none.
func (s TopicSetting) BrokerName() string { return brokerNames[s.Name] }

// DefaultKey is the cluster setting that holds the setting's default.
func (s TopicSetting) DefaultKey() string { return defaultPrefix + s.Name }

// defaultsTable is the part of table that needs release.Defaults.
func (s *Settings) defaultsTable() []setting {
	table := []setting{
		{
			key:       OffsetsRetentionKey,
			byDefault: "7d",
			help:      "how long a group's offsets outlast its members, or never to expire them",
			parse:     into(&s.OffsetsRetention, offsetsRetention),
		},
		{
			key:       "group-session-timeout",
			byDefault: "45s",
			help:      "silence after which a consumer with group.protocol=consumer loses its partitions",
			parse:     into(&s.GroupSession, groupSession),
		},
		{
			key:       DefaultPartitionsKey,
			byDefault: "1",
			help:      "partitions of a new topic that names none",
			parse:     whole(&s.Partitions, 1, MaxPartitions),
		},
		{
			key:   DefaultReplicasKey,
			help:  "replicas of a new topic that names none; unless set, one a node, up to 3",
			parse: unlessEmpty(whole(&s.Replicas, 1, math.MaxInt16)),
		},
	}
	for _, topics := range TopicSettings(release.Highest) {
		// These list the partitions of one topic.
		if !strings.HasSuffix(topics.Name, ".throttled.replicas") {
			table = append(table, s.defaultOf(topics))
		}
	}
	return table
}

// defaultOf returns the cluster setting for a topic setting. Its parser notes only a value that was chosen.
func (s *Settings) defaultOf(topics TopicSetting) setting {
	help := "for topics that do not set it"
	switch {
	case topics.Hint:
		help = "a hint, which changes nothing"
	case topics.Name == minISRSetting:
		help += "; unless set, 2 from three replicas up"
	}
	parse := func(typed string) error {
		value := plainValue(topics.Name, typed)
		if s.TopicDefaults == nil {
			s.TopicDefaults = map[string]string{}
		}
		s.TopicDefaults[topics.Name] = value
		return topics.parse(value)
	}
	return setting{key: topics.DefaultKey(), byDefault: topics.Default, help: help, parse: parse, onlyChosen: true}
}

// groupSession has the bounds of a classic member's session, which leave room for two heartbeats.
func groupSession(value string) (time.Duration, error) {
	session, err := units.ParseDuration(value)
	if err == nil && (session < 6*time.Second || session > 30*time.Minute) {
		return 0, errors.New("it must be from 6s to 30m")
	}
	return session, err
}

func offsetsRetention(value string) (time.Duration, error) {
	d, err := durationOrNever(value)
	if err == nil && d < time.Second {
		return 0, errors.New("give at least 1s, or never")
	}
	return d, err
}

// needsDefaults reports whether the command names a setting that came with release.Defaults.
func (c Configure) needsDefaults() bool {
	return slices.ContainsFunc(new(Settings).defaultsTable(), func(e setting) bool {
		_, named := c.Set[e.key]
		return named
	})
}

// meantDefault returns the key for a name that is a topic's setting, or one of Kafka's broker settings.
func meantDefault(name string) (key string, ok bool) {
	switch name {
	case "num.partitions":
		return DefaultPartitionsKey, true
	case "default.replication.factor":
		return DefaultReplicasKey, true
	case "offsets.retention.minutes":
		return OffsetsRetentionKey, true
	case "log.retention.hours", "log.retention.minutes":
		name = "retention.ms"
	}
	for _, s := range TopicSettings(release.Highest) {
		if name != "" && (name == s.Name || name == s.BrokerName()) {
			return s.DefaultKey(), true
		}
	}
	return "", false
}

// InternalFactor is the replication factor that the internal topics are kept at.
func (s *State) InternalFactor() int { return min(len(s.Staying()), 3) }

// DefaultFactor is the replication factor of a user's new topic that names none.
func (s *State) DefaultFactor() int { return cmp.Or(s.Settings.Replicas, s.InternalFactor()) }

// FactorOfNew is the one of those two that holds for a topic of this name.
func (s *State) FactorOfNew(topic string) int {
	if s.Reserved(topic) {
		return s.InternalFactor()
	}
	return s.DefaultFactor()
}

// Inherited returns the cluster's defaults that hold for a topic, unless it has its own value. The caller must not write to them.
// ebb's own topics take none. A compacted topic cannot upload, and so does not take remote.storage.enable.
func (s *State) Inherited(t *Topic) map[string]string {
	if t.Internal() {
		return nil
	}
	defaults := s.Settings.TopicDefaults
	policy := cmp.Or(t.Chosen["cleanup.policy"], defaults["cleanup.policy"])
	if defaults[remoteSetting] != "" && strings.Contains(policy, "compact") {
		defaults = maps.Clone(defaults)
		delete(defaults, remoteSetting)
	}
	return defaults
}

// checkDefaults holds new settings against each other and against the cluster, whatever topics there are.
func (s *State) checkDefaults(next Settings) *Error {
	staying := len(s.Staying())
	if next.Replicas != s.Settings.Replicas && next.Replicas > staying {
		return Errorf(InvalidConfig, "%s: %d replicas need as many nodes, and the cluster has %s staying; add nodes first",
			DefaultReplicasKey, next.Replicas, units.Count(staying, "node"))
	}
	config, err := parseTopicConfig(nil, next.TopicDefaults)
	if err == nil {
		plain := Topic{Config: config}
		if refusal := plain.checkRemote(next.Store); refusal != nil {
			err = refusal
		}
	}
	if err != nil {
		return Errorf(InvalidConfig, "the defaults would be invalid: %v", err)
	}
	return nil
}

// inherit has every topic follow the cluster's defaults. A topic that they leave as it was keeps its Config.
func (x *tx) inherit() *Error {
	for old := range x.TopicsByName() {
		config, err := parseTopicConfig(old.Chosen, x.Inherited(old))
		if err != nil {
			return misfit(old, err)
		}
		if *config == *old.Config {
			continue
		}
		t := x.editTopic(old.ID)
		t.Config = config
		if err := x.adopt(t); err != nil {
			return misfit(t, err)
		}
	}
	return nil
}

func misfit(t *Topic, why error) *Error {
	return Errorf(InvalidConfig, "topic %q cannot take these defaults: %v; first give it a value of its own, with `ebb topic alter`",
		t.Name, why)
}

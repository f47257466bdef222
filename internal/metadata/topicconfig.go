package metadata

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ebb/ebb/internal/release"
)

// MaxBatchBytes is the most that max.message.bytes may allow.
const MaxBatchBytes = 64 << 20

// Forever is a duration that is never over.
const Forever = time.Duration(math.MaxInt64)

// TopicConfig is a topic's settings as the code uses them.
type TopicConfig struct {
	Delete, Compact bool          // cleanup.policy
	Retention       time.Duration // negative for no limit
	RetentionBytes  int64         // negative for no limit
	SegmentBytes    int64
	SegmentAge      time.Duration
	MaxMessageBytes int64
	MinISR          int // 0 for the default; see Topic.MinISR

	DeleteRetention, MinCompactionLag, MaxCompactionLag time.Duration
	MinDirtyRatio                                       float64

	// Remote has the history uploaded to the shared store. The local retention
	// says what replicas keep of that; negative means all.
	Remote              bool
	LocalRetention      time.Duration
	LocalRetentionBytes int64

	LogAppendTime       bool
	MaxAhead, MaxBehind time.Duration // of a record's timestamp
}

// ExpiresSooner reports whether retention may delete records that it kept under an earlier configuration.
func (c *TopicConfig) ExpiresSooner(was *TopicConfig) bool {
	lower := func(is, before int64) bool {
		unlimitedBefore := before < 0 || !was.Delete
		return is >= 0 && (unlimitedBefore || is < before)
	}
	return c.Delete && (lower(int64(c.Retention), int64(was.Retention)) || lower(c.RetentionBytes, was.RetentionBytes))
}

// SettingType is the type of a value, numbered as in Kafka's DescribeConfigs.
type SettingType int8

// The types.
const (
	TypeBoolean SettingType = 1
	TypeString  SettingType = 2
	TypeInt     SettingType = 3
	TypeLong    SettingType = 5
	TypeDouble  SettingType = 6
	TypeList    SettingType = 7
)

// TopicSetting is one of the settings that a topic may have, under Kafka's name.
type TopicSetting struct {
	Name, Default string
	Type          SettingType
	// Hint marks a setting that is accepted and kept, but changes nothing.
	Hint  bool
	parse func(value string) error
}

// TopicSettings lists the settings and the hints that a topic shows, by name, at a cluster level.
func TopicSettings(level release.Level) []TopicSetting {
	all := new(TopicConfig).settings()
	if level.Has(release.CompressionHints) {
		all = slices.Concat(CompressionHints(), all)
	}
	slices.SortStableFunc(all, func(a, b TopicSetting) int { return strings.Compare(a.Name, b.Name) })
	return slices.CompactFunc(all, func(a, b TopicSetting) bool { return a.Name == b.Name })
}

// settings returns the table of what Topic.Chosen may hold, with parsers that write
// to c. Stored commands and snapshots of every level are judged by this table.
func (c *TopicConfig) settings() []TopicSetting {
	const never = "9223372036854775807"
	var unused int64
	return []TopicSetting{
		{"cleanup.policy", "delete", TypeList, false, c.parsePolicy},
		{"compression.type", "producer", TypeString, false, oneOf("producer")},
		{"delete.retention.ms", "86400000", TypeLong, false, millis(&c.DeleteRetention, 0)},
		{"file.delete.delay.ms", "60000", TypeLong, true, whole(&unused, 0, math.MaxInt64)},
		{"flush.messages", "1", TypeLong, true, whole(&unused, 1, math.MaxInt64)},
		{"flush.ms", "0", TypeLong, true, whole(&unused, 0, math.MaxInt64)},
		{"follower.replication.throttled.replicas", "", TypeList, true, func(string) error { return nil }},
		{"index.interval.bytes", "4096", TypeInt, true, whole(&unused, 0, math.MaxInt32)},
		{"leader.replication.throttled.replicas", "", TypeList, true, func(string) error { return nil }},
		{"local.retention.bytes", "-2", TypeLong, false, size(&c.LocalRetentionBytes, -2, math.MaxInt64)},
		{"local.retention.ms", "-2", TypeLong, false, millis(&c.LocalRetention, -2)},
		{"max.compaction.lag.ms", never, TypeLong, false, millis(&c.MaxCompactionLag, 1)},
		{"max.message.bytes", "1048588", TypeInt, false, size(&c.MaxMessageBytes, 0, MaxBatchBytes)},
		{"message.timestamp.after.max.ms", "3600000", TypeLong, false, millis(&c.MaxAhead, 0)},
		{"message.timestamp.before.max.ms", never, TypeLong, false, millis(&c.MaxBehind, 0)},
		{"message.timestamp.type", "CreateTime", TypeString, false, c.parseTimestampType},
		{"min.cleanable.dirty.ratio", "0.5", TypeDouble, false, c.parseDirtyRatio},
		{"min.compaction.lag.ms", "0", TypeLong, false, millis(&c.MinCompactionLag, 0)},
		{minISRSetting, "", TypeInt, false, whole(&c.MinISR, 1, math.MaxInt32)},
		{"preallocate", "false", TypeBoolean, true, oneOf("true", "false")},
		{remoteSetting, "false", TypeBoolean, false, c.parseRemote},
		{"retention.bytes", "-1", TypeLong, false, size(&c.RetentionBytes, -1, math.MaxInt64)},
		{"retention.ms", "604800000", TypeLong, false, millis(&c.Retention, -1)},
		{"segment.bytes", "67108864", TypeInt, false, size(&c.SegmentBytes, 1024, math.MaxInt32)},
		{"segment.index.bytes", "10485760", TypeInt, true, whole(&unused, 4, math.MaxInt32)},
		{"segment.jitter.ms", "0", TypeLong, true, whole(&unused, 0, math.MaxInt64)},
		{"segment.ms", "604800000", TypeLong, false, millis(&c.SegmentAge, 1)},
		{"unclean.leader.election.enable", "false", TypeBoolean, false, oneOf("false")},
	}
}

const (
	minISRSetting = "min.insync.replicas"
	remoteSetting = "remote.storage.enable"
)

func internalSettings() map[string]string {
	return map[string]string{
		"cleanup.policy":    "compact",
		"segment.bytes":     "8388608",
		"segment.ms":        "3600000",
		"max.message.bytes": "16777216",
	}
}

// Own returns the value that was set for the topic itself, if one was.
func (t *Topic) Own(s TopicSetting) (value string, set bool) {
	if hint, ok := t.Hints[s.Name]; ok {
		return hint, true
	}
	value, set = t.Chosen[s.Name]
	return value, set
}

// BuiltIn returns the value that holds for the topic if neither it nor the cluster sets one.
func (t *Topic) BuiltIn(s TopicSetting) string {
	if s.Name == minISRSetting {
		return strconv.Itoa(defaultMinISR(t.Partitions[0].Factor()))
	}
	return s.Default
}

// Setting returns the value that holds for a topic.
func (s *State) Setting(t *Topic, setting TopicSetting) string {
	if own, set := t.Own(setting); set {
		return own
	}
	return cmp.Or(s.Inherited(t)[setting.Name], t.BuiltIn(setting))
}

// choose replaces a topic's settings.
func (x *tx) choose(t *Topic, chosen map[string]string) *Error {
	t.Chosen = map[string]string{}
	for name, value := range chosen {
		t.Chosen[name] = strings.TrimSpace(value)
	}
	var err error
	t.Config, err = parseTopicConfig(t.Chosen, x.Inherited(t))
	if err != nil {
		return Errorf(InvalidConfig, "%v", err)
	}
	return x.adopt(t)
}

// adopt follows a change of a topic's Config.
func (x *tx) adopt(t *Topic) *Error {
	if err := t.checkRemote(x.Settings.Store); err != nil {
		return err
	}
	// A lower minimum lets commits go on without the eligible replicas.
	for _, p := range t.Partitions {
		if len(p.ELR) > 0 {
			x.change(p.ID, func(*Partition) {})
		}
	}
	return nil
}

func findTopicSetting(name string) (int, *Error) {
	var names []string
	for i, s := range new(TopicConfig).settings() {
		if s.Name == name {
			return i, nil
		}
		names = append(names, s.Name)
	}
	return 0, Errorf(InvalidConfig, "ebb has no topic setting %.100q%s", name, didYouMean(name, names))
}

func parseTopicConfig(chosen, inherited map[string]string) (*TopicConfig, error) {
	c := &TopicConfig{}
	table := c.settings()
	for _, s := range table {
		// A test holds every default to its parser, and parseSettings those that are inherited.
		if value := cmp.Or(inherited[s.Name], s.Default); value != "" {
			_ = s.parse(value)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(chosen)) {
		i, refusal := findTopicSetting(name)
		if refusal != nil {
			return nil, refusal
		}
		if err := table[i].parse(chosen[name]); err != nil {
			return nil, fmt.Errorf("%s=%.100q: %w", name, chosen[name], err)
		}
	}
	if c.MinCompactionLag > c.MaxCompactionLag {
		return nil, errors.New("min.compaction.lag.ms must not exceed max.compaction.lag.ms")
	}
	return c, nil
}

func (c *TopicConfig) parsePolicy(value string) error {
	c.Delete = false
	c.Compact = false
	for policy := range strings.SplitSeq(value, ",") {
		switch strings.TrimSpace(policy) {
		case "delete":
			c.Delete = true
		case "compact":
			c.Compact = true
		default:
			return errors.New("use delete, compact or compact,delete")
		}
	}
	return nil
}

func (c *TopicConfig) parseTimestampType(value string) error {
	c.LogAppendTime = strings.EqualFold(value, "LogAppendTime")
	return oneOf("CreateTime", "LogAppendTime")(value)
}

func (c *TopicConfig) parseRemote(value string) error {
	c.Remote = strings.EqualFold(value, "true")
	return oneOf("true", "false")(value)
}

func (c *TopicConfig) parseDirtyRatio(value string) error {
	ratio, err := strconv.ParseFloat(value, 64)
	valid := err == nil && ratio >= 0 && ratio <= 1
	if !valid {
		return errors.New("use a number from 0 to 1")
	}
	c.MinDirtyRatio = ratio
	return nil
}

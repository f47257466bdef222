package metadata

import (
	"maps"
	"slices"
	"strings"

	"github.com/ebb/ebb/internal/release"
)

// Kafka has topic settings that the state machine refuses, and must go on
// refusing, since stored logs are replayed. Tools that copy topics send them
// all the same, so a proposer sifts them out of its command.

// CompressionHints lists the settings that say how Kafka would compress a topic
// again. They are kept in Topic.Hints for tools to read back, and change nothing.
func CompressionHints() []TopicSetting {
	var unused int64
	return []TopicSetting{
		{"compression.gzip.level", "-1", TypeInt, true, whole(&unused, -1, 9)},
		{"compression.lz4.level", "9", TypeInt, true, whole(&unused, 1, 17)},
		{"compression.type", "producer", TypeString, true, oneOf("producer", "uncompressed", "gzip", "snappy", "lz4", "zstd")},
		{"compression.zstd.level", "3", TypeInt, true, whole(&unused, -131072, 22)},
	}
}

// AbsentSettings gives Kafka's default for each of its topic settings that ebb
// does not have. At that value a setting asks for nothing.
func AbsentSettings() map[string]string {
	return map[string]string{
		"errors.deadletterqueue.group.enable": "false",
		"internal.segment.bytes":              "",
		"max.decompressed.message.bytes":      "2147483639",
		"remote.copy.lag.bytes":               "-1",
		"remote.copy.lag.ms":                  "0",
		"remote.log.copy.disable":             "false",
		"remote.log.delete.on.disable":        "false",
		// Kafka 4 has dropped these, but topics are also copied from Kafka 3.
		"message.downconversion.enable":       "true",
		"message.format.version":              "3.0-IV1",
		"message.timestamp.difference.max.ms": "9223372036854775807",
	}
}

// Sift leaves in Settings only what the state machine is to judge.
func (c *CreateTopic) Sift(level release.Level) error {
	hints, err := sift(c.Settings, level)
	c.Hints = hints
	return err
}

// Sift leaves in Set and Reset only what the state machine is to judge.
func (c *ConfigureTopic) Sift(level release.Level) error {
	hints, err := sift(c.Set, level)
	if err != nil {
		return err
	}
	c.SetHints = hints
	absent := AbsentSettings()
	var reset []string
	for _, name := range c.Reset {
		_, isAbsent := absent[name]
		_, isHint := findHint(name)
		_, unknown := findTopicSetting(name)
		if isHint && level.Has(release.CompressionHints) {
			c.ResetHints = append(c.ResetHints, name)
		}
		// Level 1 stored compression.type as a setting, so its reset goes to both places.
		onlyHint := isHint && unknown != nil
		if !isAbsent && !onlyHint {
			reset = append(reset, name)
		}
	}
	c.Reset = reset
	return nil
}

// sift takes the hints and the absent settings out of settings, and returns the hints. It turns values such as 7d into numbers.
func sift(settings map[string]string, level release.Level) (map[string]string, error) {
	hints, absent := map[string]string{}, AbsentSettings()
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		settings[name] = plainValue(name, settings[name])
		value := strings.TrimSpace(settings[name])
		if hint, isHint := findHint(name); isHint && !staysSetting(level, name, value) {
			if err := hint.parse(value); err != nil {
				return nil, Errorf(InvalidConfig, "%s=%.100q: %v", name, value, err)
			}
			hints[name] = value
			delete(settings, name)
		}
		if byDefault, isAbsent := absent[name]; isAbsent {
			if !strings.EqualFold(value, byDefault) {
				return nil, Errorf(InvalidConfig, "%s=%.100q: ebb lacks this setting, and takes only its default, %q",
					name, value, byDefault)
			}
			delete(settings, name)
		}
	}
	return hints, nil
}

func findHint(name string) (TopicSetting, bool) {
	for _, hint := range CompressionHints() {
		if hint.Name == name {
			return hint, true
		}
	}
	return TopicSetting{}, false
}

// hintsAfter returns what a topic's hints become.
func (c ConfigureTopic) hintsAfter(old map[string]string) map[string]string {
	hints := map[string]string{}
	if !c.Replace {
		maps.Copy(hints, old)
	}
	// A command of level 1 names compression.type in Set and Reset.
	for _, name := range slices.Concat(c.ResetHints, c.Reset, slices.Collect(maps.Keys(c.Set))) {
		delete(hints, name)
	}
	maps.Copy(hints, c.SetHints)
	return nilIfEmpty(hints)
}

// nilIfEmpty keeps a state equal to the one that its snapshot gives.
func nilIfEmpty(hints map[string]string) map[string]string {
	if len(hints) == 0 {
		return nil
	}
	return hints
}

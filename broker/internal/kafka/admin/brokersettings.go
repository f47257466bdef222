package admin

import (
	"cmp"
	"errors"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/kafka/codes"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/release"
)

const (
	// allBrokers is the name of the resource that kafka-configs calls --entity-default.
	allBrokers = ""

	offsetsRetention = "offsets.retention.minutes"
)

// brokerSetting is one of the cluster's settings, under Kafka's name and in Kafka's unit.
type brokerSetting struct {
	name string
	key  string // of the cluster setting
	kind metadata.SettingType
	// chosen is "" unless a value was set.
	chosen, builtIn string
}

// brokerSettings lists the cluster's settings that Kafka has a name for.
func brokerSettings(state *metadata.State) []brokerSetting {
	var list []brokerSetting
	add := func(name, key string, kind metadata.SettingType, value, builtIn string) {
		if _, set := state.Chosen[key]; !set {
			value = ""
		}
		list = append(list, brokerSetting{name: name, key: key, kind: kind, chosen: value, builtIn: builtIn})
	}
	s := state.Settings
	add("auto.create.topics.enable", "auto-create-topics", metadata.TypeBoolean, strconv.FormatBool(s.AutoCreateTopics), "true")
	add("default.replication.factor", metadata.DefaultReplicasKey, metadata.TypeInt,
		strconv.Itoa(s.Replicas), strconv.Itoa(state.InternalFactor()))
	add("num.partitions", metadata.DefaultPartitionsKey, metadata.TypeInt, strconv.Itoa(s.Partitions), "1")
	add(offsetsRetention, metadata.OffsetsRetentionKey, metadata.TypeInt, minutesOf(s.OffsetsRetention), "10080")
	// A built-in value may depend on the number of replicas.
	usual := metadata.Topic{Partitions: []*metadata.Partition{{Replicas: make(metadata.Nodes, state.DefaultFactor())}}}
	for _, setting := range metadata.TopicSettings(release.Highest) {
		if name := setting.BrokerName(); name != "" {
			add(name, setting.DefaultKey(), setting.Type, s.TopicDefaults[setting.Name], usual.BuiltIn(setting))
		}
	}
	return list
}

func minutesOf(d time.Duration) string {
	if d == metadata.Forever {
		return strconv.Itoa(math.MaxInt32)
	}
	return strconv.Itoa(int(math.Ceil(d.Minutes())))
}

// coarseName is another name for a broker setting in milliseconds.
type coarseName struct {
	name, fine string
	unit       time.Duration
}

// coarseNames is in the order in which they count, if a request has several for one setting. The fine name comes before all.
var coarseNames = []coarseName{
	{"log.retention.minutes", "log.retention.ms", time.Minute},
	{"log.retention.hours", "log.retention.ms", time.Hour},
	{"log.roll.hours", "log.roll.ms", time.Hour},
	{"log.roll.jitter.hours", "log.roll.jitter.ms", time.Hour},
}

func hoursName(fine string) (name string, ok bool) {
	for _, c := range coarseNames {
		if c.fine == fine && c.unit == time.Hour {
			return c.name, true
		}
	}
	return "", false
}

func coarseIndex(name string) int {
	return slices.IndexFunc(coarseNames, func(c coarseName) bool { return c.name == name })
}

// isThrottle reports whether kafka-reassign-partitions sets and clears a setting. Moves follow move-rate instead.
func isThrottle(name string) bool {
	switch name {
	case "leader.replication.throttled.rate", "follower.replication.throttled.rate", "replica.alter.log.dirs.io.max.bytes.per.second":
		return true
	}
	return false
}

// configureBrokers turns edits of Kafka's broker settings into a change of the cluster's.
// AlterConfigs resets none that it leaves out: its callers do not know that they would shorten a retention which `ebb config` has set.
func configureBrokers(state *metadata.State, broker string, edits []configEdit) change {
	settings := brokerSettings(state)
	set := map[string]string{}
	edits = slices.SortedStableFunc(slices.Values(edits), func(a, b configEdit) int { return coarseIndex(a.Name) - coarseIndex(b.Name) })
	for _, e := range edits {
		if isThrottle(e.Name) {
			continue
		}
		key, value, err := clusterEdit(settings, e)
		if err != nil {
			return change{err: err}
		}
		if broker != allBrokers {
			return change{err: codes.Refuse(kerr.InvalidConfig, "%s is the same on every node of ebb; set it with --entity-default", e.Name)}
		}
		set[key] = cmp.Or(set[key], value)
	}
	return change{command: metadata.Command{Configure: &metadata.Configure{Set: set}}, moot: len(set) == 0}
}

// clusterEdit returns the cluster setting that an edit is about, and its new value, or "" to reset it.
func clusterEdit(settings []brokerSetting, e configEdit) (key, value string, err error) {
	name, unit := e.Name, time.Duration(0)
	if i := coarseIndex(name); i >= 0 {
		name, unit = coarseNames[i].fine, coarseNames[i].unit
	}
	i := slices.IndexFunc(settings, func(s brokerSetting) bool { return s.name == name })
	if i < 0 {
		return "", "", codes.Refuse(kerr.InvalidConfig,
			"ebb has no broker setting %.100q to change; `ebb config list` shows the cluster's settings", e.Name)
	}
	s := settings[i]
	switch {
	case e.Op == kmsg.IncrementalAlterConfigOpDelete:
		return s.key, "", nil
	case e.Op != kmsg.IncrementalAlterConfigOpSet && s.kind != metadata.TypeList:
		return "", "", notAList(e)
	case e.Op != kmsg.IncrementalAlterConfigOpSet:
		value = editList(cmp.Or(s.chosen, s.builtIn), e)
	case unit != 0:
		value, err = inMillis(e, unit)
	case name == offsetsRetention:
		value, err = fromMinutes(e)
	default:
		value = strings.TrimSpace(*e.Value)
	}
	if err == nil && value == "" {
		err = codes.Refuse(kerr.InvalidRequest, "%s cannot be empty; delete it to have the built-in value", e.Name)
	}
	return s.key, value, err
}

func wholeNumber(e configEdit) (int64, error) {
	n, err := strconv.ParseInt(strings.TrimSpace(*e.Value), 10, 32)
	if err != nil {
		return 0, codes.Refuse(kerr.InvalidRequest, "%s=%.100q: use a whole number up to %d", e.Name, *e.Value, math.MaxInt32)
	}
	return n, nil
}

// inMillis keeps -1, which is no limit in any unit.
func inMillis(e configEdit, unit time.Duration) (string, error) {
	n, err := wholeNumber(e)
	if n != -1 {
		n *= unit.Milliseconds()
	}
	return strconv.FormatInt(n, 10), err
}

// fromMinutes writes a duration. Kafka's users say never with a huge number.
func fromMinutes(e configEdit) (string, error) {
	n, err := wholeNumber(e)
	if n >= int64(metadata.Forever/time.Minute) {
		return "never", nil
	}
	return strconv.FormatInt(n, 10) + "m", err
}

// brokerError gives a refused value the code that it has for a broker.
func brokerError(err error) error {
	if refused, ok := errors.AsType[*metadata.Error](err); ok && refused.Kind == metadata.InvalidConfig {
		return codes.Refuse(kerr.InvalidRequest, "%v", err)
	}
	return err
}

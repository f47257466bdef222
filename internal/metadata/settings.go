package metadata

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/release"
	"github.com/ebb/ebb/internal/units"
)

// minSessionTimeout leaves room for several heartbeats.
const minSessionTimeout = time.Second

// Settings are the cluster's settings as the code uses them.
type Settings struct {
	SessionTimeout   time.Duration
	ReplicaLagTime   time.Duration
	RepairAfter      time.Duration // Forever for never
	MoveRate         int64         // or units.Unlimited
	AutoCreateTopics bool
	Store            Store
	UploadRate       int64 // of each node, or units.Unlimited
	// OffsetsRetention is how long a group's offsets are kept once nobody uses them, or Forever.
	OffsetsRetention time.Duration
	// GroupSession is how long a member with group.protocol=consumer may be silent.
	GroupSession time.Duration
	// Partitions and Replicas are those of a new topic that names none. Replicas is 0 unless it was set; see State.DefaultFactor.
	Partitions, Replicas int
	// TopicDefaults has the defaults that were set, by the topic setting's name and in Kafka's units.
	TopicDefaults map[string]string
}

type setting struct {
	key, byDefault, help string
	parse                func(value string) error
	// onlyChosen keeps byDefault from the parser.
	onlyChosen bool
}

// table returns the settings of a cluster level, with parsers that write to s.
func (s *Settings) table(level release.Level) []setting {
	if level.Has(release.Defaults) {
		return append(s.basicTable(), s.defaultsTable()...)
	}
	return s.basicTable()
}

func (s *Settings) basicTable() []setting {
	return []setting{
		{
			key:       "session-timeout",
			byDefault: "18s",
			help:      "silence after which the controller fences a node",
			parse:     into(&s.SessionTimeout, units.ParseDuration),
		},
		{
			key:       "replica-lag-time",
			byDefault: "30s",
			help:      "lag after which a leader drops a follower",
			parse:     into(&s.ReplicaLagTime, units.ParseDuration),
		},
		{
			key:       "repair-after",
			byDefault: "15m",
			help:      "absence after which a node's replicas are rebuilt elsewhere, or never",
			parse:     into(&s.RepairAfter, durationOrNever),
		},
		{
			key:       "move-rate",
			byDefault: "100MiB/s",
			help:      "pace of a drain, repair or rebalance that names none",
			parse:     into(&s.MoveRate, units.ParseStoredRate),
		},
		{
			key:       "auto-create-topics",
			byDefault: "true",
			help:      "create a topic when a client first asks for it",
			parse:     into(&s.AutoCreateTopics, trueOrFalse),
		},
		{
			key:       "remote-store",
			byDefault: "",
			help:      "shared store for topics with remote.storage.enable: s3://bucket/prefix or file:///shared/dir",
			parse:     into(&s.Store.URL, storeURL),
		},
		{
			key:       "remote-store-endpoint",
			byDefault: "",
			help:      "URL of an S3-compatible service other than Amazon's",
			parse:     into(&s.Store.Endpoint, endpointURL),
		},
		{
			key:       "remote-store-region",
			byDefault: "us-east-1",
			help:      "region of the bucket",
			parse:     into(&s.Store.Region, func(v string) (string, error) { return v, nil }),
		},
		{
			key:       "remote-store-machine-role",
			byDefault: "false",
			help:      "ask the cloud's metadata service for credentials, if there are none",
			parse:     into(&s.Store.MachineRole, trueOrFalse),
		},
		{
			key:       "remote-upload-rate",
			byDefault: "200MiB/s",
			help:      "pace of each node's uploads",
			parse:     into(&s.UploadRate, units.ParseStoredRate),
		},
	}
}

func defaultSettings() Settings {
	s, _ := parseSettings(nil) // A test holds every default to its parser.
	return s
}

func parseSettings(chosen map[string]string) (Settings, error) {
	var s Settings
	for _, e := range s.table(release.Highest) {
		value, ok := chosen[e.key]
		if !ok && e.onlyChosen {
			continue
		}
		if !ok {
			value = e.byDefault
		}
		if err := e.parse(value); err != nil {
			return s, fmt.Errorf("%s: %w", e.key, err)
		}
	}
	if s.SessionTimeout < minSessionTimeout {
		return s, fmt.Errorf("session-timeout must be at least %s, or healthy nodes would be fenced between heartbeats", minSessionTimeout)
	}
	if s.ReplicaLagTime <= s.SessionTimeout {
		return s, fmt.Errorf("replica-lag-time (%s) must exceed session-timeout (%s): "+
			"a leader that is itself the slow one would drop its healthy followers before the controller could fence it; "+
			"set both in one command",
			s.ReplicaLagTime, s.SessionTimeout)
	}
	return s, nil
}

// ListSettings describes every cluster setting.
func (s *State) ListSettings() []api.Setting {
	var list []api.Setting
	for _, e := range new(Settings).table(s.Level) {
		value, set := s.Chosen[e.key]
		if !set {
			value = e.byDefault
		}
		list = append(list, api.Setting{Key: e.key, Value: value, Default: e.byDefault, Set: set, Help: e.help})
	}
	return list
}

// Configure changes cluster settings, all or none. An empty value resets one.
type Configure struct {
	Set map[string]string `json:"set"`
}

// CheckRates refuses a rate that lacks its unit. It is for the proposer: the
// state machine takes such a rate, since stored logs hold some.
func (c Configure) CheckRates() error {
	for _, key := range []string{"move-rate", "remote-upload-rate"} {
		value := strings.TrimSpace(c.Set[key])
		if _, err := units.ParseRate(value); value != "" && err != nil {
			return Errorf(InvalidConfig, "%s: %v", key, err)
		}
	}
	return nil
}

func (x *tx) configure(c Configure) *Error {
	var keys []string
	for _, e := range x.ListSettings() {
		keys = append(keys, e.Key)
	}
	chosen := map[string]string{}
	maps.Copy(chosen, x.Chosen)
	for _, key := range slices.Sorted(maps.Keys(c.Set)) {
		if !slices.Contains(keys, key) {
			return unknownSetting(key, keys)
		}
		value := strings.TrimSpace(c.Set[key])
		if value == "" {
			delete(chosen, key)
		} else {
			chosen[key] = value
		}
	}
	settings, err := parseSettings(chosen)
	if err != nil {
		return Errorf(InvalidConfig, "%v", err)
	}
	if err := x.checkStore(settings.Store); err != nil {
		return err
	}
	if err := x.checkDefaults(settings); err != nil {
		return err
	}
	sameDefaults := maps.Equal(settings.TopicDefaults, x.Settings.TopicDefaults)
	x.Chosen = chosen
	x.Settings = settings
	if sameDefaults {
		return nil
	}
	return x.inherit()
}

func unknownSetting(key string, keys []string) *Error {
	advice := didYouMean(key, keys)
	if meant, ok := meantDefault(key); ok && slices.Contains(keys, meant) {
		advice = fmt.Sprintf("; did you mean %s?", meant)
		if strings.HasSuffix(key, ".hours") || strings.HasSuffix(key, ".minutes") {
			advice += " Give its value a unit, as in 72h"
		}
	}
	return Errorf(InvalidConfig, "there is no setting %.100q%s (`ebb config list` shows them)", key, advice)
}

package metadata

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/ebb/ebb/client/api"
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
}

type setting struct {
	key, byDefault, help string
	parse                func(value string) error
}

// table returns the settings, with parsers that write to s.
func (s *Settings) table() []setting {
	return []setting{
		{"session-timeout", "18s", "silence after which the controller fences a node", into(&s.SessionTimeout, units.ParseDuration)},
		{"replica-lag-time", "30s", "lag after which a leader drops a follower", into(&s.ReplicaLagTime, units.ParseDuration)},
		{"repair-after", "15m", "absence after which a node's replicas are rebuilt elsewhere, or never", into(&s.RepairAfter, durationOrNever)},
		{"move-rate", "100MiB/s", "pace of a drain, repair or rebalance that names none", into(&s.MoveRate, units.ParseStoredRate)},
		{"auto-create-topics", "true", "create a topic when a client first asks for it", into(&s.AutoCreateTopics, trueOrFalse)},
		{"remote-store", "", "shared store for topics with remote.storage.enable: s3://bucket/prefix or file:///shared/dir", into(&s.Store.URL, storeURL)},
		{"remote-store-endpoint", "", "URL of an S3-compatible service other than Amazon's", into(&s.Store.Endpoint, endpointURL)},
		{"remote-store-region", "us-east-1", "region of the bucket", into(&s.Store.Region, func(v string) (string, error) { return v, nil })},
		{"remote-store-machine-role", "false", "ask the cloud's metadata service for credentials, if there are none", into(&s.Store.MachineRole, trueOrFalse)},
		{"remote-upload-rate", "200MiB/s", "pace of each node's uploads", into(&s.UploadRate, units.ParseStoredRate)},
	}
}

func defaultSettings() Settings {
	s, _ := parseSettings(nil) // a test holds every default to its parser
	return s
}

func parseSettings(chosen map[string]string) (Settings, error) {
	var s Settings
	for _, e := range s.table() {
		value, ok := chosen[e.key]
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
		return s, fmt.Errorf("replica-lag-time (%s) must exceed session-timeout (%s): a leader that is itself the slow one would drop its healthy followers before the controller could fence it; set both in one command",
			s.ReplicaLagTime, s.SessionTimeout)
	}
	return s, nil
}

// ListSettings describes every cluster setting.
func (s *State) ListSettings() []api.Setting {
	var list []api.Setting
	for _, e := range new(Settings).table() {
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
// state machine takes such a rate, as that of the first release does.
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
			return Errorf(InvalidConfig, "there is no setting %.100q%s (`ebb config list` shows them)", key, didYouMean(key, keys))
		}
		if chosen[key] = strings.TrimSpace(c.Set[key]); chosen[key] == "" {
			delete(chosen, key)
		}
	}
	settings, err := parseSettings(chosen)
	if err != nil {
		return Errorf(InvalidConfig, "%v", err)
	}
	if err := x.checkStore(settings.Store); err != nil {
		return err
	}
	x.Chosen, x.Settings = chosen, settings
	return nil
}

package metadata

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/release"
)

type snapshot struct {
	Version release.Level `json:"version"`
	State   *State        `json:"state"`
}

// Encode writes a snapshot. Equal states give equal bytes.
func (s *State) Encode() []byte {
	out, err := json.Marshal(snapshot{Version: s.Level, State: s})
	if err != nil {
		panic(fmt.Sprintf("cluster: the state cannot be encoded: %v", err))
	}
	return out
}

// Decode reads a snapshot.
func Decode(raw []byte) (*State, error) {
	var snap snapshot
	err := json.Unmarshal(raw, &snap)
	if snap.Version > release.Highest {
		return nil, fmt.Errorf("%w: format %d, and this one reads %d", ErrNewerFormat, snap.Version, release.Highest)
	}
	if err != nil {
		return nil, fmt.Errorf("metadata snapshot: %w", err)
	}
	s := snap.State
	partMissing := s == nil ||
		slices.Contains(s.Nodes, nil) || slices.Contains(s.Topics, nil) || slices.Contains(s.Jobs, nil) ||
		slices.Contains(s.Users, nil) || slices.Contains(s.Audit, nil)
	if partMissing {
		return nil, errors.New("metadata snapshot: a part is missing")
	}
	s.Level = snap.Version
	s.Settings, err = parseSettings(s.Chosen)
	if err != nil {
		return nil, fmt.Errorf("metadata snapshot: %w", err)
	}
	for _, t := range s.Topics {
		t.Config, err = parseTopicConfig(t.Chosen, s.Inherited(t))
		if err != nil {
			return nil, fmt.Errorf("metadata snapshot: topic %s: %w", t.Name, err)
		}
		for i, p := range t.Partitions {
			if p == nil {
				return nil, fmt.Errorf("metadata snapshot: %s is missing", t.PartitionName(int32(i)))
			}
			p.ID = ids.Partition{Topic: t.ID, Index: int32(i)}
		}
		s.names = append(s.names, topicName{t.Name, t.ID})
	}
	slices.SortFunc(s.names, func(a, b topicName) int { return strings.Compare(a.name, b.name) })
	if err := s.checkCoherent(); err != nil {
		return nil, fmt.Errorf("metadata snapshot: %w", err)
	}
	return s, nil
}

// Found returns the first state of a cluster, at index 1, with the founder as
// its only node and voter, and at the highest level that the founder supports.
func Found(clusterID string, founder Register) *State {
	s := &State{ID: clusterID, Voters: []ids.Member{founder.Member}, Settings: defaultSettings()}
	s.Level = founder.Release.OrFirst().MaxLevel
	s, _, _ = s.Apply(1, Command{Register: &founder}) // An empty cluster refuses nobody.
	return s
}

package metadata

import (
	"maps"
	"slices"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/units"
)

// DeleteTopic deletes a topic and its records.
type DeleteTopic struct {
	ID ids.Topic `json:"id"`
}

// usersTopic returns a topic that users may change, which ebb's own is not.
func (x *tx) usersTopic(id ids.Topic) (*Topic, *Error) {
	switch t := x.TopicByID(id); {
	case t == nil:
		return nil, Errorf(NotFound, "there is no such topic")
	case t.Internal():
		return nil, Errorf(Invalid, "%s belongs to ebb and cannot be changed", t.Name)
	default:
		return t, nil
	}
}

func (x *tx) deleteTopic(c DeleteTopic) *Error {
	t, err := x.usersTopic(c.ID)
	if err != nil {
		return err
	}
	x.rememberTopic(t)
	byID, _ := x.topicIndex(t.ID)
	byName, _ := x.nameIndex(t.Name)
	x.Topics = slices.Delete(slices.Clone(x.Topics), byID, byID+1)
	x.names = slices.Delete(slices.Clone(x.names), byName, byName+1)
	x.Deleted = appendLatest(x.Deleted, t.ID, maxDeleted)
	return nil
}

// GrowTopic adds partitions until there are Total.
type GrowTopic struct {
	ID    ids.Topic `json:"id"`
	Total int32     `json:"total"`
	// Assignment, if given, has one entry for each new partition.
	Assignment []Nodes `json:"assignment,omitempty"`
	// Placed is where the controller would put them, if there is no Assignment.
	Placed []Nodes `json:"placed,omitempty"`
}

func (x *tx) growTopic(c GrowTopic) *Error {
	t, err := x.usersTopic(c.ID)
	if err != nil {
		return err
	}
	more, factor := int(c.Total)-len(t.Partitions), len(t.Partitions[0].Target())
	assignmentFits := len(c.Assignment) == more && more > 0 && len(c.Assignment[0]) == factor
	switch {
	case more < 1:
		return Errorf(InvalidPartitions, "topic %q has %s already, and their number can only rise",
			t.Name, units.Count(len(t.Partitions), "partition"))
	case len(c.Assignment) > 0 && !assignmentFits:
		return Errorf(InvalidAssignment, "give %d replicas for each of the %d new partitions", factor, more)
	}
	return x.addPartitions(x.editTopic(t.ID), more, factor, c.Assignment, c.Placed)
}

// ConfigureTopic changes a topic's settings.
type ConfigureTopic struct {
	ID    ids.Topic         `json:"id"`
	Set   map[string]string `json:"set,omitempty"`
	Reset []string          `json:"reset,omitempty"`
	// Replace resets all that Set does not name.
	Replace bool `json:"replace,omitempty"`
	// SetHints and ResetHints are what Sift has taken out of Set and Reset.
	SetHints   map[string]string `json:"set_hints,omitempty"`
	ResetHints []string          `json:"reset_hints,omitempty"`
}

func (x *tx) configureTopic(c ConfigureTopic) *Error {
	old, err := x.usersTopic(c.ID)
	if err != nil {
		return err
	}
	chosen := map[string]string{}
	if !c.Replace {
		maps.Copy(chosen, old.Chosen)
	}
	for _, name := range c.Reset {
		if _, err := findTopicSetting(name); err != nil {
			return err
		}
		delete(chosen, name)
	}
	maps.Copy(chosen, c.Set)
	t := x.editTopic(c.ID)
	t.Hints = c.hintsAfter(old.Hints)
	return x.choose(t, chosen)
}

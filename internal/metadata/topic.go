package metadata

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/ebb/ebb/internal/ids"
)

const (
	// OffsetsTopic holds consumer groups' offsets and members.
	OffsetsTopic = "__consumer_offsets"
	// OffsetsPartitions is fixed, since a group's partition follows from its name.
	OffsetsPartitions = 8
	// MaxPartitions bounds a cluster: every node holds the whole state, and the
	// controller walks it several times a second while a job runs.
	MaxPartitions = 200_000

	maxNameLength = 249 // Kafka's
	// maxDeleted bounds State.Deleted. A node that misses more deletions than
	// this keeps the older logs, and says so.
	maxDeleted = 10_000
)

// Topic is a named set of partitions.
type Topic struct {
	ID   ids.Topic `json:"id"`
	Name string    `json:"name"`
	// Chosen holds only the settings that were set.
	Chosen map[string]string `json:"settings,omitempty"`
	// Hints holds the CompressionHints that were set. It is advisory: a snapshot of the first release lacks it.
	Hints      map[string]string `json:"hints,omitempty"`
	Partitions []*Partition      `json:"partitions"`
	Heritage   Heritage          `json:"heritage,omitzero"`
	// Config is Chosen, parsed, with the defaults filled in.
	Config *TopicConfig `json:"-"`
}

// Internal reports whether the topic is ebb's own.
func (t *Topic) Internal() bool { return t.Name == OffsetsTopic }

// PartitionName writes a partition as users do: orders/3.
func (t *Topic) PartitionName(index int32) string { return t.Name + "/" + strconv.Itoa(int(index)) }

// MinISR is how many current copies a commit needs. It follows the settled
// replicas, so that starting a move never blocks writes.
func (t *Topic) MinISR(p *Partition) int {
	return min(cmp.Or(t.Config.MinISR, defaultMinISR(p.Factor())), p.Factor())
}

func defaultMinISR(factor int) int {
	if factor >= 3 {
		return 2
	}
	return 1
}

// DefaultFactor is the replication factor of a topic that names none, and the
// one that the offsets topic is kept at.
func (s *State) DefaultFactor() int { return min(len(s.Staying()), 3) }

// CreateTopic makes a topic. For OffsetsTopic only the id counts.
type CreateTopic struct {
	Name string    `json:"name"`
	ID   ids.Topic `json:"id"`
	// Partitions and Factor are 0 for the default.
	Partitions int32 `json:"partitions,omitempty"`
	Factor     int   `json:"factor,omitempty"`
	// Assignment, if given, stands in for both.
	Assignment []Nodes           `json:"assignment,omitempty"`
	Settings   map[string]string `json:"settings,omitempty"`
	Hints      map[string]string `json:"hints,omitempty"` // see Sift
	Heritage   Heritage          `json:"heritage,omitzero"`
}

func (x *tx) createTopic(c CreateTopic) *Error {
	if err := CheckTopicName(c.Name); err != nil {
		return err
	}
	byName, nameTaken := x.nameIndex(c.Name)
	byID, idTaken := x.topicIndex(c.ID)
	if nameTaken || idTaken {
		return Errorf(Exists, "topic %q exists already", c.Name)
	}
	if c.Name == OffsetsTopic {
		c = CreateTopic{Name: c.Name, ID: c.ID, Partitions: OffsetsPartitions, Settings: offsetsSettings()}
	}
	t := &Topic{ID: c.ID, Name: c.Name, Hints: nilIfEmpty(c.Hints), Heritage: c.Heritage}
	x.forgetFormer(c.Name)
	if err := t.choose(c.Settings); err != nil {
		return err
	}
	if err := x.checkRemote(t); err != nil {
		return err
	}
	count := cmp.Or(len(c.Assignment), int(c.Partitions), 1)
	if err := x.addPartitions(t, count, cmp.Or(c.Factor, x.DefaultFactor()), c.Assignment); err != nil {
		return err
	}
	x.Topics = slices.Insert(slices.Clone(x.Topics), byID, t)
	x.names = slices.Insert(slices.Clone(x.names), byName, topicName{t.Name, t.ID})
	x.forgetRefusal(t.Name)
	return nil
}

// CheckTopicName holds a name to Kafka's rules.
func CheckTopicName(name string) *Error {
	illegal := func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && !strings.ContainsRune("._-", r)
	}
	if name == "" || name == "." || name == ".." || len(name) > maxNameLength || strings.ContainsFunc(name, illegal) {
		return Errorf(InvalidName, "%.300q is not a topic name: use 1 to %d of a-z, A-Z, 0-9, '.', '_' and '-'", name, maxNameLength)
	}
	return nil
}

func (x *tx) addPartitions(t *Topic, count, factor int, assignment []Nodes) *Error {
	total := count
	for _, other := range x.Topics {
		total += len(other.Partitions)
	}
	spread := x.newPlacer()
	switch {
	case count < 1:
		return Errorf(InvalidPartitions, "a topic needs at least one partition")
	case total > MaxPartitions:
		return Errorf(InvalidPartitions, "the cluster would have %d partitions, and its limit is %d", total, MaxPartitions)
	case len(assignment) > 0:
		factor = len(assignment[0])
	case factor < 1:
		return Errorf(InvalidFactor, "the replication factor must be at least 1")
	case factor > len(spread.loads):
		return Errorf(InvalidFactor, "%d replicas need as many nodes, and %d are staying; add nodes, or ask for fewer replicas", factor, len(spread.loads))
	}
	for i := range count {
		p := &Partition{ID: ids.Partition{Topic: t.ID, Index: int32(len(t.Partitions))}}
		if len(assignment) == 0 {
			p.Replicas = spread.place(factor)
		} else if p.Replicas = assignment[i]; len(p.Replicas) != factor {
			return Errorf(InvalidAssignment, "every partition needs the same number of replicas")
		} else if err := x.CheckReplicas(p.Replicas, nil); err != nil {
			return err
		}
		// An empty log is complete, so those that are away are eligible at least.
		p.ISR = p.Replicas.That(func(n ids.Node) bool { return x.Node(n).Serving() })
		if len(p.ISR) < t.MinISR(p) {
			p.ELR = p.Replicas.Without(p.ISR...)
		}
		if p.Leader = x.electable(p); p.Leader != ids.NoNode {
			p.setISR(p.ISR.With(p.Leader))
		}
		if len(p.ISR) >= t.MinISR(p) {
			p.ELR = nil
		}
		t.Partitions = append(t.Partitions, p)
	}
	return nil
}

// CheckReplicas checks replicas that a user chose for a partition that has some already, or none.
func (s *State) CheckReplicas(chosen, has Nodes) *Error {
	if len(chosen) == 0 || len(Nodes{}.With(chosen...)) != len(chosen) {
		return Errorf(InvalidAssignment, "replicas %v: name at least one node, and none twice", chosen)
	}
	for _, id := range chosen.Without(has...) {
		if n := s.Node(id); n == nil || n.Removed {
			return Errorf(InvalidAssignment, "there is no node %d", id)
		} else if n.Draining {
			return Errorf(InvalidAssignment, "node %d is being drained and receives nothing", id)
		}
	}
	return nil
}

// DeleteTopic deletes a topic and its records.
type DeleteTopic struct {
	ID ids.Topic `json:"id"`
}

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
	x.Deleted = append(slices.Clip(x.Deleted[max(len(x.Deleted)+1-maxDeleted, 0):]), t.ID)
	return nil
}

// GrowTopic adds partitions until there are Total.
type GrowTopic struct {
	ID    ids.Topic `json:"id"`
	Total int32     `json:"total"`
	// Assignment, if given, has one entry for each new partition.
	Assignment []Nodes `json:"assignment,omitempty"`
}

func (x *tx) growTopic(c GrowTopic) *Error {
	t, err := x.usersTopic(c.ID)
	if err != nil {
		return err
	}
	more, factor := int(c.Total)-len(t.Partitions), len(t.Partitions[0].Target())
	switch {
	case more < 1:
		return Errorf(InvalidPartitions, "topic %q has %d partitions already, and their number can only rise", t.Name, len(t.Partitions))
	case len(c.Assignment) > 0 && (len(c.Assignment) != more || len(c.Assignment[0]) != factor):
		return Errorf(InvalidAssignment, "give %d replicas for each of the %d new partitions", factor, more)
	}
	return x.addPartitions(x.editTopic(t.ID), more, factor, c.Assignment)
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
	if err := t.choose(chosen); err != nil {
		return err
	}
	if err := x.checkRemote(t); err != nil {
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

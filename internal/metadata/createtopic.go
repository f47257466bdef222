package metadata

import (
	"cmp"
	"slices"
	"strings"

	"github.com/ebb/ebb/internal/ids"
)

// CreateTopic makes a topic. For a Reserved name only the id and Placed count.
type CreateTopic struct {
	Name string    `json:"name"`
	ID   ids.Topic `json:"id"`
	// Partitions and Factor are 0 for the default.
	Partitions int32 `json:"partitions,omitempty"`
	Factor     int   `json:"factor,omitempty"`
	// Assignment, if given, stands in for both.
	Assignment []Nodes `json:"assignment,omitempty"`
	// Placed is where the controller would put the partitions, if there is no Assignment.
	Placed   []Nodes           `json:"placed,omitempty"`
	Settings map[string]string `json:"settings,omitempty"`
	Hints    map[string]string `json:"hints,omitempty"` // see Sift
	Heritage Heritage          `json:"heritage,omitzero"`
	// Restoring is for a topic that a restore is about to fill. See Topic.Restoring.
	Restoring string `json:"restoring,omitempty"`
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
	if x.Reserved(c.Name) {
		c = CreateTopic{Name: c.Name, ID: c.ID, Partitions: InternalPartitions, Placed: c.Placed, Settings: internalSettings()}
	}
	t := &Topic{ID: c.ID, Name: c.Name, Hints: nilIfEmpty(c.Hints), Heritage: c.Heritage, Restoring: c.Restoring}
	t.Transactions = c.Name == TransactionsTopic && x.Reserved(c.Name)
	x.forgetFormer(c.Name)
	if err := x.choose(t, c.Settings); err != nil {
		return err
	}
	count := cmp.Or(len(c.Assignment), int(c.Partitions), x.Settings.Partitions)
	if err := x.addPartitions(t, count, cmp.Or(c.Factor, x.FactorOfNew(c.Name)), c.Assignment, c.Placed); err != nil {
		if err.Kind == InvalidFactor && c.Factor == 0 && x.Settings.Replicas > 0 {
			err.Message += " than the cluster's " + DefaultReplicasKey
		}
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
		lower := 'a' <= r && r <= 'z'
		upper := 'A' <= r && r <= 'Z'
		digit := '0' <= r && r <= '9'
		return !lower && !upper && !digit && !strings.ContainsRune("._-", r)
	}
	reserved := name == "" || name == "." || name == ".."
	if reserved || len(name) > maxNameLength || strings.ContainsFunc(name, illegal) {
		return Errorf(InvalidName, "%.300q is not a topic name: use 1 to %d of a-z, A-Z, 0-9, '.', '_' and '-'", name, maxNameLength)
	}
	return nil
}

// addPartitions gives a topic more partitions, on the assigned replicas if there are any, and else where they were placed.
func (x *tx) addPartitions(t *Topic, count, factor int, assignment, placed []Nodes) *Error {
	total := count
	for _, other := range x.Topics {
		total += len(other.Partitions)
	}
	staying := len(x.Staying())
	switch {
	case count < 1:
		return Errorf(InvalidPartitions, "a topic needs at least one partition")
	case total > MaxPartitions:
		return Errorf(InvalidPartitions, "the cluster would have %d partitions, and its limit is %d", total, MaxPartitions)
	case len(assignment) > 0:
		if err := x.checkAssignment(assignment); err != nil {
			return err
		}
	case factor < 1:
		return Errorf(InvalidFactor, "the replication factor must be at least 1")
	case factor > staying:
		return Errorf(InvalidFactor, "%d replicas need as many nodes, and %d are staying; add nodes, or ask for fewer replicas",
			factor, staying)
	case len(placed) == count && len(placed[0]) == factor && x.checkAssignment(placed) == nil:
		assignment = placed
	default:
		spread := newPlacer(x.State)
		assignment = make([]Nodes, count)
		for i := range assignment {
			assignment[i] = spread.place(factor)
		}
	}
	for _, replicas := range assignment {
		x.addPartition(t, replicas)
	}
	return nil
}

func (x *tx) checkAssignment(assignment []Nodes) *Error {
	for _, replicas := range assignment {
		if len(replicas) != len(assignment[0]) {
			return Errorf(InvalidAssignment, "every partition needs the same number of replicas")
		}
		if err := x.CheckReplicas(replicas, nil); err != nil {
			return err
		}
	}
	return nil
}

// addPartition gives a topic one more partition, with a leader if one can be elected.
func (x *tx) addPartition(t *Topic, replicas Nodes) {
	p := &Partition{ID: ids.Partition{Topic: t.ID, Index: int32(len(t.Partitions))}, Replicas: replicas}
	p.ISR = replicas.That(func(n ids.Node) bool { return x.Node(n).Serving() })
	if len(p.ISR) < t.MinISR(p) {
		// An empty log is complete, so the replicas that are away are eligible at least.
		p.ELR = replicas.Without(p.ISR...)
	}
	p.Leader = x.electable(p)
	p.settleSets(t)
	t.Partitions = append(t.Partitions, p)
}

// CheckReplicas checks replicas that a user chose for a partition that has some already, or none.
func (s *State) CheckReplicas(chosen, has Nodes) *Error {
	distinct := Nodes{}.With(chosen...)
	if len(chosen) == 0 || len(distinct) != len(chosen) {
		return Errorf(InvalidAssignment, "replicas %v: name at least one node, and none twice", chosen)
	}
	for _, id := range chosen.Without(has...) {
		n := s.Node(id)
		switch {
		case n == nil || n.Removed:
			return Errorf(InvalidAssignment, "there is no node %d", id)
		case n.Draining:
			return Errorf(InvalidAssignment, "node %d is being drained and receives nothing", id)
		}
	}
	return nil
}

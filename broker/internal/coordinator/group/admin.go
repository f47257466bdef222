package group

import (
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/coordinator/fields"
	"github.com/ebb/ebb/internal/lag"
)

// Kafka's names for the two protocols.
const (
	classicType  = "classic"
	consumerType = "consumer"
)

// describeNotFound is the version of DescribeGroups from which a group that is missing is an error.
const describeNotFound = 6

// Describe answers for one group of a DescribeGroups request. As in Kafka, that sees only classic groups.
func (m *Machine) Describe(name string, version int16) kmsg.DescribeGroupsResponseGroup {
	if g := m.groups[name]; g != nil && g.consumers == nil {
		return g.describe()
	}
	resp := kmsg.NewDescribeGroupsResponseGroup()
	resp.Group = name
	resp.State = "Dead"
	if version >= describeNotFound {
		resp.ErrorCode = kerr.GroupIDNotFound.Code
		resp.ErrorMessage = new("there is no such classic group")
	}
	return resp
}

// standing returns Kafka's names for the group's protocol and its state.
func (g *group) standing() (groupType, state string) {
	if g.consumers != nil {
		return consumerType, g.consumers.State()
	}
	return classicType, g.phase.String()
}

func (g *group) describe() kmsg.DescribeGroupsResponseGroup {
	resp := kmsg.NewDescribeGroupsResponseGroup()
	resp.Group = g.name
	resp.State = g.phase.String()
	resp.ProtocolType = g.protocolType
	if g.phase == stable {
		resp.Protocol = g.protocol
	}
	for _, mem := range g.members {
		described := kmsg.DescribeGroupsResponseGroupMember{
			MemberID:   mem.id,
			InstanceID: fields.Nullable(mem.instance),
			ClientID:   mem.client.ID,
			ClientHost: mem.client.Host,
		}
		if g.phase == stable {
			described.ProtocolMetadata = mem.metadata(g.protocol)
			described.MemberAssignment = mem.assignment
		}
		resp.Members = append(resp.Members, described)
	}
	return resp
}

// List returns the groups that pass the filters of a ListGroups request, in no order.
func (m *Machine) List(req *kmsg.ListGroupsRequest) []kmsg.ListGroupsResponseGroup {
	types, states := newFilter(req.TypesFilter), newFilter(req.StatesFilter)
	var listed []kmsg.ListGroupsResponseGroup
	for _, g := range m.groups {
		groupType, state := g.standing()
		if types.passes(groupType) && states.passes(state) {
			listed = append(listed, kmsg.ListGroupsResponseGroup{
				Group:        g.name,
				ProtocolType: g.protocolType,
				GroupState:   state,
				GroupType:    groupType,
			})
		}
	}
	return listed
}

// filter has names in lower case. If it is empty, all pass.
type filter map[string]bool

func newFilter(names []string) filter {
	f := filter{}
	for _, name := range names {
		f[strings.ToLower(strings.TrimSpace(name))] = true
	}
	return f
}

func (f filter) passes(name string) bool { return len(f) == 0 || f[strings.ToLower(name)] }

// Delete removes a group without members, and its offsets.
func (m *Machine) Delete(name string) kmsg.DeleteGroupsResponseGroup {
	var err *kerr.Error
	switch g := m.groups[name]; {
	case g == nil:
		err = kerr.GroupIDNotFound
	case g.occupied():
		err = kerr.NonEmptyGroup
	default:
		m.drop(g)
	}
	return kmsg.DeleteGroupsResponseGroup{Group: name, ErrorCode: code(err)}
}

// Summary is a group at a glance.
type Summary struct {
	Name string
	// Protocol is classic or consumer, and State is Kafka's name for where it stands.
	Protocol, State string
	// Generation is the epoch, in the consumer protocol.
	Generation int32
	Members    int
	Reading    lag.Group
}

// Summaries describes every group, in no order, with the offsets that are stored. It changes nothing.
func (m *Machine) Summaries() []Summary {
	summaries := make([]Summary, 0, len(m.groups))
	for _, g := range m.groups {
		summaries = append(summaries, g.summary())
	}
	return summaries
}

func (g *group) summary() Summary {
	s := Summary{Name: g.name, Generation: g.generation, Members: len(g.members)}
	s.Protocol, s.State = g.standing()
	if g.consumers != nil {
		s.Members = g.consumers.Size()
	}
	// Clients must arrive at the same lag. They are shown what a stable group reads, and no more of any other.
	if s.State == stable.String() {
		s.Reading.Subscribed = g.subscribed()
	}
	stored := g.out.undo.revert(g.name, g.offsets.topics)
	for name, t := range stored.visible(g.env) {
		for index, c := range t.partitions {
			s.Reading.Commit(name, index, int64(c.offset))
		}
	}
	return s
}

package group

import (
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/internal/lag"
)

// groupType is Kafka's name for groups of this protocol.
const groupType = "classic"

// Describe answers for one group of a DescribeGroups request.
func (m *Machine) Describe(name string) kmsg.DescribeGroupsResponseGroup {
	if g := m.groups[name]; g != nil {
		return g.describe()
	}
	resp := kmsg.NewDescribeGroupsResponseGroup()
	resp.Group = name
	resp.State = "Dead"
	return resp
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
			InstanceID: nullable(mem.instance),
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
	if !passes(req.TypesFilter, groupType) {
		return nil
	}
	var wanted [stable + 1]bool
	for p := range wanted {
		wanted[p] = passes(req.StatesFilter, phase(p).String())
	}
	var listed []kmsg.ListGroupsResponseGroup
	for _, g := range m.groups {
		if wanted[g.phase] {
			listed = append(listed, kmsg.ListGroupsResponseGroup{
				Group:        g.name,
				ProtocolType: g.protocolType,
				GroupState:   g.phase.String(),
				GroupType:    groupType,
			})
		}
	}
	return listed
}

func passes(filter []string, value string) bool {
	return len(filter) == 0 ||
		slices.ContainsFunc(filter, func(s string) bool { return strings.EqualFold(strings.TrimSpace(s), value) })
}

// Delete removes a group without members, and its offsets.
func (m *Machine) Delete(name string) kmsg.DeleteGroupsResponseGroup {
	var err *kerr.Error
	switch g := m.groups[name]; {
	case g == nil:
		err = kerr.GroupIDNotFound
	case g.phase != empty:
		err = kerr.NonEmptyGroup
	default:
		m.drop(g)
	}
	return kmsg.DeleteGroupsResponseGroup{Group: name, ErrorCode: code(err)}
}

// Summary is a group at a glance.
type Summary struct {
	Name       string
	State      string // It is Empty, PreparingRebalance, CompletingRebalance or Stable.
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
	s := Summary{Name: g.name, State: g.phase.String(), Generation: g.generation, Members: len(g.members)}
	// Describe shows subscriptions only in this phase, and clients must arrive at the same lag.
	if g.phase == stable {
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

package lifecycle

import (
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/bench/testbed"
	"github.com/ebb/ebb/bench/workload"
)

// The tests that allow no error at a client rest on this. Before 1.22.5, franz-go gave up at the second node that refused.
func TestAClientFindsCoordinatorsPastNodesThatHaveDied(t *testing.T) {
	s := start(t, testbed.Options{Nodes: 3})
	client, err := workload.NewClient(s)
	s.must(err)
	defer client.Close()
	reachCoordinator := func(group string) {
		heartbeat := kmsg.NewPtrHeartbeatRequest()
		heartbeat.Group, heartbeat.MemberID = group, "stranger"
		answer, err := heartbeat.RequestWith(s.ctx, client)
		s.must(err)
		if answer.ErrorCode != kerr.UnknownMemberID.Code {
			t.Fatalf("the coordinator of %s answers %v, want that it does not know the member", group, kerr.ErrorForCode(answer.ErrorCode))
		}
	}
	reachCoordinator("first") // This places the groups' topic on the nodes that stay.

	for range 2 {
		_, err := s.Add(s.ctx)
		s.must(err)
	}
	s.until(func() error {
		cluster, err := kmsg.NewPtrMetadataRequest().RequestWith(s.ctx, client)
		if err == nil && len(cluster.Brokers) < 5 {
			return fmt.Errorf("the client knows %d nodes of 5", len(cluster.Brokers))
		}
		return err
	})
	s.Node(4).Kill()
	s.Node(5).Kill()

	// The client asks the nodes in a shuffled order, and asks afresh for each group.
	for group := range 30 {
		reachCoordinator(fmt.Sprint("group-", group))
	}
}

func TestGroupCommandsNeedOnlyOneAddressThatAnswers(t *testing.T) {
	s := start(t, testbed.Options{Nodes: 1})
	s.topic("orders", 1, []int32{1})
	addresses := []string{s.Node(1).Address()}
	for range 9 {
		down, err := s.NewNode()
		s.must(err)
		addresses = append(addresses, down.Address())
	}
	// franz-go goes through ten addresses in a cycle, in which the list of nodes is never asked of the one that answers.
	for _, count := range []int{2, 10} {
		at := " -b " + strings.Join(addresses[:count], ",")
		s.ebb(0, "group seek readers --topic orders --to beginning"+at)
		s.says(s.ebb(0, "group describe readers"+at), "orders")
		s.ebb(0, "group delete readers"+at)
	}
}

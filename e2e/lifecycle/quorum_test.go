package lifecycle

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/bench/testbed"
	"github.com/ebb/ebb/bench/workload"
	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/e2e/e2etest"
)

func TestHealthyPartitionsServeWithoutAQuorum(t *testing.T) {
	s := start(t, testbed.Options{Nodes: 4})
	learner, voters := s.learner()
	topic := s.topic("orders", 0, []int32{voters[0], learner.ID}, []int32{learner.ID, voters[0]})
	traffic := e2etest.Traffic(t, topic, workload.Writes{Rate: 100, RecordSize: 200}, workload.Reads{})
	s.Node(voters[1]).Kill()
	s.Node(voters[2]).Kill()

	s.says(s.ebb(3, "status"), "no controller answers", "--recover-quorum")
	s.flows(traffic)
	client, err := workload.NewClient(s.Cluster)
	s.must(err)
	defer client.Close()
	for _, id := range []int32{voters[0], learner.ID} {
		answer, err := kmsg.NewPtrInitProducerIDRequest().RequestWith(s.ctx, client.Broker(int(id)))
		if s.must(err); answer.ErrorCode != 0 {
			t.Fatalf("node %d gives out no producer id: %v", id, kerr.ErrorForCode(answer.ErrorCode))
		}
	}
	s.fill(topic, 20) // by a producer that is new
	s.finish(traffic)

	s.must(s.StartAll(s.ctx))
	s.intact(topic)
}

func TestASurvivorRebuildsTheQuorumAndTheOthersRejoinUnaided(t *testing.T) {
	s := start(t, testbed.Options{Nodes: 4})
	learner, voters := s.learner()
	survivor, gone, late := s.Node(voters[0]), s.Node(voters[1]), s.Node(voters[2])
	topic := s.topic("orders", 200, []int32{gone.ID, survivor.ID, learner.ID}, []int32{learner.ID, late.ID, survivor.ID})
	s.ebb(0, "config set repair-after=3h")
	_, err := survivor.Client().Settings(s.ctx) // its copy has the change once it has answered
	s.must(err)
	s.must(gone.Wipe())
	late.Kill()

	s.must(survivor.Stop(s.ctx))
	survivor.Flags = []string{"--recover-quorum"}
	process := learner.Process()
	s.must(survivor.Launch())
	s.logs(learner, "joining again")
	s.down(gone.ID)
	s.fill(topic, 20)
	s.intact(topic)
	s.says(s.ebb(0, "config list"), "3h")
	if !process.Running() {
		t.Fatal("the learner's process has ended")
	}

	// An old voter that turns up after all joins the new quorum, with its records.
	s.must(late.Start(s.ctx))
	s.ebb(0, fmt.Sprint("drain ", gone.ID))
	s.must(s.WaitHealthy(s.ctx))
	survivor.Kill()
	s.status("a quorum without the survivor", func(status api.Status) bool { return !nodeIn(status, survivor.ID).Up })
	s.fill(topic, 20)
	s.intact(topic)
}

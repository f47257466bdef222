package protocol

import "testing"

func TestGroupsCommitWithoutANodeThatIsFull(t *testing.T) {
	s := newStage(t)
	for _, n := range s.nodes[1:4] {
		n.Replica(s.id).internal = true
	}
	s.nodes[1].SetFull(true)
	s.pass(3 * settleFor)
	s.wantISR(1, 2, 3)

	s.nodes[1].diskHangs = true
	s.write(2, 1)
	s.pass(2 * fullLag)
	s.wantISR(2, 3)
	s.wantCommitted(2, 1)

	s.nodes[1].diskHangs = false
	s.nodes[1].SetFull(false)
	s.pass(2 * settleFor)
	s.tenure(1)
}

package problem

import (
	"fmt"

	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/metadata"
)

// RollCall is what one node found when it dialled all members.
type RollCall struct {
	Answering metadata.Nodes
	// Rejecting are those at whose address something runs that does not accept this node.
	Rejecting metadata.Nodes
	Silent    metadata.Nodes
}

// NoQuorum is the cause when no controller answers. A rebuilt quorum cannot be
// undone, so it is mentioned only if the voters that are there could not form one.
func NoQuorum(state *metadata.State, roll RollCall) Cause {
	var voters metadata.Nodes
	for _, n := range state.Members() {
		if state.Votes(n) {
			voters = append(voters, n.ID)
		}
	}
	silent, rejecting := voters.Within(roll.Silent), voters.Within(roll.Rejecting)
	cause := Cause{
		Code: api.NoQuorum,
		What: fmt.Sprintf("no controller answers, so nothing can change and the state of the partitions is unknown; "+
			"it takes a majority of the voters (%s)", Nodes(voters)),
		Remedy: "check that the voters run, share one secret, and can reach each other's peer addresses",
	}
	if len(silent) > 0 {
		cause.What += fmt.Sprintf("; silent: %s", Nodes(silent))
		cause.Remedy = fmt.Sprintf("start %s, and check that the voters can reach each other's peer addresses", Nodes(silent))
	}
	if len(rejecting) > 0 {
		cause.What += fmt.Sprintf("; turning this node away: %s", Nodes(rejecting))
		cause.Remedy += fmt.Sprintf("; the log of %s may say why", Nodes(rejecting))
	}
	majoritySilent := 2*len(silent) >= len(voters)
	if majoritySilent && len(roll.Rejecting) == 0 {
		cause.Remedy = fmt.Sprintf("start %s; only if that can never be, restart one survivor with `ebb serve --recover-quorum`",
			Nodes(silent))
	}
	return cause
}

package problem

import (
	"fmt"

	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/release"
)

// atLevel1 rewrites the remedy for a partition without a leader, while the cluster lacks `ebb topic accept-loss`.
func atLevel1(state *metadata.State, p *metadata.Partition, cause Cause) Cause {
	switch {
	case state.Level.Has(release.AcceptLoss):
	case cause.Code == api.DataLost:
		cause.Remedy += ", after `ebb upgrade finish`"
	case cause.Code == api.OnlyCopyOffline:
		down := p.Complete().Without(state.Candidates(p)...)
		cause.Remedy = fmt.Sprintf("start node %d, or its data directory on another machine; "+
			"`ebb node remove %[1]d --accept-loss` gives up the records that no other node has", down[0])
	}
	return cause
}

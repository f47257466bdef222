package replication

import (
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/peer"
)

// askLevel1 prods a witness whose call has failed because it does not know the call.
func (l *lease) askLevel1(n ids.Node, failure error) (answered bool) {
	if !peer.NotServed(failure) {
		return false
	}
	return l.set.Prod(n)
}

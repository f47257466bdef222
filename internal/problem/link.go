package problem

import (
	"fmt"

	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/ids"
)

// SlowLink is the cause when one batch takes seconds to reach a follower, and its bytes keep coming.
func SlowLink(follower, leader ids.Node) Cause {
	return Cause{
		Code:   api.TooSlow,
		What:   fmt.Sprintf("records from node %d reach node %d so slowly that one batch takes seconds", leader, follower),
		Remedy: "they keep coming; check the network between the two, or produce smaller batches",
	}
}

package drain

import (
	"time"

	"github.com/ebb/ebb/internal/heartbeat"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
)

// View is what the controller knows at one instant.
type View struct {
	Now   time.Time
	State *metadata.State
	Board *heartbeat.Board

	// lags is set within a Mover, which has watched the copies that are behind.
	lags *lags
	// recalled is the top speed as of earlier states, whose receipts a new job may have replaced.
	recalled measurement
}

func (v View) alive(n ids.Node) bool { return v.Board.Alive(v.Now, v.State.Node(n)) }

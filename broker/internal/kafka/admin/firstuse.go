package kafka

import (
	"fmt"
	"time"

	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/problem"
)

const (
	turnedAwayNotice = "first use"
	// turnedAwayFor outlasts the pause between two tries of a client.
	turnedAwayFor = 30 * time.Second
)

// noteTurnedAway names a topic that a client waits for, and that first use will not create.
func (srv *Server) noteTurnedAway(topic string) {
	cause := problem.Cause{
		Code:   api.WritesBlocked,
		What:   fmt.Sprintf("clients of node %d wait for topic %s, which first use does not create, since its explicit creation was refused", srv.cfg.Node, topic),
		Remedy: "create it with `ebb topic create`, and settings that ebb takes; a node's log has the refusal",
	}
	srv.cfg.Notices.PostFor(turnedAwayNotice, problem.Notice{Cause: cause}, turnedAwayFor)
}

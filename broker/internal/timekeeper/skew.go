package timekeeper

import (
	"fmt"
	"time"

	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/clock"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/problem"
	"github.com/ebb/ebb/internal/units"
)

// skewCause tells the operator what is wrong with a clock, and what retention does about it.
func skewCause(self ids.Node, skew clock.Skew) problem.Cause {
	by := problem.Figure(units.Duration(skew.Ahead.Abs().Round(time.Second)))
	relation := "ahead of"
	if skew.Ahead < 0 {
		relation = "behind"
	}
	cause := problem.Cause{Code: api.ClockSkew, Remedy: fmt.Sprintf("set the clock of node %d, as with NTP", self)}
	switch skew.Verdict {
	case clock.Outvoted:
		cause.Say("the clock of node %d is %v %s the other nodes'; retention goes by theirs", self, by, relation)
	case clock.Jumped:
		cause.Say("the clock of node %d has jumped, and is %v %s where it was; retention does not count the jump",
			self, by, relation)
		cause.Remedy += fmt.Sprintf("; if it is right now, this ends within %v", units.Duration(clock.Probation))
	default:
		cause.Say("the clock of node %d is %v %s that of node %d, and no majority says which is right; "+
			"retention goes by the earlier", self, by, relation, skew.Other)
		cause.Remedy = fmt.Sprintf("check the clocks of nodes %d and %d, and set them, as with NTP", self, skew.Other)
	}
	return cause
}

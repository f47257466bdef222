package consumer

import "time"

// Due is when Expire should be called next. It is zero if no timer runs.
func (g *Group) Due() time.Time { return g.due }

// timer returns the end of a span that begins now, and sees to it that Expire is due by then.
func (g *Group) timer(now time.Time, span time.Duration) time.Time {
	end := now.Add(span)
	g.dueBy(end)
	return end
}

func (g *Group) dueBy(end time.Time) {
	if g.due.IsZero() || end.Before(g.due) {
		g.due = end
	}
}

func (g *Group) heard(now time.Time, mem *Member) {
	session := mem.sessionTimeout
	if !mem.classic() {
		session = g.env.SessionTimeout()
	}
	mem.expires = g.timer(now, session)
}

// Expire removes the members that have been silent for a session, or have taken too long over a rebalance.
func (g *Group) Expire(now time.Time) {
	if now.Before(g.due) {
		return
	}
	g.due = time.Time{}
	for _, mem := range g.members {
		if end := mem.deadline(); now.Before(end) {
			g.dueBy(end)
		} else {
			g.remove(mem)
		}
	}
}

// deadline is the first of the member's timers to run out.
func (mem *Member) deadline() time.Time {
	end := mem.expires
	if len(mem.revoking) > 0 && mem.dropBy.Before(end) {
		end = mem.dropBy
	}
	if !mem.answerBy.IsZero() && mem.answerBy.Before(end) {
		end = mem.answerBy
	}
	return end
}

// RestartTimers gives every member its full time again.
func (g *Group) RestartTimers(now time.Time) {
	for _, mem := range g.members {
		g.heard(now, mem)
		mem.answerBy = time.Time{}
		if len(mem.revoking) > 0 {
			mem.dropBy = g.timer(now, mem.rebalanceTimeout)
		}
	}
}

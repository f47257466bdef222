// Package problem gathers partitions under the cause that they share, for
// status and for a job's blockers.
package problem

import (
	"fmt"
	"slices"
	"strings"

	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
)

// maxNamed is how many partitions one problem lists.
const maxNamed = 100

// Cause is one reason, with what to do about it.
type Cause struct {
	Code   api.ProblemCode `json:"code"`
	What   string          `json:"what"`
	Remedy string          `json:"remedy"`
	// Gist is What without its figures, or empty if it has none. Say sets both.
	Gist string `json:"gist,omitempty"`
}

// Figure is a size, a rate or a time that may change while a problem stays the same.
type Figure string

// Say sets What as fmt.Sprintf would. It is for a text that has a Figure among its arguments.
func (c *Cause) Say(format string, args ...any) {
	c.What = fmt.Sprintf(format, args...)
	steady := slices.Clone(args)
	for i, arg := range steady {
		if _, changes := arg.(Figure); changes {
			steady[i] = "_"
		}
	}
	c.Gist = fmt.Sprintf(format, steady...)
}

// Problem is the cause for some partitions, or for none in particular.
func (c Cause) Problem(partitions ...string) api.Problem {
	return c.of(len(partitions), partitions[:min(len(partitions), maxNamed)])
}

func (c Cause) of(count int, named []string) api.Problem {
	p := api.Problem{Code: c.Code, Message: c.What, Gist: c.Gist, Remedy: c.Remedy, Partitions: append([]string{}, named...)}
	if count == 1 {
		p.Message += " (1 partition)"
	} else if count > 1 {
		p.Message += fmt.Sprintf(" (%d partitions)", count)
	}
	return p
}

// List holds causes in the sequence in which they first came up.
type List struct {
	entries []*entry
	byCause map[Cause]*entry
}

type entry struct {
	Cause
	count int
	named []string
}

// Add notes that a cause holds for some partitions, or for none in particular.
func (l *List) Add(c Cause, state *metadata.State, partitions ...ids.Partition) {
	e := l.byCause[c]
	if e == nil {
		if l.byCause == nil {
			l.byCause = map[Cause]*entry{}
		}
		e = &entry{Cause: c}
		l.byCause[c] = e
		l.entries = append(l.entries, e)
	}
	for _, id := range partitions {
		e.count++
		if e.count <= maxNamed {
			e.named = append(e.named, state.Name(id))
		}
	}
}

// Problems returns the list, never nil.
func (l *List) Problems() []api.Problem {
	problems := []api.Problem{}
	for _, e := range l.entries {
		problems = append(problems, e.of(e.count, e.named))
	}
	return problems
}

// Nodes writes "node 2" or "nodes 2, 3".
func Nodes(nodes metadata.Nodes) string {
	list := strings.ReplaceAll(strings.Trim(fmt.Sprint(nodes), "[]"), " ", ", ")
	if len(nodes) == 1 {
		return "node " + list
	}
	return "nodes " + list
}

// Leaderless says why a partition has no leader.
func Leaderless(state *metadata.State, p *metadata.Partition) Cause {
	return atLevel1(state, p, leaderless(state, p))
}

func leaderless(state *metadata.State, p *metadata.Partition) Cause {
	switch complete := p.Complete(); {
	case p.Lost():
		return Cause{
			Code: api.DataLost,
			What: fmt.Sprintf("the last complete copy was on a disk of %s that is gone, is damaged or has gone back in time",
				Nodes(p.Settled())),
			Remedy: "start the node with its old data directory, if it is whole and up to date; " +
				"or go on with what is left, with `ebb topic accept-loss TOPIC` or `--all`",
		}
	case p.Unproven && len(state.Candidates(p)) < len(complete):
		return Cause{
			Code: api.OnlyCopyOffline,
			What: fmt.Sprintf("offline, because the quorum was rebuilt from metadata that may be old, and there may be newer records on %s",
				Nodes(complete.Without(state.Candidates(p)...))),
			Remedy: "start them; or go on with the copies that are up, with `ebb topic accept-loss TOPIC` or `--all`",
		}
	case len(state.Candidates(p)) == 0:
		return Cause{
			Code: api.OnlyCopyOffline,
			What: fmt.Sprintf("offline and waiting, not lost: the only complete copies are on %s", Nodes(complete)),
			Remedy: fmt.Sprintf("start node %d, or its data directory on another machine; "+
				"`ebb topic accept-loss TOPIC` or `ebb node remove %[1]d --accept-loss` gives up the records that no other node has",
				complete[0]),
		}
	}
	return Cause{Code: api.ReplicaDown, What: "a leader is being elected", Remedy: "wait a few seconds"}
}

// Fork is the cause when a node's copy has committed records that the leader lacks.
func Fork(node, leader ids.Node) Cause {
	return Cause{
		Code: api.Forked,
		What: fmt.Sprintf("node %d has committed records that the leader, node %d, lacks; it keeps them and does not follow", node, leader),
		Remedy: fmt.Sprintf("choose a copy with `ebb topic accept-loss TOPIC -p N --keep %d` or `--keep %d`; "+
			"node %[1]d's log has the offsets",
			node, leader),
	}
}

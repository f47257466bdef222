package view

import (
	"cmp"
	"fmt"

	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/units"
)

// unknown stands for what cannot be told without a quorum, and for the version of a node that has reported none.
const unknown = "unknown"

// Status describes a cluster: its verdict, nodes, problems and jobs.
func Status(s api.Status) Text {
	t := Linef("%s", health(s))
	if s.UpgradeUnfinished {
		t.Addf("An upgrade is unfinished: the cluster is still at level %d. `ebb upgrade status` shows the next step.", s.Level)
	}
	if o := s.OldestTransaction; o != nil {
		t.Addf("The oldest open transaction is %s old: producer %d in %s. `ebb txn list` shows all.",
			seconds(o.AgeSeconds), o.ProducerID, o.Partition)
	}
	if len(s.Nodes) > 0 {
		t.Section(Nodes(s))
	}
	t.Section(Problems("Problem", s.Problems))
	for _, job := range s.Jobs {
		t.Section(Job(job))
	}
	return t
}

// StatusFrame is the progress of a wait for health.
func StatusFrame(s api.Status, wantNodes int) Frame {
	waiting := "Waiting for " + choose(NodesUp(s) < wantNodes, units.Count(wantNodes, "node"), "health")
	return Frame{Topic: waiting + ". " + health(s), Label: "Problem", Problems: s.Problems}
}

// NodesUp counts the nodes that are up.
func NodesUp(s api.Status) int {
	up := 0
	for _, n := range s.Nodes {
		if n.Up {
			up++
		}
	}
	return up
}

func health(s api.Status) string {
	line := fmt.Sprintf("%s: %d of %s up, %s", choose(s.Healthy, "Healthy", "NOT healthy"), NodesUp(s), units.Count(len(s.Nodes), "node"),
		choose(s.Controller < 0, "no quorum", "controller "+number(s.Controller)))
	if s.Controller < 0 {
		return line + ", state of the partitions unknown."
	}
	if s.PartitionsOffline > 0 {
		line += ", " + units.Count(s.PartitionsOffline, "partition") + " offline"
	}
	if s.PartitionsUnderReplicated > 0 {
		line += ", " + units.Count(s.PartitionsUnderReplicated, "partition") + " under-replicated"
	}
	return line + "."
}

// Nodes is the table of a cluster's nodes.
func Nodes(s api.Status) Text {
	const heads = "NODE\tADDRESS\tRACK\tUP\tSTATE\tQUORUM\tREPLICAS\tLEADERS\tDATA\tFREE\tVERSION"
	t := table(heads, s.Nodes, func(n api.Node) []string {
		quorum := s.Controller >= 0
		measured := quorum || n.Bytes+n.BytesFree > 0
		return []string{
			number(n.ID), n.Address, n.Rack, choose(n.Unknown, unknown, choose(n.Up, "yes", "NO")), string(n.State),
			choose(n.ID == s.Controller, "controller", choose(n.Voter, "voter", "learner")),
			number(n.Replicas), choose(quorum, number(n.Leaders), unknown),
			choose(measured, units.Size(n.Bytes), unknown), choose(measured, units.Size(n.BytesFree), unknown),
			cmp.Or(n.Version, unknown),
		}
	})
	if len(s.Listeners) > 0 {
		t.Section(table("NODE\tLISTENER\tADDRESS\tTLS\tUSER", s.Listeners, func(l api.Listener) []string {
			return []string{number(l.Node), l.Name, l.Address, choose(l.TLS, "yes", "no"), l.User}
		}))
	}
	return t
}

// Maintenance says whether a node may be restarted.
func Maintenance(m api.Maintenance) Text {
	var t Text
	switch {
	case m.SafeToRestart && m.On:
		t.Addf("Node %d leads nothing and is safe to restart. Afterwards: ebb node maintenance off %[1]d", m.Node)
	case m.On:
		t.Addf("Node %d is in maintenance, but NOT safe to restart: it has %s.", m.Node, units.Count(m.LeadersLeft, "leadership"))
	default:
		t.Addf("Node %d is not in maintenance.", m.Node)
	}
	return append(t, Problems("Blocked", m.Blockers).indented()...)
}

// MaintenanceFrame is the progress of a node towards a restart.
func MaintenanceFrame(m api.Maintenance) Frame {
	left := units.Count(m.LeadersLeft, "leadership") + " to go"
	return Frame{Topic: "Maintenance of node " + number(m.Node), Figures: left, Block: Text{left}, Label: "Blocked", Problems: m.Blockers}
}

// Removal reports a removed node, and names everything that was lost with it.
func Removal(r api.Removal) Text {
	t := Linef("Node %d is removed.", r.Node)
	if len(r.Lost) > 0 {
		t.Addf("It had the only complete copy of %s:", units.Count(len(r.Lost), "partition"))
	}
	for _, partition := range r.Lost {
		t.Addf("  %s", partition)
	}
	return t
}

// Settings is the table of a cluster's settings.
func Settings(settings []api.Setting) Text {
	return table("KEY\tVALUE\tSOURCE\tMEANING", settings, func(s api.Setting) []string {
		return []string{s.Key, s.Value, choose(s.Set, "set (default "+cmp.Or(s.Default, "none")+")", "default"), s.Help}
	})
}

package stop

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/problem"
	"github.com/ebb/ebb/replication/protocol"
)

const (
	// namedInText is how many partitions the text of a wait names. The notice lists more.
	namedInText = 3
	// startGrace is how long a process that was started together with the stop may take to open its peer port.
	startGrace = time.Second
)

// Relief is a node that is catching up on partitions which would have too few current copies without the stopping one.
type Relief struct {
	Node       ids.Node
	Partitions []ids.Partition
}

// Reliefs lists the nodes that are to be asked for their progress, sorted by id.
//
// It must be called after the announcement. Of two nodes that stop at once, the later one then sees that it cannot count on
// the earlier. And since nobody waits for a node that has announced its stop, no two wait for each other.
func (v View) Reliefs() []Relief {
	awaited := map[ids.Node][]ids.Partition{}
	for t, p := range v.State.Partitions() {
		for _, n := range v.catchingUp(t, p) {
			awaited[n] = append(awaited[n], p.ID)
		}
	}
	var reliefs []Relief
	for _, n := range v.State.Nodes {
		if partitions := awaited[n.ID]; len(partitions) > 0 {
			reliefs = append(reliefs, Relief{Node: n.ID, Partitions: partitions})
		}
	}
	return reliefs
}

// MayReturn lists the nodes that are down, and would be waited for if they were known to be starting. A node
// registers only once it has opened its disk, which can take long. Before that only its open peer port tells of it.
func (v View) MayReturn() metadata.Nodes {
	if !v.HasCompany() {
		return nil
	}
	var down, needed metadata.Nodes
	for _, n := range v.State.Members() {
		if !n.Up {
			down = append(down, n.ID)
		}
	}
	v.Returning = down
	for _, relief := range v.Reliefs() {
		needed = append(needed, relief.Node)
	}
	return down.Within(needed)
}

// TooEarlyToTell reports whether a closed peer port does not yet prove that a node is not starting.
// It counts from the announcement, since only a start that came before the stop is sure to be waited for.
func (v View) TooEarlyToTell(announced time.Time) bool { return v.Now.Sub(announced) < startGrace }

// catchingUp returns the replicas that are on their way into the in-sync set, if that would be too small without this node.
func (v View) catchingUp(t *metadata.Topic, p *metadata.Partition) metadata.Nodes {
	// The handover waits for the replicas of a partition that the node leads. Afterwards it follows that partition too.
	follows := p.ISR.Has(v.Self.Node) && p.Leader != v.Self.Node
	if !follows {
		return nil
	}
	stays := func(n ids.Node) bool { return v.State.Node(n).Serving() || v.Returning.Has(n) }
	staying := p.Replicas.Without(v.Self.Node).That(stays)
	// A member that has restarted may lack records, and writes wait for it until it follows again.
	current := staying.Within(p.ISR).Without(p.Restarted...)
	if len(current) >= t.MinISR(p) {
		return nil
	}
	return staying.Without(current...)
}

// Relieved returns the wait for the reliefs that can catch up, or nil if there are none. It takes the latest answer of each.
// One that has never answered may have only just started, so it is awaited until Patience ends that.
func (v View) Relieved(heard map[ids.Node]protocol.Progress) *Wait {
	var wait Wait
	var awaited metadata.Nodes
	for _, relief := range v.Reliefs() {
		answer := heard[relief.Node]
		hopeful := slices.DeleteFunc(relief.Partitions, func(id ids.Partition) bool { return slices.Contains(answer.Forked, id) })
		if answer.Full || len(hopeful) == 0 {
			continue
		}
		awaited = append(awaited, relief.Node)
		wait.partitions = append(wait.partitions, hopeful...)
		wait.progress.left += int64(len(hopeful))
		wait.progress.synced += answer.Synced
	}
	if len(awaited) == 0 {
		return nil
	}
	slices.SortFunc(wait.partitions, ids.Partition.Compare)
	wait.partitions = slices.Compact(wait.partitions)
	wait.what = fmt.Sprintf("%s to catch up, or %s would fall below min.insync.replicas", problem.Nodes(awaited), v.name(wait.partitions))
	wait.remedy = "wait, or see to the other problems of those nodes"
	return &wait
}

// name writes the first of some partitions, and counts the rest.
func (v View) name(partitions []ids.Partition) string {
	var names []string
	for _, id := range partitions[:min(len(partitions), namedInText)] {
		names = append(names, v.State.Name(id))
	}
	text := strings.Join(names, ", ")
	if rest := len(partitions) - len(names); rest > 0 {
		text += fmt.Sprintf(" and %d more", rest)
	}
	return text
}

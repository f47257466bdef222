package controller

import (
	"cmp"
	"time"

	"github.com/ebb/ebb/internal/heartbeat"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
)

// elections picks the longest log where every candidate has restarted.
func (c *Core) elections() []metadata.Election {
	if c.scanned == c.State.Index && len(c.leaderless) == 0 {
		return nil
	}
	c.scanned = c.State.Index
	var elections []metadata.Election
	leaderless := map[ids.Partition]time.Time{}
	for _, p := range c.State.Partitions() {
		if p.Leader != ids.NoNode || len(c.State.Candidates(p)) == 0 {
			continue
		}
		leaderless[p.ID] = cmp.Or(c.leaderless[p.ID], c.Now)
		if longest := c.compare(p, leaderless[p.ID]); len(longest) > 0 && len(shorter(p, longest)) == 0 {
			elections = append(elections, metadata.Election{Partition: p.ID, Version: p.Version, Leader: c.State.Best(p, longest)})
		}
	}
	c.leaderless = leaderless
	return elections
}

// compare returns the longest copies of a partition that has had a candidate
// since some time, or none while there are others to wait for.
func (c *Core) compare(p *metadata.Partition, since time.Time) metadata.Nodes {
	longest, heard := c.longest(p)
	heardAll := heard == len(p.Complete())
	waitedForTheRest := heard == len(c.State.Candidates(p)) && c.Now.Sub(since) > electionWait
	mayDoWithoutTheRest := waitedForTheRest && !p.Unproven
	if heardAll || mayDoWithoutTheRest {
		return longest
	}
	return nil
}

// longest returns the candidates that have the longest log, and counts those that have told of theirs.
func (c *Core) longest(p *metadata.Partition) (longest metadata.Nodes, heard int) {
	var best heartbeat.Log
	for _, n := range c.State.Candidates(p) {
		log, ok := c.Board.Node(n).Log(p)
		if !ok || !c.State.IsLatest(c.Board.Node(n).Process) {
			continue
		}
		heard++
		longer := cmp.Or(cmp.Compare(log.LastEpoch, best.LastEpoch), cmp.Compare(log.End, best.End))
		switch {
		case longest == nil || longer > 0:
			best = log
			longest = metadata.Nodes{n}
		case longer == 0:
			longest = append(longest, n)
		}
	}
	return longest, heard
}

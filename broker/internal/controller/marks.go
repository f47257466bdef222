package controller

import (
	"time"

	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/release"
)

// markEvery is how often the marks of the nodes' disks are committed while they rise. A
// copy of a data directory that is older than that is known for what it is.
const markEvery = 2 * time.Second

// marks commits the marks that have risen, all in one command.
func (c *Core) marks() []metadata.Command {
	if c.Now.Sub(c.marked) < markEvery || !c.State.Level.Has(release.Marks) {
		return nil
	}
	risen := metadata.Marks{}
	for _, n := range c.State.Members() {
		heard := c.Board.Node(n.ID)
		if heard.Incarnation == n.Incarnation && heard.Mark > c.State.Marks[n.Disk] {
			risen[n.Disk] = heard.Mark
		}
	}
	if len(risen) == 0 {
		return nil
	}
	c.marked = c.Now
	return []metadata.Command{{Mark: risen}}
}

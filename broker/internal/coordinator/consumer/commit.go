package consumer

import (
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/ebb/ebb/internal/ids"
)

// Committer is who a request about offsets says that it is from.
type Committer struct {
	MemberID string
	Epoch    int32
	// ClassicOnly says that the request's version is older than this protocol.
	ClassicOnly bool
}

// AdmitCommit returns why a member may not commit offsets for some partitions, or nil.
//
// An older epoch will do for partitions that the member has held since then (KIP-1251).
// Its epoch rises whenever another member comes or goes, and a commit may be on its way just then.
func (g *Group) AdmitCommit(from Committer, partitions []ids.Partition) *kerr.Error {
	mem := g.byID[from.MemberID]
	switch {
	case mem == nil:
		return kerr.UnknownMemberID
	case from.ClassicOnly && !mem.classic():
		return kerr.UnsupportedVersion
	case from.Epoch == mem.epoch:
		return nil
	case from.Epoch > mem.epoch:
		return mem.wrongEpoch()
	}
	for _, p := range partitions {
		since, holds := mem.grantOf(p)
		if !holds || from.Epoch < since {
			return mem.wrongEpoch()
		}
	}
	return nil
}

// AdmitFetch returns why a member may not read the group's offsets, or nil.
func (g *Group) AdmitFetch(from Committer) *kerr.Error {
	mem := g.byID[from.MemberID]
	switch {
	case mem == nil:
		return kerr.UnknownMemberID
	case from.Epoch != mem.epoch:
		return mem.wrongEpoch()
	}
	return nil
}

func (mem *Member) wrongEpoch() *kerr.Error {
	if mem.classic() {
		return kerr.IllegalGeneration
	}
	return kerr.StaleMemberEpoch
}

// grantOf returns the epoch in which the member got a partition.
func (mem *Member) grantOf(p ids.Partition) (epoch int32, holds bool) {
	if epoch, holds := mem.assigned[p]; holds {
		return epoch, true
	}
	epoch, holds = mem.revoking[p]
	return epoch, holds
}

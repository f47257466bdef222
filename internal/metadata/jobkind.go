package metadata

// JobKind says why replicas move. The values are stored. The HTTP API happens to show the same words.
type JobKind string

// The kinds of job.
const (
	KindDrain     JobKind = "drain"
	KindRepair    JobKind = "repair"    // A node has been away too long, or was removed.
	KindRescue    JobKind = "rescue"    // A stopping node holds the only current copy of a partition.
	KindRebalance JobKind = "rebalance" // Replicas and leaderships are evened out.
	KindRelief    JobKind = "relief"    // Disks are filling, and others have room.
	KindReassign  JobKind = "reassign"  // Replicas were chosen by hand, or their number has changed.
)

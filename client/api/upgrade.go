package api

// Upgrade says how far a cluster is from using all that its newest nodes can do.
type Upgrade struct {
	State UpgradeState `json:"state"`
	// Level is the cluster's. Target is the one that a finish would raise it to, or else Level.
	Level  int           `json:"level"`
	Target int           `json:"target_level"`
	Nodes  []NodeRelease `json:"nodes"`
	// Brings lists what Target has and Level lacks. After a finish it lists what that has brought.
	Brings []string `json:"brings"`
	// Blockers say why a finish would be refused.
	Blockers []Problem `json:"blockers"`
	// NextStep tells the operator what to do. It is empty once the upgrade is finished.
	NextStep string `json:"next_step"`
	// Unconfirmed lists, after a finish, the nodes that have not said that they know the level. An older ebb could still open their directories.
	Unconfirmed []int32 `json:"unconfirmed,omitempty"`
	// Raised means that this call is known to have raised the level. One that was repeated after a failure finds nothing to raise.
	Raised bool `json:"raised"`
}

// UpgradeState is the stage of an upgrade.
type UpgradeState string

// The stages of an upgrade.
const (
	UpgradeBlocked  UpgradeState = "blocked"  // The level cannot be raised yet.
	UpgradeReady    UpgradeState = "ready"    // Every node supports the next level.
	UpgradeFinished UpgradeState = "finished" // There is nothing to raise.
)

// NodeRelease is the ebb that a node runs, or ran last.
type NodeRelease struct {
	ID      int32  `json:"id"`
	Address string `json:"address"`
	Up      bool   `json:"up"`
	// Version is empty for a node that has reported none, as one of level 1 does not.
	Version string `json:"version"`
	// MaxLevel is the highest cluster level that it supports, and MinLevel that of the oldest release beside which it runs.
	MinLevel int `json:"min_level"`
	MaxLevel int `json:"max_level"`
}

// FinishRequest asks to raise the cluster level.
type FinishRequest struct {
	// DryRun only checks that it could be raised.
	DryRun bool `json:"dry_run,omitempty"`
}

// Package release says which ebb this is, and what each cluster level allows.
//
// A cluster has one level, in its metadata. No node writes or sends anything that
// a node of that level cannot read, so nodes of two releases can run side by side.
// Only `ebb upgrade finish` raises the level.
package release

// Level numbers the sets of formats that a cluster can use.
type Level int

// Highest is the level that this release brings. It runs beside nodes that support Lowest, one level back.
// By itself it opens a cluster of any level up to Highest.
const (
	Highest Level = 2
	Lowest        = Highest - 1
)

// Feature is something that needs bytes which a lower level lacks.
type Feature int

// The features. The zero value is what every level has.
const (
	Basics Feature = iota
	Marks
	AcceptLoss
	WideRecovery
	RefusedTopics
	RecreatedTopics
	CompressionHints
	DecoyKey
	Forwarding
	Readiness
	Placement
	Transactions
	ConsumerGroups
	FollowerReads
	Quotas
	Defaults
	Listeners
	Streams
	Packs
	Expectations
	Backups
	Audit
	Transition
)

// features is the table of what each level brings. A name completes "... needs cluster level 2".
var features = [...]struct {
	level Level
	name  string
}{
	Basics:           {1, "all that commit 39cfd5a does"},
	Marks:            {2, "noticing a data directory that has gone back in time"},
	AcceptLoss:       {2, "`ebb topic accept-loss`"},
	WideRecovery:     {2, "comparing all replicas after `--recover-quorum` from old metadata"},
	RefusedTopics:    {2, "keeping first use from creating a topic that was refused"},
	RecreatedTopics:  {2, "letting clients outlive a topic that is created again"},
	CompressionHints: {2, "keeping a topic's compression settings"},
	DecoyKey:         {2, "hiding from a failed login which users exist"},
	Forwarding:       {2, "forwarding clients' requests after a handover"},
	Readiness:        {2, "showing a node to clients only once it is ready"},
	Placement:        {2, "`ebb drain --to`, `ebb topic alter -r` for several topics, or placement by disks and traffic"},
	Transactions:     {2, "a transaction"},
	ConsumerGroups:   {2, "`group.protocol=consumer`"},
	FollowerReads:    {2, "reading from a follower"},
	Quotas:           {2, "a quota"},
	Defaults:         {2, "a cluster-wide default"},
	Listeners:        {2, "a further listener"},
	Streams:          {2, "streaming segments as they are stored"},
	Packs:            {2, "writing the batches of many partitions once"},
	Expectations:     {2, "checking a job in the same step as an action on it"},
	Backups:          {2, "a backup or a restore"},
	Audit:            {2, "`ebb audit`"},
	Transition:       {2, "`ebb serve --transitional`"},
}

// Level is the lowest level that has the feature.
func (f Feature) Level() Level { return features[f].level }

func (f Feature) String() string { return features[f].name }

// Has reports whether a cluster of this level may use a feature.
func (l Level) Has(f Feature) bool { return f == Basics || l >= f.Level() }

// Brings names the features that begin at this level.
func (l Level) Brings() []string {
	names := []string{}
	for _, feature := range features {
		if feature.level == l {
			names = append(names, feature.name)
		}
	}
	return names
}

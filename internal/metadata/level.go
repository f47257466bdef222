package metadata

import (
	"errors"
	"fmt"
	"slices"

	"github.com/ebb/ebb/internal/release"
)

// ErrNewerFormat means that a later release wrote a snapshot or a command. It is no
// refusal: a node that went on without it would no longer hold what the others hold.
var ErrNewerFormat = errors.New("the metadata was written by a newer ebb")

// Raise takes the cluster to the next level.
type Raise struct {
	To release.Level `json:"to"`
	// Nodes must name the latest incarnation of every node that is not removed.
	Nodes []Install `json:"nodes"`
}

// Install says which release an incarnation runs.
type Install struct {
	Process
	Release release.Release `json:"release"`
}

// Installs lists the latest incarnation of every node that is not removed.
func (s *State) Installs() []Install {
	var installs []Install
	for _, n := range s.Members() {
		installs = append(installs, Install{Process: n.Process(), Release: n.Release})
	}
	return installs
}

func (x *tx) raise(c Raise) *Error {
	if c.To != x.Level+1 {
		return Errorf(Stale, "the cluster is at level %d, from which it cannot go to %d", x.Level, c.To)
	}
	for _, n := range x.Members() {
		i := slices.IndexFunc(c.Nodes, func(install Install) bool { return install.Process == n.Process() })
		switch {
		case i < 0:
			return Errorf(Stale, "node %d has started in the meantime", n.ID)
		case !c.Nodes[i].Release.Supports(c.To):
			return Errorf(Conflict, "node %d does not support cluster level %d", n.ID, c.To)
		}
		x.editNode(n.ID).Release = c.Nodes[i].Release
	}
	x.Level = c.To
	return nil
}

// checkKnown fails for a command that takes the cluster beyond this release.
func (c Command) checkKnown() error {
	if c.Raise != nil && c.Raise.To > release.Highest {
		return fmt.Errorf("%w: the cluster is at level %d, and this ebb supports up to %d", ErrNewerFormat, c.Raise.To, release.Highest)
	}
	return nil
}

// Needs returns the feature without which a command must stay out of the log.
func (c Command) Needs() release.Feature {
	create, configure := c.CreateTopic, c.ConfigureTopic
	switch {
	case c.Ready != nil, c.Register != nil && c.Register.Starting:
		return release.Readiness
	case c.Listen != nil:
		return release.Listeners
	case c.Mark != nil:
		return release.Marks
	case c.AcceptLoss != nil:
		return release.AcceptLoss
	case c.FinishRestore != nil, create != nil && create.Restoring != "":
		return release.Backups
	case c.RefuseTopics != nil:
		return release.RefusedTopics
	case c.Configure != nil && c.Configure.needsDefaults():
		return release.Defaults
	case c.ChangeQuota != nil:
		return release.Quotas
	case c.Audit != nil:
		return release.Audit
	case c.SetDecoyKey != nil:
		return release.DecoyKey
	case create != nil && create.Placed != nil, c.GrowTopic != nil && c.GrowTopic.Placed != nil:
		return release.Placement
	case c.Declare != nil && slices.ContainsFunc(c.Declare.Jobs, func(j JobSpec) bool { return j.Kind == KindRelief || j.Options.To != nil }):
		return release.Placement
	case c.Declare != nil && len(c.Declare.Expect) > 0, c.Cancel != nil && len(c.Cancel.Expect) > 0:
		return release.Expectations
	case create != nil && create.Heritage != Heritage{}:
		return release.RecreatedTopics
	case create != nil && len(create.Hints) > 0, configure != nil && len(configure.SetHints)+len(configure.ResetHints) > 0:
		return release.CompressionHints
	}
	return release.Basics
}

// Allow refuses a feature that the cluster's level lacks, with an *Error.
func (s *State) Allow(f release.Feature) error {
	if s.Level.Has(f) {
		return nil
	}
	return s.TooLow(f.String(), f.Level())
}

// TooLow is the refusal of something that needs a higher level than the cluster's.
func (s *State) TooLow(what string, needs release.Level) *Error {
	return Errorf(Conflict, "%s needs cluster level %d, and this cluster is at level %d; "+
		"upgrade every node, and then run `ebb upgrade finish`", what, needs, s.Level)
}

// Unsupported is the refusal of a node whose release cannot run at the cluster's level.
func Unsupported(cluster release.Level, r release.Release) *Error {
	return Errorf(Conflict, "the cluster is at level %d, and this ebb supports up to level %d; "+
		"after `ebb upgrade finish` there is no way back, so start this node with a newer ebb", cluster, r.OrFirst().MaxLevel)
}

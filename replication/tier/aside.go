package tier

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/await"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/problem"
	"github.com/ebb/ebb/internal/units"
)

// aside is what this node has found in the shared store and cannot put right by itself.
type aside struct {
	mu      sync.Mutex
	found   map[*archiving]findings
	orphans []Orphan
}

// findings are those of one leader.
type findings struct {
	setAside []Unlisted
	// The records from missingFrom up to missingTo are neither listed nor on the disk.
	missingFrom, missingTo ids.Offset
	// forked means that the log has committed records which differ from the listed ones.
	forked bool
}

func (f findings) none() bool { return len(f.setAside) == 0 && f.missingTo == 0 && !f.forked }

// note takes the lock.
func (s *aside) note(a *archiving, f findings) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if f.none() {
		delete(s.found, a)
	} else {
		s.found[a] = f
	}
}

// noteOrphans takes the lock.
func (s *aside) noteOrphans(orphans []Orphan) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.orphans = orphans
}

// standing returns the findings of tenures that have not ended, and the folders that nobody has come to own.
// It takes the lock.
func (s *aside) standing(state *metadata.State) (map[*archiving]findings, []Orphan) {
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.found, func(a *archiving, _ findings) bool { return await.IsClosed(a.tenure.Ended()) })
	if len(s.orphans) > 0 {
		tended := Tended(state)
		s.orphans = slices.DeleteFunc(s.orphans, func(o Orphan) bool { return tended(o.Folder) })
	}
	return maps.Clone(s.found), slices.Clone(s.orphans)
}

// reportAside keeps the notices up with the findings.
func (ar *Archiver) reportAside() {
	found, orphans := ar.aside.standing(ar.cfg.Replicas.State())
	var unlisted, missing, forked []ids.Partition
	var unlistedBytes int64
	var firstMissing findings
	byID := func(a, b *archiving) int { return strings.Compare(a.ID().String(), b.ID().String()) }
	for _, a := range slices.SortedFunc(maps.Keys(found), byID) {
		f := found[a]
		if len(f.setAside) > 0 {
			unlisted = append(unlisted, a.ID())
		}
		for _, u := range f.setAside {
			unlistedBytes += u.Size
		}
		if f.missingTo > 0 {
			if len(missing) == 0 {
				firstMissing = f
			}
			missing = append(missing, a.ID())
		}
		if f.forked {
			forked = append(forked, a.ID())
		}
	}

	self := ar.cfg.Node
	ar.notice("store: unlisted", len(unlisted) > 0, problem.Notice{Partitions: unlisted, Cause: unlistedCause(self, unlistedBytes)})
	ar.notice("store: orphans", len(orphans) > 0, problem.Notice{Cause: orphanCause(self, orphans)})
	ar.notice("store: missing", len(missing) > 0, problem.Notice{Partitions: missing, Cause: problem.Cause{
		Code: api.DataLost,
		What: fmt.Sprintf("node %d finds records neither on its disk nor among the listed uploads, "+
			"such as offsets %d to %d of the first partition; uploads wait", self, firstMissing.missingFrom, firstMissing.missingTo-1),
		Remedy: fmt.Sprintf("put their objects back and keep remote.storage.enable on, or delete the records before offset %d",
			firstMissing.missingTo),
	}})
	ar.notice("store: forked", len(forked) > 0, problem.Notice{Partitions: forked, Unhealthy: true, Cause: problem.Cause{
		Code:   api.Forked,
		What:   fmt.Sprintf("node %d leads with committed records that differ from those in the shared store, and takes no write", self),
		Remedy: fmt.Sprintf("give its records up for the store's with `ebb topic accept-loss TOPIC -p N --keep %d`", self),
	}})
}

func orphanCause(self ids.Node, orphans []Orphan) problem.Cause {
	if len(orphans) == 0 {
		return problem.Cause{}
	}
	var bytes int64
	for _, o := range orphans {
		bytes += o.Bytes
	}
	cause := problem.Cause{
		Code: api.SetAside,
		Remedy: fmt.Sprintf("if their topic exists, turn remote.storage.enable on; else copy them if they are needed, "+
			"then remove them with `ebb node discard %d`", self),
	}
	cause.Say("node %d keeps %s of objects in the shared store, in %s and %d more folders, "+
		"that belong to no partition which uses the store",
		self, problem.Figure(units.Size(bytes)), orphans[0].Folder, len(orphans)-1)
	return cause
}

func unlistedCause(self ids.Node, bytes int64) problem.Cause {
	cause := problem.Cause{
		Code:   api.SetAside,
		Remedy: fmt.Sprintf("copy them if they are needed, then remove them with `ebb node discard %d`", self),
	}
	cause.Say("node %d keeps %s of objects in the shared store that it cannot fit into their logs", self, problem.Figure(units.Size(bytes)))
	return cause
}

func (ar *Archiver) notice(key string, stands bool, notice problem.Notice) {
	if stands {
		ar.cfg.Notices.Post(key, notice)
	} else {
		ar.cfg.Notices.Withdraw(key)
	}
}

// SetAside is the size of the objects in the shared store that this node has named as set aside.
func (ar *Archiver) SetAside() (bytes int64) {
	found, orphans := ar.aside.standing(ar.cfg.Replicas.State())
	for _, f := range found {
		for _, u := range f.setAside {
			bytes += u.Size
		}
	}
	for _, o := range orphans {
		bytes += o.Bytes
	}
	return bytes
}

// Discard removes the objects in the shared store that this node has
// named as set aside, if they still cannot be accounted for, and returns their size.
func (ar *Archiver) Discard(ctx context.Context) (bytes int64, err error) {
	found, orphans := ar.aside.standing(ar.cfg.Replicas.State())
	if len(found)+len(orphans) == 0 {
		return 0, nil
	}
	defer ar.reportAside()
	if err := ar.cfg.Metadata.Sync(ctx); err != nil {
		return 0, fmt.Errorf("cannot make sure that the metadata is current: %w", err)
	}
	ar.cfg.Replicas.CatchUp()
	store, err := ar.access.open()
	if err != nil {
		return 0, err
	}
	found, orphans = ar.aside.standing(ar.cfg.Replicas.State())
	for a, f := range found {
		removed, err := a.discardUnlisted(ctx, store, f)
		bytes += removed
		if err != nil {
			return bytes, err
		}
	}
	for i, o := range orphans {
		if err := store.Discard(ctx, o); err != nil {
			return bytes, err
		}
		bytes += o.Bytes
		ar.aside.noteOrphans(slices.Clone(orphans[i+1:]))
	}
	return bytes, nil
}

// discardUnlisted takes the lock.
func (a *archiving) discardUnlisted(ctx context.Context, store *Store, f findings) (bytes int64, err error) {
	if len(f.setAside) == 0 {
		return 0, nil
	}
	a.settling.Lock()
	defer a.settling.Unlock()
	_, plan, err := a.account(ctx, store)
	if err != nil {
		return 0, err
	}
	named := map[string]bool{}
	for _, u := range f.setAside {
		named[u.Name] = true
	}
	f.setAside = nil
	for _, u := range plan.SetAside {
		if !named[u.Name] {
			f.setAside = append(f.setAside, u)
			continue
		}
		if err := store.Remove(ctx, a.ID(), u.Name); err != nil {
			return bytes, err
		}
		bytes += u.Size
	}
	a.archiver.aside.note(a, f)
	return bytes, nil
}

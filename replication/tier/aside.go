package replication

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/problem"
	"github.com/ebb/ebb/internal/units"
	"github.com/ebb/ebb/replication/tier"
)

// aside is what this node has found in the shared store and cannot put right by itself.
type aside struct {
	mu      sync.Mutex
	found   map[*archiving]findings
	orphans []tier.Orphan
}

// findings are those of one leader.
type findings struct {
	setAside []tier.Unlisted
	// The records from missingFrom up to missingTo are neither listed nor on the disk.
	missingFrom, missingTo ids.Offset
	// forked means that the log has committed records which differ from the listed ones.
	forked bool
}

func (f findings) none() bool { return len(f.setAside) == 0 && f.missingTo == 0 && !f.forked }

func (s *aside) note(a *archiving, f findings) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.found == nil {
		s.found = map[*archiving]findings{}
	}
	if f.none() {
		delete(s.found, a)
	} else {
		s.found[a] = f
	}
}

func (s *aside) noteOrphans(orphans []tier.Orphan) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.orphans = orphans
}

// named returns the findings that still stand: of tenures that have not ended, and of folders that nobody has come to own.
func (m *Manager) named() (map[*archiving]findings, []tier.Orphan) {
	s := &m.shared.aside
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.found, func(a *archiving, _ findings) bool {
		select {
		case <-a.tenure.Ended():
			return true
		default:
			return false
		}
	})
	if len(s.orphans) > 0 {
		tended := tier.Tended(m.set.State())
		s.orphans = slices.DeleteFunc(s.orphans, func(o tier.Orphan) bool { return tended(o.Folder) })
	}
	return maps.Clone(s.found), slices.Clone(s.orphans)
}

// reportAside keeps the notices up with the findings.
func (m *Manager) reportAside() {
	found, orphans := m.named()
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

	self := m.cfg.Process.Node
	m.notice("store: unlisted", len(unlisted) > 0, problem.Notice{Partitions: unlisted, Cause: problem.Cause{
		Code:   api.SetAside,
		What:   fmt.Sprintf("node %d keeps %s of objects in the shared store that it cannot fit into their logs", self, units.Size(unlistedBytes)),
		Remedy: fmt.Sprintf("copy them if they are needed, then remove them with `ebb node discard %d`", self),
	}})
	m.notice("store: orphans", len(orphans) > 0, problem.Notice{Cause: orphanCause(self, orphans)})
	m.notice("store: missing", len(missing) > 0, problem.Notice{Partitions: missing, Cause: problem.Cause{
		Code: api.DataLost,
		What: fmt.Sprintf("node %d finds records neither on its disk nor among the listed uploads, such as offsets %d to %d of the first partition; "+
			"uploads wait", self, firstMissing.missingFrom, firstMissing.missingTo-1),
		Remedy: fmt.Sprintf("put their objects back and keep remote.storage.enable on, or delete the records before offset %d", firstMissing.missingTo),
	}})
	m.notice("store: forked", len(forked) > 0, problem.Notice{Partitions: forked, Unhealthy: true, Cause: problem.Cause{
		Code:   api.Forked,
		What:   fmt.Sprintf("node %d leads with committed records that differ from those in the shared store, and takes no write", self),
		Remedy: fmt.Sprintf("give its records up for the store's with `ebb topic accept-loss TOPIC -p N --keep %d`", self),
	}})
}

func orphanCause(self ids.Node, orphans []tier.Orphan) problem.Cause {
	if len(orphans) == 0 {
		return problem.Cause{}
	}
	var bytes int64
	for _, o := range orphans {
		bytes += o.Bytes
	}
	return problem.Cause{
		Code: api.SetAside,
		What: fmt.Sprintf("node %d keeps %s of objects in the shared store, in %s and %d more folders, that belong to no partition which uses the store",
			self, units.Size(bytes), orphans[0].Folder, len(orphans)-1),
		Remedy: fmt.Sprintf("if their topic exists, turn remote.storage.enable on; else copy them if they are needed, "+
			"then remove them with `ebb node discard %d`", self),
	}
}

func (m *Manager) notice(key string, stands bool, notice problem.Notice) {
	if stands {
		m.cfg.Notices.Post(key, notice)
	} else {
		m.cfg.Notices.Withdraw(key)
	}
}

// ObjectsAside is the size of the objects in the shared store that this node has named as set aside.
func (m *Manager) ObjectsAside() (bytes int64) {
	found, orphans := m.named()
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

// DiscardObjects removes the objects in the shared store that this node has
// named as set aside, if they still cannot be accounted for, and returns their size.
func (m *Manager) DiscardObjects(ctx context.Context) (bytes int64, err error) {
	if found, orphans := m.named(); len(found)+len(orphans) == 0 {
		return 0, nil
	}
	defer m.reportAside()
	if err := m.cfg.Metadata.Sync(ctx); err != nil {
		return 0, fmt.Errorf("cannot make sure that the metadata is current: %w", err)
	}
	m.set.Apply(m.cfg.Metadata.State())
	store, err := m.sharedStore()
	if err != nil {
		return 0, err
	}
	found, orphans := m.named()
	for a, f := range found {
		removed, err := m.discardUnlisted(ctx, store, a, f)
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
		m.shared.aside.noteOrphans(slices.Clone(orphans[i+1:]))
	}
	return bytes, nil
}

func (m *Manager) discardUnlisted(ctx context.Context, store *tier.Store, a *archiving, f findings) (bytes int64, err error) {
	if len(f.setAside) == 0 {
		return 0, nil
	}
	a.settling.Lock()
	defer a.settling.Unlock()
	_, plan, err := m.account(ctx, store, a)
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
	m.shared.aside.note(a, f)
	return bytes, nil
}

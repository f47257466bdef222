package tier

import (
	"cmp"
	"slices"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/logstate"
	"github.com/ebb/ebb/internal/metadata"
)

// This file decides what becomes of objects that the metadata does not list. It does no I/O.
//
// Usually they are uploads that came to nothing, or expired objects whose
// leader was deposed before it removed them. But metadata that was recovered or
// restored has missed uploads, and those may be the only copy of their records.
// So not being listed is no evidence. What an object holds is.

// Leader is what a partition's leader knows.
type Leader struct {
	State     *metadata.State
	Partition *metadata.Partition
	Config    *metadata.TopicConfig
	Bounds    logstate.Bounds
	Epochs    logstate.Epochs
	// Held means that the tenure takes no write yet, so that its log may still restart further on.
	Held bool
}

// Gap reports whether the leader's disk starts above where the listed uploads end.
func (l Leader) Gap() bool { return l.Bounds.Start > l.Partition.Uploaded() }

// MayHaveMissed reports whether metadata that is now lost may have listed more uploads.
func (l Leader) MayHaveMissed() bool { return l.predatesRecovery(l.Partition.Uploaded()) }

func (l Leader) predatesRecovery(offset ids.Offset) bool {
	return l.State.RecoveredSince(l.Partition, l.Epochs.At(offset))
}

// Unlisted is an object in a partition's folder that the metadata does not list.
type Unlisted struct {
	// Object has only its Name if the object is Unreadable.
	metadata.Object
	// Was is how far the log had been uploaded before it.
	Was ids.Offset
	// Size includes the index.
	Size int64
	// Epochs are those of the log that it was cut from.
	Epochs logstate.Epochs
	// Unreadable means that it has no index, as when its upload was cut short.
	Unreadable bool
	// Differs means that a listed object holds another batch at one of its offsets.
	Differs bool
}

// Plan is what to do about a partition's unlisted objects. An object that it does not name waits for a later plan.
type Plan struct {
	// Relist are objects to add to the metadata, in order. The rest of the plan is then empty: make another afterwards.
	Relist []metadata.Object
	// Start, unless it is 0, is where the log's start must move first.
	Start ids.Offset
	// Delete hold only records that are in listed objects, or below the committed start.
	Delete []Unlisted
	// SetAside cannot be accounted for. Only an operator removes them.
	SetAside []Unlisted
	// Missing means that the records in the Gap are nowhere to be found, and that no decision is known to have deleted them.
	Missing bool
}

// Account makes the plan.
func Account(l Leader, unlisted []Unlisted) Plan {
	uploaded := l.Partition.Uploaded()
	nothingListed := len(l.Partition.Objects()) == 0
	if chain := l.chain(unlisted); len(chain) > 0 {
		plan := Plan{Relist: chain}
		if chain[0].From > uploaded {
			plan.Start = chain[0].From
		}
		return plan
	}

	var plan Plan
	gapIsInStore := false
	for _, u := range unlisted {
		switch {
		case l.isRedundant(u):
			plan.Delete = append(plan.Delete, u)
		case !l.mayBecomeRedundant(u):
			plan.SetAside = append(plan.SetAside, u)
			fillsGap := l.fits(u) && u.Next > uploaded && u.From < l.Bounds.Start
			gapIsInStore = gapIsInStore || fillsGap
		}
	}
	// While the metadata is whole, only a leader's decision starts a disk above the uploads: it
	// deleted these records before the topic uploaded. Otherwise the start moves only if that gives nothing up.
	switch {
	case !l.Gap():
	case !l.MayHaveMissed(), nothingListed && !gapIsInStore:
		plan.Start = l.Bounds.Start
	default:
		plan.Missing = true
	}
	return plan
}

// fits reports whether the object holds records, and was cut from this log or from one that went on from it.
func (l Leader) fits(u Unlisted) bool {
	return !u.Unreadable && u.Depth == 0 && !u.Differs && !l.Epochs.Contradict(u.Epochs, min(u.Next, l.Bounds.End)-1)
}

func (l Leader) isRedundant(u Unlisted) bool {
	uploaded := l.Partition.Uploaded()
	if u.Unreadable {
		// The metadata gave its place to another upload, which is evidence unless the metadata has gone back since.
		return u.Was < uploaded && !l.predatesRecovery(u.Was)
	}
	holdsNoRecords := u.Depth > 0
	return u.Next <= uploaded && (holdsNoRecords || l.fits(u))
}

// mayBecomeRedundant reports whether the leader's own uploads will settle the matter.
func (l Leader) mayBecomeRedundant(u Unlisted) bool {
	uploaded := l.Partition.Uploaded()
	if u.Unreadable {
		return u.Was == uploaded && !l.MayHaveMissed() // It may be on its way.
	}
	isOnDisk := max(u.From, uploaded) >= l.Bounds.Start && u.Next <= l.Bounds.End
	return isOnDisk && (u.Depth > 0 || l.fits(u))
}

// chain returns the row of objects that takes the listed uploads furthest.
func (l Leader) chain(unlisted []Unlisted) []metadata.Object {
	// A log whose start is not in the metadata yet may have deleted what an abandoned upload holds.
	gapAfterKnownStart := l.Gap() && l.Partition.Remote != nil
	wanted := l.MayHaveMissed() || gapAfterKnownStart
	if !wanted || !l.Config.Remote {
		return nil
	}
	uploaded := l.Partition.Uploaded()
	candidates := slices.DeleteFunc(slices.Clone(unlisted), func(u Unlisted) bool {
		// A log that is held may still restart at the end of the object.
		beyondTheLog := u.Next > l.Bounds.Committed && !l.Held
		return !l.fits(u) || u.Next <= uploaded || beyondTheLog
	})
	slices.SortStableFunc(candidates, func(a, b Unlisted) int { return cmp.Compare(b.From, a.From) })

	type link struct {
		Unlisted
		successor *link
		reach     ids.Offset
	}
	var first *link
	startingAt := map[ids.Offset][]*link{}
	for _, u := range candidates {
		k := &link{Unlisted: u, reach: u.Next}
		for _, next := range startingAt[u.Next] {
			if next.reach > k.reach && !u.Epochs.Contradict(next.Epochs, u.Next-1) {
				k.successor = next
				k.reach = next.reach
			}
		}
		startingAt[u.From] = append(startingAt[u.From], k)
		// The candidates come by falling From, so a lower one always takes over.
		better := first == nil || u.From < first.From || k.reach > first.reach
		if better && l.mayComeFirst(u) {
			first = k
		}
	}
	var chain []metadata.Object
	for k := first; k != nil; k = k.successor {
		chain = append(chain, k.Object)
	}
	return chain
}

// mayComeFirst reports whether the object can be listed next without passing over a record.
func (l Leader) mayComeFirst(u Unlisted) bool {
	if len(l.Partition.Objects()) > 0 {
		return u.From == l.Partition.Uploaded()
	}
	diskIsEmpty := l.Bounds.Start == l.Bounds.End
	return u.From <= max(l.Partition.Uploaded(), l.Bounds.Start) || diskIsEmpty
}

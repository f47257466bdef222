package group

import (
	"github.com/ebb/ebb/internal/ids"
)

// undoLog keeps what each changed offset was before. A Machine runs ahead of its log,
// and needs this to say what the log holds while a write is under way, or fails.
type undoLog struct {
	// unflushed undoes the records that Flush has yet to take.
	unflushed formers
	// flushed undoes those that it took last, until they are committed.
	flushed formers
}

// formers holds, by group, each offset as it was before the first of some changes.
type formers map[string]map[place]former

// former is an offset as it was before a change.
type former struct {
	existed bool
	topic   ids.Topic
	commit  commit
	// marked means that the end of a pending offset is among the changes.
	marked bool
}

// remember must come before every change to a group's table, except in a replay.
func (u *undoLog) remember(group string, table offsetTable, at place) {
	if u.unflushed[group] == nil {
		u.unflushed[group] = map[place]former{}
	}
	if _, known := u.unflushed[group][at]; known {
		return
	}
	c, topic, existed := table.get(at)
	u.unflushed[group][at] = former{existed: existed, topic: topic, commit: c}
}

// noteMarked follows a change that has ended a pending offset.
func (u *undoLog) noteMarked(s spot) {
	was := u.unflushed[s.group][s.place]
	was.marked = true
	u.unflushed[s.group][s.place] = was
}

// marked reports whether a change has ended a pending offset, and that is not committed.
func (u *undoLog) marked(s spot) bool {
	return u.unflushed[s.group][s.place].marked || u.flushed[s.group][s.place].marked
}

// flush follows a Flush. It swaps the two maps, since stored has emptied the older one.
func (u *undoLog) flush() { u.flushed, u.unflushed = u.unflushed, u.flushed }

func (u *undoLog) stored() { clear(u.flushed) }

// has reports whether any change to a group's offsets is not committed.
func (u *undoLog) has(group string) bool { return len(u.flushed[group])+len(u.unflushed[group]) > 0 }

// revert returns a group's latest table without the changes that are not committed. The caller must not change it.
func (u *undoLog) revert(group string, latest offsetTable) offsetTable {
	if !u.has(group) {
		return latest
	}
	table := latest.clone()
	for _, changes := range []map[place]former{u.unflushed[group], u.flushed[group]} {
		for at := range changes {
			table.remove(at)
		}
		for at, was := range changes {
			if was.existed {
				table.set(at, was.topic, was.commit)
			}
		}
	}
	return table
}

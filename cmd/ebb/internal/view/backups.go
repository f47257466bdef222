package view

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/ebb/ebb/internal/units"
	"github.com/ebb/ebb/replication/backup"
)

func contents(s backup.Summary) string {
	return fmt.Sprintf("%s with %s of records, the offsets of %s, and %s",
		units.Count(len(s.Topics), "topic"), units.Size(s.Bytes), units.Count(s.Groups, "group"), units.Count(s.Users, "user"))
}

func takenAt(s backup.Summary) string { return s.Taken.Local().Format(time.DateTime + " MST") }

// Taken is the receipt of a backup.
func Taken(taken backup.Taken, to backup.Place) Text {
	t := Linef("Wrote backup %d to %s: %s.", taken.Number, to, contents(taken.Summary))
	t.Addf("%s were new.", units.Size(taken.Copied))
	if len(taken.Removed) > 0 {
		removed := make([]string, len(taken.Removed))
		for i, n := range taken.Removed {
			removed[i] = strconv.Itoa(n)
		}
		t.Addf("Removed %s %s.", choose(len(removed) == 1, "backup", "backups"), strings.Join(removed, ", "))
	}
	return t
}

// Backups lists them.
func Backups(list []backup.Summary) Text {
	return table("BACKUP\tSTATE\tTAKEN\tRECORDS\tTOPICS", list, func(s backup.Summary) []string {
		if s.State != backup.Finished {
			return []string{number(s.Number), string(s.State), "", "", ""}
		}
		return []string{number(s.Number), string(s.State), takenAt(s), units.Size(s.Bytes), some(s.Topics)}
	})
}

// Verified says that a backup is sound.
func Verified(s backup.Summary) Text {
	return Linef("Backup %d, taken %s, is sound: %s.", s.Number, takenAt(s), contents(s))
}

// Restored is the receipt of a restore.
func Restored(s backup.Summary) Text {
	return Linef("Restored backup %d, taken %s: %s.", s.Number, takenAt(s), contents(s))
}

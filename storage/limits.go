package storage

import "time"

// limits are an engine's thresholds. Tests shrink them to reach every path with little data.
type limits struct {
	// direct is how many waiting bytes make a log skip the database: from here on
	// a sync of its own costs less than writing them twice. It is below what one
	// producer with Java's defaults has in flight to a busy partition.
	direct int64
	// tail is the size at which a tail spills; on a busy log that is before
	// the memtable is flushed, so the database writes only its WAL.
	tail int64
	// spill bounds one spill, and with it how long a live sync can wait behind
	// one. A tail that is this large takes no more until it has spilled.
	spill int64
	// table bounds one table, unless it has only one batch. Copies take a table at a time.
	table int64
	// allTails bounds the database. Past it the larger tails spill early.
	allTails int64
	// unsynced is where Admit blocks: enough to keep a disk busy, little beside the cache.
	unsynced int64
	// cache holds what followers and tail consumers are about to ask for.
	cache int64
	// memTable is on the Go heap, up to three times over.
	memTable int64
	// pack says when logs share a file.
	pack packLimits
	// keys bounds compaction's map, at about 50 bytes a key.
	keys int
	// scrubRate, in bytes a second, reads a terabyte in three days.
	scrubRate int64

	// tick is the time between lazy commits, and between looks at the free space.
	tick time.Duration
	// sweep is the time between looks at every log.
	sweep time.Duration
	// cacheAge is the time after which an idle engine gives the cache's memory back.
	cacheAge time.Duration
	// tailAge is the time after which a tail that is worth a file spills.
	tailAge time.Duration
	// patience is how long Open and Close wait for a database that cannot write.
	patience time.Duration
	// scrubPause comes before each pass, so that a small disk is not read all the time.
	scrubPause time.Duration
}

func defaultLimits() limits {
	return limits{
		direct: 48 << 10,
		tail:   512 << 10,
		spill:  4 << 20,
		table:  1 << 20,
		pack: packLimits{
			least: 4 << 10, alone: 256 << 10, logs: 64, rate: 4 << 20,
			size: 128 << 20, members: 32, tables: 256, linger: time.Hour, unpacked: 128 << 20,
		},
		allTails:   256 << 20,
		unsynced:   32 << 20,
		cache:      48 << 20,
		memTable:   16 << 20,
		keys:       400_000,
		scrubRate:  4 << 20,
		tick:       time.Second,
		sweep:      10 * time.Second,
		cacheAge:   30 * time.Second,
		tailAge:    10 * time.Minute,
		patience:   3 * time.Second,
		scrubPause: 10 * time.Minute,
	}
}

const (
	// spillers sync as many files at once, which a journalling file system serves with one commit.
	spillers = 8
	// slowSpillers are few, because nobody waits for them.
	slowSpillers = 2
	// sweepSpills paces the spills that age or the size of all tails asks for.
	sweepSpills = 200
	// scanBytes is what the engine's own reads take at a time.
	scanBytes = 1 << 20

	defaultSegmentBytes = 64 << 20
	defaultSegmentAge   = 7 * 24 * time.Hour // It is Kafka's default.
)

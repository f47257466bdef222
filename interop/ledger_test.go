package interop

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// kind is a sort of fault, and a column of the report.
type kind string

const (
	failed       kind = "errors"        // A call failed, or the process exited.
	background   kind = "background"    // An error came to a callback or a channel, and the library went on.
	disconnected kind = "disconnects"   // The same, but it says only that a connection closed or was refused.
	lostTold     kind = "lost-told"     // A record is not in the log, and its send failed or its producer died.
	lostSilently kind = "lost-silently" // A record is not in the log, though nothing said so.
	unread       kind = "unread"        // A record is in the log, and no consumer delivered it.
	storedTwice  kind = "stored-twice"  // The log has one more copy of a record.
	readTwice    kind = "read-twice"    // The group delivered a record more often than the log has it.
	rebalanced   kind = "rebalances"    // The group's generation rose by one.
	rejoined     kind = "rejoins"       // A consumer was given partitions again, perhaps in the same generation.
	forgotten    kind = "forgotten"     // A commit went back, and not because the client asked.
	stalled      kind = "stalls"        // The application did not get on within patience.
	torn         kind = "torn"          // The log has some records of a transaction more often than others.
	exposed      kind = "exposed"       // A record or an offset took effect, though its transaction is aborted or open.
)

var kinds = []kind{
	failed, background, disconnected, lostTold, lostSilently, unread, storedTwice, readTwice, rebalanced, rejoined, forgotten, stalled,
}

func without(all []kind, excused ...kind) []kind {
	return slices.DeleteFunc(slices.Clone(all), func(k kind) bool { return slices.Contains(excused, k) })
}

type fault struct {
	at     time.Time // For a record that is missing or stored twice, this is when the producer got it.
	kind   kind
	detail string
}

// recordLine begins with a key for kcat, which is random because sarama's hash of the same digits twice misses
// half the partitions. kcat reads its input in blocks, which the padding fills sooner.
func recordLine(n int) string { return fmt.Sprintf("%d:record-%040d\n", rand.Uint32(), n) }

var recordPattern = regexp.MustCompile(`(?:\d+:)?record-(\d{40})`)

// recordsIn returns the numbers of the records that a text names.
func recordsIn(text string) []int {
	var numbers []int
	for _, match := range recordPattern.FindAllStringSubmatch(text, -1) {
		n, _ := strconv.Atoi(match[1]) // The pattern allows only digits.
		numbers = append(numbers, n)
	}
	return numbers
}

// fate is what the application has seen of one record.
type fate struct {
	given     time.Time
	doubted   bool // The application was told that it may not be stored.
	delivered []time.Time
}

// ledger is what one application has seen. Each method takes the lock.
type ledger struct {
	mu      sync.Mutex
	records []fate // by number
	faults  []fault
}

// give returns the line of a new record.
func (l *ledger) give() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.records = append(l.records, fate{given: time.Now()})
	return recordLine(len(l.records) - 1)
}

func (l *ledger) given() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.records)
}

// doubtAll is for a producer that has died, with who knows what in its buffers.
func (l *ledger) doubtAll(from int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for n := from; n < len(l.records); n++ {
		l.records[n].doubted = true
	}
}

func (l *ledger) add(f fault) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.faults = append(l.faults, f)
}

func (l *ledger) noted() []fault {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.faults)
}

// hear notes a line that a process has printed, and reports whether it delivered a record.
func (l *ledger) hear(who, line string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now()
	switch {
	case line == "assigned":
		l.faults = append(l.faults, fault{now, rejoined, who})
	case strings.HasPrefix(line, "disconnected: "):
		l.faults = append(l.faults, fault{at: now, kind: disconnected}) // The log has the reasons, which would flood the timeline.
	case strings.HasPrefix(line, "background error: "):
		l.faults = append(l.faults, fault{now, background, who + ": " + line})
	case strings.HasPrefix(line, "error: "):
		l.faults = append(l.faults, fault{now, failed, who + ": " + strings.TrimSpace(recordPattern.ReplaceAllString(line, ""))})
		for _, n := range recordsIn(line) {
			l.records[n].doubted = true
		}
	case line != "" && recordPattern.FindString(line) == line:
		record := &l.records[recordsIn(line)[0]]
		record.delivered = append(record.delivered, now)
		return true
	}
	return false
}

func (l *ledger) deliveries(n int) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.records[n].delivered)
}

// audit returns every fault, given how many copies of each record the log has.
func (l *ledger) audit(copies map[int]int) []fault {
	l.mu.Lock()
	defer l.mu.Unlock()
	faults := slices.Clone(l.faults)
	for n, record := range l.records {
		switch {
		case copies[n] == 0 && record.doubted:
			faults = append(faults, fault{at: record.given, kind: lostTold})
		case copies[n] == 0:
			faults = append(faults, fault{at: record.given, kind: lostSilently})
		case len(record.delivered) == 0:
			faults = append(faults, fault{at: record.given, kind: unread})
		}
		for range copies[n] - 1 {
			faults = append(faults, fault{at: record.given, kind: storedTwice})
		}
		for i, at := range record.delivered {
			if i >= max(copies[n], 1) {
				faults = append(faults, fault{at: at, kind: readTwice})
			}
		}
	}
	return faults
}

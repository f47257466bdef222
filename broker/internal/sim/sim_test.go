package sim

import (
	"flag"
	"fmt"
	"runtime/debug"
	"strings"
	"testing"
	"testing/cryptotest"
)

var (
	firstSeed = flag.Uint64("first", 1, "the first seed")
	seedCount = flag.Uint64("seeds", 60, "how many seeds to run")
	minEvents = flag.Int("events", 20_000, "events in each seed before the faults end")
	story     = flag.Bool("story", false, "print faults, requests and changes to the metadata")
	stride    = flag.Uint64("stride", 1, "the step from one seed to the next; 4 from seed 1 runs only those with transactions")
	keepGoing = flag.Bool("keep-going", false, "go on after a seed has failed")
)

// counter names something that a run counts.
type counter string

const (
	events          counter = "events"
	faults          counter = "faults"
	messageFaults   counter = "messages lost, late or repeated"
	crashes         counter = "crashes"
	powerCuts       counter = "power cuts of all nodes"
	losses          counter = "disks wiped, damaged or dead"
	elections       counter = "partition elections and handovers"
	controllers     counter = "controller elections"
	truncations     counter = "truncations"
	resets          counter = "logs restarted"
	acknowledged    counter = "writes acknowledged"
	duplicates      counter = "retries answered as duplicates"
	cleanStops      counter = "clean stops"
	reliefWaits     counter = "stops that waited for a replica"
	joins           counter = "joins"
	removals        counter = "removals"
	cancelledJobs   counter = "jobs cancelled"
	finishedDrains  counter = "drains finished"
	finishedOthers  counter = "other jobs finished"
	finishedReliefs counter = "reliefs finished"
	placedTopics    counter = "topics placed by the controller"
	safeVerdicts    counter = "verdicts of safe to stop"
	releases        counter = "current copies released"
	purges          counter = "segments that lost tombstones"
	retractions     counter = "copies that turned to a source which had purged less"
	wholeTables     counter = "tables that were copied whole"
	streamedAnswers counter = "answers that followed another without a pull"
	expiries        counter = "log starts raised by time retention"
	clockJumps      counter = "clock jumps"
	thinLinks       counter = "nodes throttled"
	restores        counter = "directories restored from a backup"
	recoveries      counter = "quorums recovered"
	acceptedLosses  counter = "losses accepted"
	setbacks        counter = "partitions that went back by a decision"
	discards        counter = "stray logs discarded"
	testimonies     counter = "testimonies in place of the quorum"
	blockedPorts    counter = "ports blocked"
	uploads         counter = "objects uploaded"
	objectsDeleted  counter = "objects deleted"
	relisted        counter = "objects listed again"

	referrals       counter = "consumers referred to a follower"
	followerReads   counter = "reads from a follower"
	endedFollowings counter = "reads that outlasted their following"

	forwards         counter = "requests forwarded"
	forwardedWrites  counter = "forwarded batches acknowledged"
	doubtfulForwards counter = "forwarded requests left in doubt"
	secondHops       counter = "requests that went on to a later leader"
	recalledForwards counter = "forwards after a clean restart"
	withheldForwards counter = "forwards withheld until the finish"
	senderCrashes    counter = "crashes of a former leader in mid-forward"
	serverCrashes    counter = "crashes of a new leader in mid-forward"

	finishes          counter = "upgrades finished"
	refusedFinishes   counter = "finishes refused"
	overtakenFinishes counter = "finishes overtaken by a start or another finish"
	lostFinishes      counter = "finishes undone by a recovery"
	waysBack          counter = "nodes that went back to the older release"
	turnedAway        counter = "starts of the older release turned away"
	deferredRemedies  counter = "remedies refused until the finish"
	deadBlockers      counter = "attempts to remove a dead node that blocks the finish"

	oldCommits              counter = "commits in the old protocol"
	newCommits              counter = "commits in the protocol of KIP-890"
	abortsAnswered          counter = "aborts that a producer asked for"
	timeouts                counter = "transactions that timed out"
	fencedZombies           counter = "requests of zombies refused"
	heldRequests            counter = "requests held for markers"
	inheritedOpen           counter = "open transactions taken over"
	inheritedDecisions      counter = "decisions taken over"
	refusedAdmissions       counter = "batches that their coordinator did not admit"
	lateBatches             counter = "admitted batches overtaken by their marker"
	lateMarkers             counter = "late markers kept from the next transaction"
	cutMarkers              counter = "truncations that cut a marker"
	copiedMarkers           counter = "markers copied below a checkpoint's producers"
	deletedUnderTransaction counter = "partitions deleted under a transaction"
	shownBatches            counter = "committed batches read"
	hiddenBatches           counter = "aborted batches passed over"
	heldReaders             counter = "reads that stopped at an open transaction"
	compactedAborts         counter = "aborted batches compacted away"
	expiredMarkers          counter = "markers expired"
	missedMarkers           counter = "logs restarted that may have missed an expired marker"
	operatorAborts          counter = "transactions aborted by the operator after a loss"
	calmCommits             counter = "commits among planned work"
	calmHandovers           counter = "open transactions handed over by planned work"

	grants              counter = "partitions given to a member"
	expiredMembers      counter = "members that ran out of time"
	fencedMembers       counter = "members that had to join again"
	staleCommits        counter = "commits taken from an earlier epoch"
	inheritedRebalances counter = "rebalances taken over"
	calmGroupMoves      counter = "groups handed over by planned work"
)

func counters() []counter {
	return []counter{
		events, faults, messageFaults, crashes, powerCuts, losses, elections, controllers, truncations, resets, acknowledged,
		duplicates, cleanStops, joins, removals, cancelledJobs, finishedDrains, finishedOthers, safeVerdicts, releases,
		purges, expiries, clockJumps, thinLinks, blockedPorts, testimonies, restores, recoveries, acceptedLosses, uploads, objectsDeleted,
		wholeTables, streamedAnswers,
		retractions, setbacks, discards, relisted, reliefWaits, finishedReliefs, placedTopics, referrals, followerReads, endedFollowings,
		forwards, forwardedWrites, doubtfulForwards, secondHops, recalledForwards, withheldForwards, senderCrashes, serverCrashes,
		finishes, refusedFinishes, overtakenFinishes, lostFinishes, waysBack, turnedAway, deferredRemedies, deadBlockers,
		oldCommits, newCommits, abortsAnswered, timeouts, fencedZombies, heldRequests, inheritedOpen, inheritedDecisions,
		refusedAdmissions, lateBatches, lateMarkers, cutMarkers, copiedMarkers, deletedUnderTransaction, shownBatches,
		hiddenBatches, heldReaders, compactedAborts, expiredMarkers, missedMarkers, operatorAborts, calmCommits, calmHandovers,
		grants, expiredMembers, fencedMembers, staleCommits, inheritedRebalances, calmGroupMoves,
	}
}

// dueWithin is the number of seeds in which a thing must happen, or the simulation has stopped testing it.
func (c counter) dueWithin() int {
	switch c {
	case retractions, setbacks, discards, relisted, overtakenFinishes, deferredRemedies, deadBlockers: // These take several faults in a row.
		return 500
	case reliefWaits: // This takes a stop just after another node has come back.
		return 200
	case refusedAdmissions, lateBatches, deletedUnderTransaction, calmHandovers, calmGroupMoves, recalledForwards: // Few seeds can have these.
		return 200
	case lateMarkers, cutMarkers: // These take a fault just as a marker is written.
		return 1000
	case missedMarkers, operatorAborts: // These take a loss, or a change of sources, within a transaction.
		return 4000
	case lostFinishes: // This takes a disaster around the one finish of a seed.
		return 2000
	}
	return 50
}

// violation is the panic by which a check ends a seed.
type violation string

// play runs one seed, and returns what went wrong, if anything.
func play(t *testing.T, seed uint64) (w *world, failure string) {
	cryptotest.SetGlobalRandom(t, seed) // raft draws its election timeouts from crypto/rand
	w = newWorld(seed)
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case violation:
			failure = string(cause)
		default:
			failure = fmt.Sprintf("panic: %v\n%s", cause, debug.Stack())
		}
	}()
	w.run()
	return w, ""
}

func TestSeeds(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(800)) // the heap is tiny, and would be collected all the time
	totals, ran, failed := map[counter]int{}, 0, 0
	for seed := *firstSeed; uint64(ran) < *seedCount && (failed == 0 || *keepGoing); seed += *stride {
		w, failure := play(t, seed)
		ran++
		if failure != "" {
			failed++
			t.Errorf("seed %d at %v: %s\nreplay: go test ./broker/internal/sim -run Seeds -v -first %[1]d -seeds 1 -events %[4]d -story",
				seed, w.now, failure, *minEvents)
		}
		for _, c := range counters() {
			totals[c] += w.counts[c]
		}
		if ran%500 == 0 {
			t.Logf("%d seeds, %d failed, %d events", ran, failed, totals[events])
		}
	}
	var report strings.Builder
	for _, c := range counters() {
		fmt.Fprintf(&report, "\n%12d %s", totals[c], c)
		if totals[c] == 0 && ran >= c.dueWithin() && *stride == 1 { // A stride leaves whole kinds of seeds out.
			t.Errorf("%d seeds saw no %s", ran, c)
		}
	}
	t.Logf("%d seeds from %d, %d failed%s", ran, *firstSeed, failed, &report)
}

func TestASeedReplaysExactly(t *testing.T) {
	seen := map[uint64]bool{}
	for seed := range uint64(6) {
		first, _ := play(t, seed)
		second, _ := play(t, seed)
		if first.trail != second.trail || string(first.truth.Encode()) != string(second.truth.Encode()) {
			t.Errorf("seed %d took two courses, of %d and %d events", seed, first.counts[events], second.counts[events])
		}
		if seen[first.trail] {
			t.Errorf("seed %d took the course of another", seed)
		}
		seen[first.trail] = true
	}
}

// Package protocol is the replication protocol: leader and follower, the
// in-sync set, the high watermark, handover, and the copy that fills a new
// replica.
//
// It starts no goroutine and touches no clock, socket or disk but those that
// it is given. Events come in as calls on a Set, and what there is to send or
// propose is fetched from it, so one loop can run a whole cluster.
//
// A Set holds the replicas of one node. A Replica is one copy of one partition,
// and has a Tenure for as long as it leads, or a Following while it serves clients as a follower.
// The races that the protocol must survive are scenarios in testdata; scenario_test.go has their language.
//
// # Locks
//
// The package is safe for concurrent use. Locks are taken from left to right:
//
//	Set.applying, Replica.mu, and then one of the locks of Set.work, Set.lease and Set.doubts
//
// Set.mu guards only the table of replicas, and no other lock is taken under it.
// No two replicas are locked at once. In the comments of Replica and Tenure,
// "the lock" is Replica.mu.
package protocol

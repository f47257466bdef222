// Package sim runs whole clusters in one seeded loop. It holds only tests.
//
// The decisions are made by the code that a broker runs: quorum.Core on raft,
// metadata.State, protocol.Set, controller.Core with the drain planner,
// compaction.Pass, clock.Core, custody.Ledger, tier.Account, forward.Trip,
// txn.Machine, group.Machine, and the producers and transactions of package logstate.
// The tests stand in for what surrounds those: clocks, connections, disks, the shared
// store, clients and an operator. They break all of that at random, and check
// after every event that nothing committed can be lost without a decision.
// Every third seed founds its cluster one level back, and upgrades it meanwhile.
// Every fourth has transactions, in the files whose names begin with txn, and another fourth a consumer group.
//
//	go test ./broker/internal/sim -run Seeds -v -seeds 10000
//	go test ./broker/internal/sim -run Seeds -v -first 4711 -seeds 1 -story
package sim

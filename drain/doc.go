// Package drain decides how replicas move between nodes: for a drain, a repair, a rebalance or a reassignment.
// It reads a job's options, plans it, paces it, and says when a node is safe to stop.
//
// The package is pure. It has no goroutine, clock, socket or disk: a View of the metadata, the heartbeats and the
// time goes in, and commands and orders come out. The controller proposes the commands, and package transfer
// carries the orders out. Nothing here is safe for concurrent use.
//
// It is a part of package broker. Applications drain nodes through package client.
package drain

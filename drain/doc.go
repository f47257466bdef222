// Package drain moves replicas between nodes: for a drain, a repair, a
// rebalance or a reassignment. It plans, paces, streams the history, and says
// when a node is safe to stop.
//
// Mover and the plans are pure: metadata, heartbeats and the time go in, and
// commands and orders come out. Only Copier does I/O. It is a part of package
// broker; applications drain nodes through package client.
package drain

// Package assignor divides the partitions of some topics among the members of a group. It is a core.
//
// The same members and topics always give the same result. So does a result that is given back as
// what the members had, which lets a new coordinator check a stored one without changing it.
package assignor

import "github.com/ebb/ebb/internal/ids"

// Topic is one that some member reads.
type Topic struct {
	ID         ids.Topic
	Partitions int
	// Readers are the members that subscribe to it, as ascending indexes. There is at least one.
	Readers []int
}

// Func returns the partitions of each member, in no order. It is given what each had, and does not change that.
type Func func(topics []Topic, had [][]ids.Partition) [][]ids.Partition

// Default is for a group in which no member names an assignor.
const Default = "uniform"

// Names lists the assignors, with Default first.
func Names() []string { return []string{Default, "range"} }

// Named returns one of Names.
func Named(name string) Func {
	if name == Default {
		return Uniform
	}
	return Range
}

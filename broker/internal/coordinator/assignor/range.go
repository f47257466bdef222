package assignor

import "github.com/ebb/ebb/internal/ids"

// Range cuts each topic into consecutive runs, one for each reader. So in topics that have
// the same size and readers, a member gets the same indexes, as a join across them needs.
func Range(topics []Topic, had [][]ids.Partition) [][]ids.Partition {
	shares := make([][]ids.Partition, len(had))
	for _, t := range topics {
		each, spare := t.Partitions/len(t.Readers), t.Partitions%len(t.Readers)
		var next int32
		for rank, reader := range t.Readers {
			length := each
			if rank < spare {
				length++
			}
			for range length {
				shares[reader] = append(shares[reader], ids.Partition{Topic: t.ID, Index: next})
				next++
			}
		}
	}
	return shares
}

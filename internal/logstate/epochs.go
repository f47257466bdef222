package logstate

import (
	"encoding/binary"
	"hash/fnv"
	"sort"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/varint"
)

// EpochStart says that the offsets from Start on were written in Epoch.
type EpochStart struct {
	Epoch ids.Epoch
	Start ids.Offset
}

// Epochs is the leader epochs of a log, ascending in both fields. Only an epoch
// that holds offsets has an entry, and retention trims none, so replicas that
// agree on their records agree on it. It is immutable: results may share memory.
type Epochs []EpochStart

// upTo counts the entries that start at or below offset.
func (es Epochs) upTo(offset ids.Offset) int {
	return sort.Search(len(es), func(i int) bool { return es[i].Start > offset })
}

// At returns the epoch that wrote offset, or NoEpoch.
func (es Epochs) At(offset ids.Offset) ids.Epoch {
	return es[:es.upTo(offset)].Last()
}

// Last returns the latest epoch, or NoEpoch.
func (es Epochs) Last() ids.Epoch {
	if len(es) == 0 {
		return ids.NoEpoch
	}
	return es[len(es)-1].Epoch
}

// End returns the largest known epoch that is not above epoch, and where it
// ends. An epoch older than all that are known ends where the first begins.
func (es Epochs) End(epoch ids.Epoch, logEnd ids.Offset) (ids.Epoch, ids.Offset) {
	next := sort.Search(len(es), func(i int) bool { return es[i].Epoch > epoch })
	if next > 0 {
		epoch = es[next-1].Epoch
	}
	if next < len(es) {
		return epoch, es[next].Start
	}
	return epoch, logEnd
}

// Below returns the entries that start below offset.
func (es Epochs) Below(offset ids.Offset) Epochs {
	return es.slice(0, es.upTo(offset-1))
}

// Covering returns the entry that covers from, and the later ones that start before next.
func (es Epochs) Covering(from, next ids.Offset) Epochs {
	return es.slice(max(es.upTo(from)-1, 0), es.upTo(next-1))
}

// slice leaves no spare capacity, so that an append cannot write into es.
func (es Epochs) slice(i, j int) Epochs {
	if i >= j {
		return nil
	}
	return es[i:j:j]
}

// Extend adds those of more whose epoch is higher than the last.
func (es Epochs) Extend(more Epochs) Epochs {
	es = es.slice(0, len(es))
	for _, e := range more {
		if e.Epoch > es.Last() {
			es = append(es, e)
		}
	}
	return es
}

// Digest sums up the epochs below an offset, for replicas to compare.
func (es Epochs) Digest(below ids.Offset) uint64 {
	h := fnv.New64a()
	var entry [12]byte
	for _, e := range es.Below(below) {
		binary.BigEndian.PutUint32(entry[:], uint32(e.Epoch))
		binary.BigEndian.PutUint64(entry[4:], uint64(e.Start))
		h.Write(entry[:])
	}
	return h.Sum64()
}

// Fields writes the epochs to a row, or reads them from it.
func (es *Epochs) Fields(row *varint.Row) {
	varint.Length(row, es, 2)
	for i := range *es {
		varint.Number(row, &(*es)[i].Epoch)
		varint.Number(row, &(*es)[i].Start)
	}
}

// Rising reports whether each entry has a later epoch and a later start than the one before.
func (es Epochs) Rising() bool {
	for i := 1; i < len(es); i++ {
		if es[i].Epoch <= es[i-1].Epoch || es[i].Start <= es[i-1].Start {
			return false
		}
	}
	return true
}

// Contradict reports whether two logs give an offset to different epochs.
// Two logs that have an offset from the same epoch are the same up to there.
func (es Epochs) Contradict(other Epochs, offset ids.Offset) bool {
	mine, theirs := es.At(offset), other.At(offset)
	return mine != ids.NoEpoch && theirs != ids.NoEpoch && mine != theirs
}

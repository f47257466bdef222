package logstate

import "github.com/ebb/ebb/internal/ids"

// Contradict reports whether two histories give an offset to different epochs.
// Two logs that have an offset from the same epoch are the same up to there.
func (es Epochs) Contradict(other Epochs, offset ids.Offset) bool {
	mine, theirs := es.At(offset), other.At(offset)
	return mine != ids.NoEpoch && theirs != ids.NoEpoch && mine != theirs
}

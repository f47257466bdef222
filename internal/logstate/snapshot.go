package logstate

import (
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/ebb/ebb/internal/ids"
)

// A snapshot is a version byte and then, by ascending id, each producer's id
// (8 bytes), silence (8), epoch (2), number of batches (1) and batches: base
// offset (8), count (4), sequence (4). An empty table is no bytes at all.
//
// A table with a producer that has used transactions is of version 2. There each producer's batches are followed
// by its flags (1), and its latest marker: the offset after it (8), and the serial's coordinator (4) and number (8).
const (
	plainVersion, snapshotVersion = 1, 2
	openFlag, freshFlag           = 1, 2
	markerSize                    = 21
	producerSize                  = 19
	writtenSize                   = 16
)

var errSnapshot = errors.New("malformed producer snapshot")

// Snapshot encodes the committed table, and returns the offset that it holds for.
func (ps *Producers) Snapshot() (ids.Offset, []byte) {
	if len(ps.committed) == 0 {
		return ps.at, nil
	}
	be := binary.BigEndian
	version := byte(plainVersion)
	for _, p := range ps.committed {
		if p.open || p.marked() {
			version = snapshotVersion
		}
	}
	out := append(make([]byte, 0, 1+len(ps.committed)*(producerSize+window*writtenSize)), version)
	for _, id := range slices.Sorted(maps.Keys(ps.committed)) {
		p := ps.committed[id]
		out = be.AppendUint64(out, uint64(id))
		out = be.AppendUint64(out, uint64(p.silentSince))
		out = be.AppendUint16(out, uint16(p.epoch))
		out = append(out, byte(p.n))
		for _, w := range p.recent[:p.n] {
			out = be.AppendUint64(out, uint64(w.base))
			out = be.AppendUint32(out, uint32(w.count))
			out = be.AppendUint32(out, uint32(w.sequence))
		}
		if version == snapshotVersion {
			out = p.appendMarker(out)
		}
	}
	return ps.at, out
}

// RestoreProducers is the inverse of Snapshot. The bytes need not be trusted.
func RestoreProducers(at ids.Offset, snapshot []byte) (*Producers, error) {
	ps := NoProducers(at)
	if len(snapshot) == 0 {
		return ps, nil
	}
	if snapshot[0] != plainVersion && snapshot[0] != snapshotVersion {
		return nil, fmt.Errorf("%w: version %d, and this ebb reads %d", errSnapshot, snapshot[0], snapshotVersion)
	}
	be := binary.BigEndian
	ps.committed = map[int64]producer{}
	for rest := snapshot[1:]; len(rest) > 0; {
		if len(rest) < producerSize || len(ps.committed) == MaxProducers {
			return nil, errSnapshot
		}
		id := int64(be.Uint64(rest))
		p := producer{silentSince: int64(be.Uint64(rest[8:])), epoch: int16(be.Uint16(rest[16:])), n: int8(rest[18])}
		rest = rest[producerSize:]
		if p.n < 0 || p.n > window || len(rest) < int(p.n)*writtenSize {
			return nil, errSnapshot
		}
		for i := range p.n {
			p.recent[i] = written{
				base:     ids.Offset(be.Uint64(rest)),
				count:    int32(be.Uint32(rest[8:])),
				sequence: int32(be.Uint32(rest[12:])),
			}
			rest = rest[writtenSize:]
		}
		if snapshot[0] == snapshotVersion {
			if len(rest) < markerSize {
				return nil, errSnapshot
			}
			p.readMarker(rest)
			rest = rest[markerSize:]
		}
		if p.n == 0 && !p.marked() {
			return nil, errSnapshot
		}
		ps.committed[id] = p
	}
	return ps, nil
}

func (p producer) appendMarker(out []byte) []byte {
	var flags byte
	if p.open {
		flags |= openFlag
	}
	if p.fresh {
		flags |= freshFlag
	}
	be := binary.BigEndian
	out = append(out, flags)
	out = be.AppendUint64(out, uint64(p.afterMarker))
	out = be.AppendUint32(out, uint32(p.serial.Coordinator))
	return be.AppendUint64(out, uint64(p.serial.Number))
}

func (p *producer) readMarker(from []byte) {
	be := binary.BigEndian
	p.open = from[0]&openFlag != 0
	p.fresh = from[0]&freshFlag != 0
	p.afterMarker = ids.Offset(be.Uint64(from[1:]))
	p.serial.Coordinator = ids.Epoch(be.Uint32(from[9:]))
	p.serial.Number = int64(be.Uint64(from[13:]))
}

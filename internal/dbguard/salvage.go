package dbguard

import (
	"bytes"
	"encoding/binary"
	"io"

	"github.com/ebb/ebb/internal/table"
)

// Salvage is for a database in which every commit is synced before the next
// begins. There, a commit that follows an unreadable one proves damage even
// without a witness, and Salvage lowers the verdict for it.
//
// If the newest log ends early, it is cut down to its intact commits, which
// Pebble can open. The whole of it is first given to keep. It takes the lock.
func (w *Witness) Salvage(keep func(path string) error) error {
	number, err := w.newestWAL()
	if err != nil || number == 0 || w.Verdict() == Broken {
		return err
	}
	path := w.PathJoin(w.dir, walName(number))
	content, err := w.readAll(path)
	if err != nil {
		return err
	}
	log := walBytes{content: content, number: uint32(number)}
	intact, unreadable := log.readable()
	if w.Verdict() != EndsEarly && !log.hasCommitAfter(unreadable) {
		return nil
	}
	err = w.changeNow(func(e *evidence) {
		e.Verdict = EndsEarly
		e.WALs = [2]mark{}
	})
	if err != nil || intact == len(content) {
		return err
	}
	if err := keep(path); err != nil {
		return err
	}
	return ReplaceFile(w.FS, path, w.PathJoin(w.dir, "salvage.tmp"), content[:intact])
}

func (w *Witness) readAll(path string) ([]byte, error) {
	f, err := w.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	content := make([]byte, info.Size())
	_, err = io.ReadFull(f, content)
	return content, err
}

// A log is blocks of chunks, as Pebble's record package describes. A chunk's
// header is a checksum, the payload's size, a type, the log's number and, in
// the later of two formats, a synced offset. Each format has four types.
const (
	blockSize = 32 << 10

	sizeAt, typeAt, numberAt = 4, 6, 7

	shortTypes, shortHeader = 5, 11
	longTypes, longHeader   = 9, 19

	onlyChunk, firstChunk, lastChunk = 0, 1, 3
)

// walBytes is the content of a write-ahead log.
type walBytes struct {
	content []byte
	number  uint32
}

type chunk struct {
	position    byte // It says whether the chunk begins or ends its commit.
	header, end int
}

// chunkAt returns the chunk at an offset, if a valid one of this log is there.
func (w walBytes) chunkAt(at int) (chunk, bool) {
	rest := w.content[min(at, len(w.content)):]
	if len(rest) < shortHeader || rest[typeAt] < shortTypes || rest[typeAt] > longTypes+lastChunk {
		return chunk{}, false
	}
	c := chunk{position: rest[typeAt] - shortTypes, header: shortHeader}
	if rest[typeAt] >= longTypes {
		c = chunk{position: rest[typeAt] - longTypes, header: longHeader}
	}
	size := c.header + int(binary.LittleEndian.Uint16(rest[sizeAt:]))
	if size > len(rest) || binary.LittleEndian.Uint32(rest[numberAt:]) != w.number {
		return chunk{}, false
	}
	c.end = at + size
	return c, table.Checksum(rest[typeAt:size]) == binary.LittleEndian.Uint32(rest)
}

// readable returns where the last whole commit ends, and where the first chunk that cannot be read begins.
func (w walBytes) readable() (intact, unreadable int) {
	at := 0
	for {
		c, valid := w.chunkAt(at)
		if !valid {
			return intact, at
		}
		if c.position == onlyChunk || c.position == lastChunk {
			intact = c.end
		}
		at = c.end
		if left := blockSize - at%blockSize; left < c.header {
			at += left
		}
	}
}

// hasCommitAfter reports whether a commit begins anywhere above an offset.
func (w walBytes) hasCommitAfter(offset int) bool {
	number := binary.LittleEndian.AppendUint32(nil, w.number)
	for at := offset + 1; at+numberAt < len(w.content); at++ {
		skip := bytes.Index(w.content[at+numberAt:], number)
		if skip < 0 {
			break
		}
		at += skip
		if c, valid := w.chunkAt(at); valid && c.position <= firstChunk {
			return true
		}
	}
	return false
}

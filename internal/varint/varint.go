// Package varint encodes a row of numbers. A type lists its fields once, in one
// function, which both writes and reads them. So the two cannot disagree.
package varint

import "encoding/binary"

// Row is bytes that are being written or read. The zero value writes.
type Row struct {
	// Bytes is what has been written so far, or what is yet to be read.
	Bytes   []byte
	Reading bool
	// Malformed is set for good once a read has failed. Fields then hold anything.
	Malformed bool
}

// Number writes a field, or reads into it.
func Number[T ~int | ~int16 | ~int32 | ~int64 | ~uint8 | ~uint32 | ~uint64](r *Row, field *T) {
	if !r.Reading {
		r.Bytes = binary.AppendVarint(r.Bytes, int64(*field))
		return
	}
	value, size := binary.Varint(r.Bytes)
	if size <= 0 {
		r.Malformed = true
		return
	}
	*field = T(value)
	r.Bytes = r.Bytes[size:]
}

// Flag is Number for a truth value.
func Flag(r *Row, field *bool) {
	var n uint8
	if *field {
		n = 1
	}
	Number(r, &n)
	if r.Reading {
		*field = n != 0
	}
}

// Length writes the length of a list, or reads it and makes a list of that length. The caller then goes through the items.
// Each has so many fields, which bounds the length by the bytes that are left.
func Length[List ~[]T, T any](r *Row, list *List, fields int) {
	length := len(*list)
	Number(r, &length)
	if !r.Reading {
		return
	}
	*list = nil
	if length < 0 || length > len(r.Bytes)/fields {
		r.Malformed = true
	} else if length > 0 {
		*list = make(List, length)
	}
}

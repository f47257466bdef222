package keyring

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
)

// maxFile is several times the size of a bundle of all public authorities.
const maxFile = 4 << 20

// file is one that a flag names. It is judged by what it holds, so it does not matter how it was replaced.
type file struct {
	flag, path string
	// piped is what a pipe gave at the start. Such a file cannot be read again.
	piped []byte
}

// open is read for the first time, when the file may also be a pipe.
func (f *file) open() ([]byte, error) {
	data, err := f.readAll()
	if err == nil && f.irregular() {
		f.piped = data
	}
	return data, err
}

func (f *file) read() ([]byte, error) {
	switch {
	case f.piped != nil:
		return f.piped, nil
	case f.irregular():
		return nil, fmt.Errorf("%s no longer names a regular file", f.flag)
	}
	return f.readAll()
}

func (f *file) irregular() bool {
	info, err := os.Stat(f.path)
	return err == nil && !info.Mode().IsRegular()
}

// readAll drops byte order marks, of which files that were joined may have several.
// Its errors leave out the path, which may be a key or a secret that was typed in the wrong place.
func (f *file) readAll() ([]byte, error) {
	opened, err := os.Open(f.path)
	if err != nil {
		return nil, fmt.Errorf("cannot open the file of %s: %w", f.flag, errors.Unwrap(err))
	}
	defer opened.Close()
	data, err := io.ReadAll(io.LimitReader(opened, maxFile+1))
	switch {
	case err != nil:
		return nil, fmt.Errorf("cannot read the file of %s: %w", f.flag, errors.Unwrap(err))
	case len(data) > maxFile:
		return nil, fmt.Errorf("the file of %s has more than %d MiB", f.flag, maxFile>>20)
	}
	return bytes.ReplaceAll(data, []byte("\uFEFF"), nil), nil
}

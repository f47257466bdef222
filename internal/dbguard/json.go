package dbguard

import (
	"encoding/json"
	"io"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// WriteJSON gives a file a value as its content, as ReplaceFile does.
func WriteJSON[T any](fsys vfs.FS, path string, value T) error {
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return ReplaceFile(fsys, path, path+".new", text)
}

// ReadJSON returns what WriteJSON stored.
func ReadJSON[T any](fsys vfs.FS, path string) (value T, err error) {
	file, err := fsys.Open(path)
	if err != nil {
		return value, err
	}
	defer file.Close()
	text, err := io.ReadAll(file)
	if err != nil {
		return value, err
	}
	err = json.Unmarshal(text, &value)
	return value, err
}

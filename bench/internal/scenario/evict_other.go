//go:build !linux

package scenario

import (
	"errors"
	"os"
)

func evict(*os.File) error { return errors.New("dropping a file from the page cache needs Linux") }

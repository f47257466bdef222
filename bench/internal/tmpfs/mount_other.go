//go:build !linux

package tmpfs

import (
	"errors"
	"os"
)

func mount(int64) (root *os.File, err error) { return nil, errors.ErrUnsupported }

func resize(*os.File, int64) error { return errors.ErrUnsupported }

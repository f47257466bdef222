package tmpfs

import (
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

func mount(size int64) (root *os.File, err error) {
	config, err := unix.Fsopen("tmpfs", unix.FSOPEN_CLOEXEC)
	if err != nil {
		return nil, err
	}
	defer unix.Close(config)
	if err := unix.FsconfigSetString(config, "size", strconv.FormatInt(size, 10)); err != nil {
		return nil, err
	}
	if err := unix.FsconfigCreate(config); err != nil {
		return nil, err
	}
	fd, err := unix.Fsmount(config, unix.FSMOUNT_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), "tmpfs"), nil
}

func resize(root *os.File, size int64) error {
	config, err := unix.Fspick(int(root.Fd()), "", unix.FSPICK_EMPTY_PATH|unix.FSPICK_CLOEXEC)
	if err != nil {
		return err
	}
	defer unix.Close(config)
	if err := unix.FsconfigSetString(config, "size", strconv.FormatInt(size, 10)); err != nil {
		return err
	}
	return unix.FsconfigReconfigure(config)
}

package proc

import (
	"net"
	"syscall"
)

// Listen opens a TCP port that is free again as soon as it is closed. A plain
// listener's is not: a child that is being started holds a copy of every socket
// until it executes its program.
func Listen(address string) (net.Listener, error) {
	l, err := net.Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	return listener{l.(*net.TCPListener)}, nil
}

type listener struct{ *net.TCPListener }

// Close shuts the socket down first, which on Linux ends the listening for every copy.
func (l listener) Close() error {
	if raw, err := l.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _ = syscall.Shutdown(int(fd), syscall.SHUT_RDWR) })
	}
	return l.TCPListener.Close()
}

package peer

import (
	"errors"
	"io"
	"net"
	"testing"
)

func TestTheOldestSilentConnectionMakesRoom(t *testing.T) {
	var l lobby
	var far []net.Conn
	for range maxGreeting + 1 {
		near, other := net.Pipe()
		defer near.Close()
		l.enter(near)
		far = append(far, other)
	}
	if _, err := far[0].Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		t.Errorf("the oldest connection reads %v", err)
	}
	if len(l.waiting) != maxGreeting {
		t.Errorf("%d connections wait", len(l.waiting))
	}
}

package broker

import (
	"errors"
	"io"
	"net"
	"testing"
)

func TestTheOldestSilentConnectionMakesRoom(t *testing.T) {
	var silent silence
	spoken, _ := net.Pipe()
	oldest, other := net.Pipe()
	silent.add(spoken)()
	spoke := silent.add(oldest)
	if !silent.closeOldest() || silent.closeOldest() {
		t.Error("exactly one connection was silent")
	}
	spoke()
	if _, err := other.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		t.Errorf("the silent connection gives %v", err)
	}
}

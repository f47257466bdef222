package conn

import (
	"errors"
	"fmt"
	"runtime/debug"
)

// ErrPanic marks a panic that Contain has caught.
var ErrPanic = errors.New("bug in a parser")

// Contain, when deferred, turns a panic into an error. It is only for code that parses a
// client's bytes and changes nothing that is shared. A panic anywhere else may
// leave a log or a group half changed, and so must stop the node.
func Contain(err *error) {
	v := recover()
	if v != nil {
		*err = fmt.Errorf("%w: %v\n%s", ErrPanic, v, debug.Stack())
	}
}

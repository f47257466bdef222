package kafka

import (
	"errors"
	"fmt"
	"runtime/debug"
)

var errPanic = errors.New("bug in a parser")

// contain turns a panic into an error. It is only for code that parses a
// client's bytes and changes nothing that is shared. A panic anywhere else may
// leave a log or a group half changed, and so must stop the node.
func contain(err *error) {
	if v := recover(); v != nil {
		*err = fmt.Errorf("%w: %v\n%s", errPanic, v, debug.Stack())
	}
}

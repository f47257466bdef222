package group

import (
	"github.com/twmb/franz-go/pkg/kerr"
)

// code is the wire form of an error, or of none.
func code(err *kerr.Error) int16 {
	if err == nil {
		return 0
	}
	return err.Code
}

package group

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
)

// code is the wire form of an error, or of none.
func code(err *kerr.Error) int16 {
	if err == nil {
		return 0
	}
	return err.Code
}

func millis(n int32) time.Duration { return time.Duration(n) * time.Millisecond }

// text reads a nullable string, of which null and empty mean the same here.
func text(s *string) string {
	if s == nil {
		return ""
	}
	return *s
}

func nullable(s string) *string {
	if s == "" {
		return nil
	}
	return &s
}

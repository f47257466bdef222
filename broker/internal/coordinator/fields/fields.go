// Package fields converts the fields of groups' requests and records, for both protocols.
package fields

import "time"

// Millis reads a timeout.
func Millis(n int32) time.Duration { return time.Duration(n) * time.Millisecond }

// Text reads a nullable string, of which null and empty mean the same here.
func Text(s *string) string {
	if s == nil {
		return ""
	}
	return *s
}

// Nullable writes an empty string as null.
func Nullable(s string) *string {
	if s == "" {
		return nil
	}
	return &s
}

// Package groups serves the APIs of consumer groups. The coordinator does the work, and knows
// nothing of users. So each handler passes on what its caller may ask, and refuses the rest itself.
package groups

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/kafka/conn"
)

// perSurvey stands for an answer that the coordinator builds from what it
// holds, which no request tells. It bounds how many are built at once.
const perSurvey = 1 << 20

// framing is about what one item of a response takes when it is encoded, besides its text and bytes.
const framing = 32

// perIndex is what a partition takes in a list of indexes.
const perIndex = 4

// then amends a response once it is there.
func then[Resp kmsg.Response](wait conn.Wait, amend func(Resp)) conn.Wait {
	return func() kmsg.Response {
		resp := wait()
		amend(resp.(Resp))
		return resp
	}
}

// sift splits items into those that pass and the rest.
func sift[T any](items []T, passes func(T) bool) (passed, rest []T) {
	for _, item := range items {
		if passes(item) {
			passed = append(passed, item)
		} else {
			rest = append(rest, item)
		}
	}
	return passed, rest
}

package coordinator

import (
	"fmt"
	"net/netip"
	"regexp"
	"strings"
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/coordinator/consumer"
	"github.com/ebb/ebb/broker/internal/coordinator/shard"
	"github.com/ebb/ebb/internal/metadata"
)

// maxRemembered bounds the memory of patterns, in names. A pattern itself counts as one for each of its bytes.
const maxRemembered = 1 << 20

// patterns matches the regular expressions of members against the topics. Every heartbeat of such a member asks, so
// that it hears of new topics and of changed ACLs. The members of a group share one result for each state of the metadata.
type patterns struct {
	metadata shard.Metadata

	mu sync.Mutex
	// matches are those in state, and size is what they count towards maxRemembered.
	state   *metadata.State
	matches map[string][]string
	size    int
}

func newPatterns(m shard.Metadata) *patterns {
	return &patterns{metadata: m, matches: map[string][]string{}}
}

// match returns the sorted names of the topics that a pattern matches and the sender may describe. They must not be changed.
func (ps *patterns) match(pattern string, from Sender) ([]string, error) {
	if pattern == "" {
		return nil, nil
	}
	state := ps.metadata.State()
	names, known := ps.recall(state, pattern)
	if !known {
		var err error
		names, err = matchTopics(state, pattern)
		if err != nil {
			return nil, err
		}
		ps.remember(state, pattern, names)
	}
	return describable(state, from, names), nil
}

// recall takes the lock.
func (ps *patterns) recall(state *metadata.State, pattern string) (names []string, known bool) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	names, known = ps.matches[pattern]
	return names, known && ps.state == state
}

// remember takes the lock.
func (ps *patterns) remember(state *metadata.State, pattern string, names []string) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	if ps.state != state || ps.size > maxRemembered {
		clear(ps.matches)
		ps.state, ps.size = state, 0
	}
	ps.matches[pattern] = names
	ps.size += len(pattern) + len(names)
}

func matchTopics(state *metadata.State, pattern string) ([]string, error) {
	if len(pattern) > consumer.MaxPatternBytes {
		return nil, fmt.Errorf("the regular expression has %d bytes, and may have %d", len(pattern), consumer.MaxPatternBytes)
	}
	re, err := regexp.Compile(pattern)
	if err != nil {
		return nil, fmt.Errorf("the subscription is no regular expression of RE2: %w", err)
	}
	re.Longest() // If the whole name matches, that is then the match which is found.
	var names []string
	for t := range state.TopicsByName() {
		if re.FindString(t.Name) == t.Name {
			names = append(names, t.Name)
		}
	}
	return names, nil
}

func describable(state *metadata.State, from Sender, names []string) []string {
	if from.User == "" {
		return names
	}
	host, _ := netip.ParseAddr(strings.TrimPrefix(from.Host, "/")) // No ACL names the zero address.
	rights := state.Rights(from.User, host)
	var allowed []string
	for _, name := range names {
		if rights.Allow(kmsg.ACLOperationDescribe, metadata.Resource{Type: kmsg.ACLResourceTypeTopic, Name: name}) {
			allowed = append(allowed, name)
		}
	}
	return allowed
}

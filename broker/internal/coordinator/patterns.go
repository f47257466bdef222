package coordinator

import (
	"fmt"
	"net/netip"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/coordinator/shard"
	"github.com/ebb/ebb/internal/metadata"
)

const (
	// maxRemembered bounds the memory of patterns, in names. A pattern itself counts as one for each of its bytes.
	maxRemembered = 1 << 20

	// A regular expression is tried on every topic. Its bytes do not bound that work, since a repeat multiplies them.
	maxPatternBytes = 8 << 10
	maxPatternTerms = 10_000
)

// patterns matches the regular expressions of members against the topics. Every heartbeat of such a member asks, so
// that it hears of new topics and of changed ACLs. The members of a group share one result until a topic comes or goes.
type patterns struct {
	metadata shard.Metadata

	mu sync.Mutex
	// memo is for the topics of state.
	state *metadata.State
	memo  *memo
}

// memo is what patterns have matched among some topics.
type memo struct {
	topics []string // They are sorted, and never change.

	// patterns.mu guards these. size is what the matches count towards maxRemembered.
	matches map[string][]string
	size    int
}

func newPatterns(m shard.Metadata) *patterns {
	return &patterns{metadata: m}
}

// match returns the sorted names of the topics that a pattern matches and the sender may describe. They must not be changed.
func (ps *patterns) match(pattern string, from Sender) ([]string, error) {
	if pattern == "" {
		return nil, nil
	}
	state := ps.metadata.State()
	m, names, known := ps.recall(state, pattern)
	if !known {
		var err error
		names, err = matchTopics(m.topics, pattern)
		if err != nil {
			return nil, err
		}
		ps.remember(m, pattern, names)
	}
	return describable(state, from, names), nil
}

// recall takes the lock.
func (ps *patterns) recall(state *metadata.State, pattern string) (m *memo, names []string, known bool) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	if ps.state != state {
		ps.state = state
		var topics []string
		for t := range state.TopicsByName() {
			topics = append(topics, t.Name)
		}
		if ps.memo == nil || !slices.Equal(topics, ps.memo.topics) {
			ps.memo = &memo{topics: topics, matches: map[string][]string{}}
		}
	}
	names, known = ps.memo.matches[pattern]
	return ps.memo, names, known
}

// remember takes the lock.
func (ps *patterns) remember(m *memo, pattern string, names []string) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	if m.size > maxRemembered {
		clear(m.matches)
		m.size = 0
	}
	m.matches[pattern] = names
	m.size += len(pattern) + len(names)
}

func compilePattern(pattern string) (*regexp.Regexp, error) {
	if len(pattern) > maxPatternBytes {
		return nil, fmt.Errorf("the regular expression has %d bytes, and may have %d", len(pattern), maxPatternBytes)
	}
	parsed, err := syntax.Parse(pattern, syntax.Perl)
	if err != nil {
		return nil, fmt.Errorf("the subscription is no regular expression of RE2: %w", err)
	}
	if n := terms(parsed); n > maxPatternTerms {
		return nil, fmt.Errorf("with its repeats written out the regular expression has %d terms, and may have %d", n, maxPatternTerms)
	}
	return regexp.Compile(pattern)
}

// terms is about how many steps an expression can take for each character of a name.
func terms(re *syntax.Regexp) int {
	if re.Op == syntax.OpLiteral {
		return len(re.Rune)
	}
	inside := 0
	for _, part := range re.Sub {
		inside += terms(part)
	}
	if re.Op == syntax.OpRepeat {
		inside *= max(re.Min, re.Max, 1)
	}
	return 1 + inside
}

func matchTopics(topics []string, pattern string) ([]string, error) {
	re, err := compilePattern(pattern)
	if err != nil {
		return nil, err
	}
	re.Longest() // If the whole name matches, that is then the match which is found.
	var names []string
	for _, name := range topics {
		if re.FindString(name) == name {
			names = append(names, name)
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

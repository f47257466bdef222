//go:build differential

package differential

import (
	"regexp"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// difference is a place where ebb means to answer otherwise than Kafka.
type difference struct {
	documented string // the first cell of its row in docs/clients.md
	key        kmsg.Key
	path, ebb  string // patterns for the field, and for ebb's value of it
}

func (d *difference) covers(key kmsg.Key, path, value string) bool {
	return key == d.key && regexp.MustCompile("^(?:"+d.path+")$").MatchString(path) &&
		regexp.MustCompile("^(?:"+d.ebb+")$").MatchString(value)
}

var intended = []*difference{}

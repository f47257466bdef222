package metadata

import "slices"

// maxRefused bounds State.Refused. The oldest names make room.
const maxRefused = 10_000

// RefuseTopics notes that the explicit creation of topics was refused. Their
// first use must not create them, for the default settings may delete records
// that were to be kept.
type RefuseTopics struct {
	Names []string `json:"names"`
}

func (x *tx) refuseTopics(c RefuseTopics) {
	refused := slices.Clone(x.Refused)
	listed := x.RefusedNames()
	for _, name := range c.Names {
		if !listed[name] && x.Topic(name) == nil {
			listed[name] = true
			refused = append(refused, name)
		}
	}
	x.Refused = refused[max(len(refused)-maxRefused, 0):]
}

// forgetRefusal follows the creation of a topic.
func (x *tx) forgetRefusal(name string) {
	if i := slices.Index(x.Refused, name); i >= 0 {
		x.Refused = slices.Concat(x.Refused[:i], x.Refused[i+1:])
	}
}

// RefusedNames returns Refused as a set of the caller's own.
func (s *State) RefusedNames() map[string]bool {
	names := make(map[string]bool, len(s.Refused))
	for _, name := range s.Refused {
		names[name] = true
	}
	return names
}

package inspect

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/auth/lockout"
	"github.com/ebb/ebb/broker/internal/kafka/access"
	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/metadata"
)

// lockouts joins what the nodes have seen, and leaves out what an ACL has allowed since.
func lockouts(state *metadata.State, heard []*answer) []api.Lockout {
	latest := map[lockout.Finding]lockout.Sighting{}
	for _, a := range heard {
		for _, s := range a.Sightings {
			known := latest[s.Finding]
			newer := !known.Connected && (s.Connected || s.Last.After(known.Last))
			if newer && !mended(state, s.Finding) {
				latest[s.Finding] = s
			}
		}
	}
	all := []api.Lockout{}
	for _, s := range latest {
		all = append(all, api.Lockout{
			Host:      s.Host,
			ClientID:  s.ID,
			HTTP:      s.HTTP,
			User:      s.User,
			Reason:    s.Reason,
			Needs:     needs(s.Finding),
			Connected: s.Connected,
			LastSeen:  s.Last.UTC(),
		})
	}
	slices.SortFunc(all, func(a, b api.Lockout) int {
		return cmp.Or(cmp.Compare(a.Host, b.Host), cmp.Compare(a.ClientID, b.ClientID), cmp.Compare(a.User, b.User),
			cmp.Compare(a.Reason, b.Reason), cmp.Compare(a.Needs, b.Needs))
	})
	return all
}

func mended(state *metadata.State, f lockout.Finding) bool {
	if f.Reason != api.NoACL {
		return false
	}
	host, _ := netip.ParseAddr(f.Host) // No ACL names the zero address.
	rights := state.Rights(f.User, host)
	if f.Operation == kmsg.ACLOperationAll {
		return rights.Admin
	}
	createsAnything := f.Operation == kmsg.ACLOperationCreate && rights.Allow(f.Operation, metadata.Whole())
	return createsAnything || rights.Allow(f.Operation, f.Resource)
}

// needs uses the words of `ebb acl allow`.
func needs(f lockout.Finding) string {
	switch {
	case f.Reason != api.NoACL:
		return ""
	case f.Resource == metadata.Whole():
		return access.Words(f.Operation) + " on the cluster"
	}
	return fmt.Sprintf("%s on %s %q", access.Words(f.Operation), access.Words(f.Resource.Type), f.Resource.Name)
}

// countClients counts those of a sorted list, in which one may have several reasons.
func countClients(sorted []api.Lockout) int {
	same := func(a, b api.Lockout) bool { return a.Host == b.Host && a.ClientID == b.ClientID }
	return len(slices.CompactFunc(slices.Clone(sorted), same))
}

package setup

import (
	"context"

	"github.com/ebb/ebb/broker/internal/membership"
	"github.com/ebb/ebb/internal/release"
)

// AwaitDecoyKey stores the decoy key of a secured cluster as soon as its level allows one. It returns then, or when ctx ends.
func AwaitDecoyKey(ctx context.Context, member *membership.Membership, cfg Config) {
	for cfg.Secured {
		changed := member.Quorum.Changed()
		if member.Quorum.State().Level.Has(release.DecoyKey) {
			_ = storeDecoyKey(ctx, member) // It fails only when the node ends, and the next start stores the key.
			return
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return
		}
	}
}

package chaos

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ebb/ebb/bench/workload"
	"github.com/ebb/ebb/client/api"
)

const (
	modernGroup = "chaos-848"
	// modernRate slows the group down while it reads the history, and lets it keep up afterwards.
	modernRate = "2MiB/s"
)

// startModern adds a group with group.protocol=consumer, under a quota, unless the round has it or the cluster's level is too low.
func (r *run) startModern(ctx context.Context) error {
	l := r.load
	if r.mixed || l.modern != nil {
		return nil
	}
	err := patiently(ctx, "setting a quota and a default", func(ctx context.Context) error {
		_, quotaErr := r.cluster.Client().SetQuota(ctx, api.QuotaChange{ClientID: modernGroup, Consume: new(modernRate)})
		// The topics inherit this. It is longer than any round, so it must delete nothing.
		_, defaultErr := r.cluster.Client().SetSettings(ctx, map[string]string{"default-retention.ms": "1d"})
		return errors.Join(quotaErr, defaultErr)
	})
	if err != nil {
		return err
	}
	options := []kgo.Opt{kgo.ServerSideBalancer(), kgo.ClientID(modernGroup)}
	l.modern, err = l.traffic.Topic.Consume(ctx, workload.Reads{Group: modernGroup, Members: 2, Options: options})
	if err != nil {
		return err
	}
	l.closers = append(l.closers, func() { _ = l.modern.Stop() }) // The audit has counted its errors.
	return nil
}

// auditModern waits until the group has read everything, once the producer has stopped. Its records are judged with all others.
func (r *run) auditModern(ctx context.Context) error {
	modern := r.load.modern
	if modern == nil {
		return nil
	}
	if err := modern.CatchUp(ctx); err != nil {
		return err
	}
	group, err := r.cluster.Client().Group(ctx, modernGroup)
	if err != nil {
		return err
	}
	if group.Protocol != "consumer" {
		return fmt.Errorf("%s uses the %s protocol", modernGroup, group.Protocol)
	}
	r.logf("%s has read %d records, and is in epoch %d; its errors: %v", modernGroup, modern.Read(), group.Epoch, modern.Stop())
	r.ClientErrors += modern.Failures()
	return nil
}

package chaos

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ebb/ebb/bench/testbed"
	"github.com/ebb/ebb/client"
	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/await"
)

const (
	// mixedShare is the part of an upgrade's run that comes before the finish.
	mixedShare = 0.8
	// longestFinish is about as long as a finish takes, so that a kill at a random moment within it can hit any of its steps.
	longestFinish = 40 * time.Millisecond
	// refusalOfPrevious is in the message with which a release exits on a directory of a higher level.
	refusalOfPrevious = "newer version of ebb"
)

// beginMixed has all nodes start on the previous release.
func (r *run) beginMixed() {
	r.mixed = true
	for _, n := range r.cluster.Nodes() {
		n.Binary = r.Previous
	}
}

// inflictable lists the run's kinds of fault that the cluster must bear at present.
func (r *run) inflictable() []kind {
	kinds := slices.Clone(r.kinds)
	if r.mixed {
		return slices.DeleteFunc(kinds, tooHardForLevel1)
	}
	return kinds
}

// changeBinaries has the nodes that a step restarts come back on the other release. Of a kill of all, that is about half.
func (r *run) changeBinaries(p plan) {
	f := p.faults[0]
	for i, n := range r.cluster.Nodes() {
		chosen := n == f.victim
		if f.name == killAll {
			chosen = f.coin(i)
		}
		switch {
		case !f.restarts || !chosen:
		case n.Binary == r.Previous:
			n.Binary = r.Binary
			r.Upgrades++
			r.logf("node %d will run this ebb", n.ID)
		default:
			n.Binary = r.Previous
			r.Downgrades++
			r.logf("node %d will run the previous ebb", n.ID)
		}
	}
}

// checkMixed fails if the level has risen, or if a finish is not refused for just the nodes that run the previous release.
func (r *run) checkMixed(ctx context.Context) error {
	outdated := r.outdated()
	return await.Until(ctx, func() error {
		upgrade, err := r.cluster.Client().FinishUpgrade(ctx, len(outdated) == 0)
		switch {
		case err != nil && !errors.Is(err, client.ErrRefused):
			return err
		case upgrade.Level == upgrade.Target || upgrade.Raised:
			return await.Never(fmt.Errorf("the level has risen, while nodes %v run the previous release", outdated))
		case !slices.Equal(blockersOf(upgrade), outdated):
			return fmt.Errorf("nodes %v run the previous release, but the upgrade is %+v", outdated, upgrade)
		}
		return nil
	})
}

func (r *run) outdated() (ids []int32) {
	for _, n := range r.cluster.Nodes() {
		if n.Binary == r.Previous {
			ids = append(ids, n.ID)
		}
	}
	return ids
}

func blockersOf(upgrade api.Upgrade) (ids []int32) {
	for _, n := range upgrade.Nodes {
		if n.MaxLevel < upgrade.Target {
			ids = append(ids, n.ID)
		}
	}
	return ids
}

// advanceUpgrade follows each step. It checks a mixed cluster, and finishes its upgrade when that is due.
func (r *run) advanceUpgrade(ctx context.Context) error {
	if !r.mixed {
		return nil
	}
	if err := patiently(ctx, "checking the upgrade", r.checkMixed); err != nil {
		return err
	}
	if time.Since(r.began).Seconds() < mixedShare*r.Duration.Seconds() {
		return nil
	}
	return patiently(ctx, "finishing the upgrade", r.finishUpgrade)
}

// finishUpgrade upgrades the remaining nodes, and kills some during the finish. The previous release must then refuse to start.
func (r *run) finishUpgrade(ctx context.Context) error {
	for _, id := range r.outdated() {
		r.logf("upgrade node %d", id)
		n := r.cluster.Node(id)
		n.Binary = r.Binary
		r.Upgrades++
		if err := r.restart(ctx, n, func() error { return nil }); err != nil {
			return err
		}
	}
	if err := r.interruptFinish(ctx); err != nil {
		return err
	}
	err := await.Until(ctx, func() error {
		_, err := r.cluster.Client().FinishUpgrade(ctx, false)
		return err
	})
	if err != nil {
		return err
	}
	r.mixed = false
	r.deck = nil
	r.logf("the upgrade is finished")
	return r.restart(ctx, r.cramped, func() error { return r.cramped.CheckRefuses(ctx, r.Previous, refusalOfPrevious) })
}

// restart stops a node, does something meanwhile, starts it, and waits for the cluster to recover.
func (r *run) restart(ctx context.Context, n *testbed.Node, meanwhile func() error) error {
	if err := n.Stop(ctx); err != nil {
		return err
	}
	if err := errors.Join(meanwhile(), n.Launch()); err != nil {
		return err
	}
	return r.recovered(ctx)
}

// interruptFinish begins a finish, and kills the controller or all nodes.
func (r *run) interruptFinish(ctx context.Context) error {
	controller, err := r.cluster.Controller(ctx)
	if err != nil {
		return err
	}
	kill, victims := controller.Kill, "the controller"
	if r.random.IntN(2) == 0 {
		kill, victims = r.cluster.KillAll, "all nodes"
	}
	delay := time.Duration(r.random.Int64N(int64(longestFinish)))
	r.logf("finish the upgrade, and kill %s after %v", victims, delay.Round(time.Millisecond))

	finishing, abandon := context.WithCancel(ctx)
	defer abandon()
	killed := make(chan struct{})
	time.AfterFunc(delay, func() {
		kill()
		abandon()
		close(killed)
	})
	_, _ = r.cluster.Client().FinishUpgrade(finishing, false) // Either outcome is right.
	<-killed
	if err := r.launchAll(); err != nil {
		return err
	}
	return r.recovered(ctx)
}

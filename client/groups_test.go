package client_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/ebb/ebb/client"
)

func TestEveryGroupIsListedWhileCoordinatorsMove(t *testing.T) {
	t.Parallel()
	const groups, moves = 8, 30
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	first := startMember(t)
	startMember(t, first.Addr())
	startMember(t, first.Addr())
	c := must(client.New(client.Config{Brokers: []string{first.Addr()}}))(t)
	defer c.Close()
	must(c.WaitHealthy(ctx, 3, nil))(t)
	fill(t, c, "t")
	for i := range groups {
		must(c.SeekGroup(ctx, fmt.Sprint("g", i), client.SeekOptions{Topics: []string{"t"}}))(t)
	}
	must(c.WaitHealthy(ctx, 3, nil))(t)

	listing, stop := context.WithCancel(ctx)
	var listers sync.WaitGroup
	defer listers.Wait()
	defer stop()
	listers.Go(func() {
		for listing.Err() == nil {
			listed, err := c.Groups(listing)
			if listing.Err() == nil && (err != nil || len(listed) != groups) {
				t.Errorf("%d groups are listed, with error %v", len(listed), err)
				return
			}
		}
	})
	for move := range int32(moves) {
		node := move%3 + 1
		must(c.SetMaintenance(ctx, node, true))(t)
		must(c.WaitMaintenance(ctx, node, nil))(t)
		must(c.SetMaintenance(ctx, node, false))(t)
	}
}

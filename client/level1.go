package client

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/release"
)

// errOnlyLevel1 means that the cluster answers, but that none of its nodes knows a call.
var errOnlyLevel1 = failf(ErrRefused, "the nodes that answer run an older ebb, which lacks this command or option; "+
	"upgrade every node, and then run `ebb upgrade finish`")

// pastLevel1 makes a call that a node of level 1 does not know. Such a node names the others, of which
// one may be newer. If none is, it returns errOnlyLevel1 and the nodes.
func pastLevel1[Reply any](ctx context.Context, c *Client, ask func() (Reply, error)) (Reply, []api.Node, error) {
	reply, err := ask()
	if !errors.Is(err, ErrUnreachable) {
		return reply, nil, err
	}
	status, err := c.Status(ctx)
	if err != nil {
		return reply, nil, err
	}
	reply, err = ask()
	if !errors.Is(err, ErrUnreachable) || status.Level != 0 || len(status.Nodes) == 0 {
		return reply, nil, err
	}
	return reply, status.Nodes, errOnlyLevel1
}

// callNewer is call for a request that a node of level 1 does not know.
func callNewer[Reply any](ctx context.Context, c *Client, req request) (Reply, error) {
	reply, _, err := pastLevel1(ctx, c, func() (Reply, error) { return call[Reply](ctx, c, req) })
	return reply, err
}

// submitNewer is submit for a request that a node of level 1 may not know, or may not know all of.
func submitNewer[Reply any](ctx context.Context, c *Client, req request, refused func(Reply) bool) (Reply, error) {
	reply, _, err := pastLevel1(ctx, c, func() (Reply, error) { return submit(ctx, c, req, refused) })
	return reply, err
}

// lacksField reports whether a node has turned a request down for a field that it is too old to know.
// It has then done nothing, as for a call that it lacks.
func lacksField(status int, reasons api.Error) bool {
	return status == http.StatusBadRequest && strings.Contains(reasons.Message, "json: unknown field")
}

// askOfUpgrade makes a call about an upgrade. If all nodes are of level 1, the answer is worked out here.
func (c *Client) askOfUpgrade(ctx context.Context, ask func() (api.Upgrade, error)) (api.Upgrade, error) {
	upgrade, older, err := pastLevel1(ctx, c, ask)
	if !errors.Is(err, errOnlyLevel1) {
		return upgrade, err
	}
	var nodes []api.NodeRelease
	for _, n := range older {
		nodes = append(nodes, api.NodeRelease{ID: n.ID, Address: n.Address, Up: n.Up, MinLevel: 1, MaxLevel: 1})
	}
	return release.Assess(1, nodes, release.This()), nil
}

// lacksAPI reports whether the cluster is known not to serve an API, as below level 2.
func lacksAPI(ctx context.Context, kafka *kgo.Client, key kmsg.Key) bool {
	req := kmsg.NewPtrApiVersionsRequest()
	req.ClientSoftwareName, req.ClientSoftwareVersion = "ebb", "1"
	served, err := req.RequestWith(ctx, kafka)
	return err == nil && !slices.ContainsFunc(served.ApiKeys, func(k kmsg.ApiVersionsResponseApiKey) bool { return k.ApiKey == key.Int16() })
}

package client

import (
	"context"
	"net"

	"github.com/twmb/franz-go/pkg/kgo"
)

// WrapConnections applies to the Kafka connections of the producers and readers that are made from now on.
func (c *Client) WrapConnections(wrap func(net.Conn) net.Conn) {
	c.options = append(c.options, kgo.Dialer(func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return wrap(conn), nil
	}))
}

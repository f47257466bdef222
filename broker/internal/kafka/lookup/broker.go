package lookup

import (
	"net"
	"strconv"

	"github.com/ebb/ebb/internal/metadata"
)

// Broker is a node as Kafka clients see it.
type Broker struct {
	ID   int32
	Host string
	Port int32
	Rack *string
}

// BrokerOf splits a node's address on a listener, if it has that.
func BrokerOf(n *metadata.Node, listener string) (_ Broker, listens bool) {
	address := n.AddressOn(listener)
	host, port, _ := net.SplitHostPort(address) // A node checks its addresses before it registers.
	number, _ := strconv.ParseInt(port, 10, 32)
	b := Broker{ID: int32(n.ID), Host: host, Port: int32(number)}
	if n.Rack != "" {
		b.Rack = &n.Rack
	}
	return b, address != ""
}

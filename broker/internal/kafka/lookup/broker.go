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

// BrokerOf splits a node's address.
func BrokerOf(n *metadata.Node) Broker {
	host, port, _ := net.SplitHostPort(n.Address) // a node checks its address before it registers
	number, _ := strconv.ParseInt(port, 10, 32)
	b := Broker{ID: int32(n.ID), Host: host, Port: int32(number)}
	if n.Rack != "" {
		b.Rack = &n.Rack
	}
	return b
}

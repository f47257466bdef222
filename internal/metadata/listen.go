package metadata

import "maps"

// MainListener is the name of the port that every node has, and whose address is Node.Address.
const MainListener = ""

// Listen says where clients reach an incarnation besides its main port. Until then a node keeps the listeners that it had.
type Listen struct {
	Process
	Listeners map[string]Listener `json:"listeners,omitempty"`
}

// Listener is a further port of one node.
type Listener struct {
	// Address is the advertised one.
	Address string `json:"address"`
	TLS     bool   `json:"tls,omitempty"`
	// User is whom its clients are taken for, without a login.
	User string `json:"user,omitempty"`
}

func (x *tx) listen(c Listen) *Error {
	if !x.IsLatest(c.Process) {
		return superseded(c.Process)
	}
	x.editNode(c.Node).Listeners = maps.Clone(c.Listeners)
	return nil
}

// AddressOn is empty if the node has no such listener.
func (n *Node) AddressOn(listener string) string {
	if listener == MainListener {
		return n.Address
	}
	return n.Listeners[listener].Address
}

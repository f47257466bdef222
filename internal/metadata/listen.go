package metadata

import "maps"

// MainListener is the name of the port that every node has, and whose address is Node.Address.
const MainListener = ""

// Listen says where clients reach an incarnation besides its main port. Until then a node keeps the listeners that it had.
type Listen struct {
	Process
	Listeners map[string]string `json:"listeners,omitempty"`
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
	return n.Listeners[listener]
}

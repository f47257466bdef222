package broker

import (
	"fmt"
	"math"
	"net"
	"os"
	"strconv"
)

// peerPortOffset is how far above the client port the peer port is by default.
const peerPortOffset = 1000

func (c *Config) checkAddresses() error {
	type named struct {
		name, address string
		dialled       bool
	}
	addresses := []named{
		{"listen", c.Listen, false},
		{"advertise", c.Advertise, true},
		{"peer-listen", c.PeerListen, false},
		{"peer-advertise", c.PeerAdvertise, true},
	}
	for _, l := range c.Listeners {
		addresses = append(addresses, named{"listener " + l.Name, l.Listen, false}, named{"listener-advertise " + l.Name, l.Advertise, true})
	}
	for _, address := range c.Join {
		addresses = append(addresses, named{"join", address, true})
	}
	for _, a := range addresses {
		host, port, err := split(a.address)
		vague := port == 0 || wildcard(host)
		switch {
		case a.address == "":
		case err != nil:
			return fmt.Errorf("%w: %s %q is not HOST:PORT, such as 127.0.0.1:9092", ErrConfig, a.name, a.address)
		case a.dialled && vague:
			return fmt.Errorf("%w: %s %q is not an address that can be dialled; give the host's name and port",
				ErrConfig, a.name, a.address)
		}
	}
	return nil
}

// choosePeerPort sets PeerListen, unless it was given.
func (c *Config) choosePeerPort() error {
	if c.PeerListen != "" {
		return nil
	}
	host, port, _ := split(c.Listen) // The address has been checked.
	if port != 0 {
		port += peerPortOffset
	}
	if port > math.MaxUint16 {
		return fmt.Errorf("%w: there is no port %d above the client port; give peer-listen", ErrConfig, peerPortOffset)
	}
	c.PeerListen = net.JoinHostPort(host, strconv.Itoa(port))
	return nil
}

// listen opens one of the node's ports. It writes the port's number into address, so that a later
// incarnation takes the same one, also after port 0. It sets advertise, unless that was given.
func (n *incarnation) listen(flag string, address, advertise *string, otherAdvertise string) (net.Listener, error) {
	socket, err := net.Listen("tcp", *address)
	if err != nil {
		return nil, fmt.Errorf("%w; stop what uses the address, or choose another with --%s", err, flag)
	}
	n.atEnd(func() { socket.Close() })
	host, _, _ := split(*address) // The address has been checked.
	port := strconv.Itoa(socket.Addr().(*net.TCPAddr).Port)
	*address = net.JoinHostPort(host, port)
	if *advertise == "" {
		host, err = advertisedHost(host, otherAdvertise)
		*advertise = net.JoinHostPort(host, port)
	}
	return socket, err
}

// advertisedHost is where others reach a port that listens on host. For one on all interfaces
// that is the host of an address that is advertised already, or else the machine's name.
func advertisedHost(host, otherAdvertise string) (string, error) {
	switch {
	case !wildcard(host):
		return host, nil
	case otherAdvertise != "":
		other, _, err := split(otherAdvertise)
		return other, err
	}
	return os.Hostname()
}

func split(address string) (string, int, error) {
	host, text, err := net.SplitHostPort(address)
	if err != nil {
		return "", 0, err
	}
	port, err := strconv.ParseUint(text, 10, 16)
	return host, int(port), err
}

func loopback(address string) bool {
	at, err := net.ResolveTCPAddr("tcp", address)
	return err == nil && at.IP.IsLoopback()
}

func wildcard(host string) bool { return host == "" || net.ParseIP(host).IsUnspecified() }

package proc

import (
	"fmt"
	"math/rand/v2"
	"net"
)

// These ports lie below those that kernels hand out by themselves, so no
// outgoing connection takes one while its owner restarts.
const firstPort, lastPort = 12000, 32000

// Ports reserves loopback TCP ports for processes that come and go. The claim
// on a port is a UDP socket of the same number: it binds every other user of
// this type, in any process, leaves the TCP port free, and ends with its owner.
type Ports struct {
	claims []net.PacketConn
}

// Reserve returns a free address, which stays reserved until Release.
func (p *Ports) Reserve() (string, error) {
	var err error
	for range 1000 {
		address := fmt.Sprintf("127.0.0.1:%d", firstPort+rand.IntN(lastPort-firstPort))
		err = p.claim(address)
		if err == nil {
			return address, nil
		}
	}
	return "", fmt.Errorf("no free loopback port: %w", err)
}

func (p *Ports) claim(address string) error {
	claim, err := net.ListenPacket("udp", address)
	if err != nil {
		return err
	}
	probe, err := Listen(address)
	if err != nil {
		claim.Close()
		return err
	}
	p.claims = append(p.claims, claim)
	return probe.Close()
}

// Release gives up every reservation.
func (p *Ports) Release() {
	for _, claim := range p.claims {
		claim.Close()
	}
	p.claims = nil
}

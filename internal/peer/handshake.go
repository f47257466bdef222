package peer

import (
	"crypto/sha256"
	"fmt"
	"net"
	"time"
)

// handshake is what happens on a socket before the hellos: TLS, and then the proof of the secret.
type handshake struct {
	own Credentials
	// dialled is the address, or empty on the end that accepted.
	dialled string
	// optional is what a dialler leaves out, or what an answerer lets it leave out.
	optional Demands

	// stream is the socket, and then whatever is on top of it.
	stream net.Conn
	// session stands for the keys of TLS. A proof that covers it cannot be relayed into another session.
	session []byte
	shown   evidence
}

func (h *handshake) run() error {
	h.shown = evidence{at: time.Now(), answerer: h.dialled != "", authorities: h.own.authorities()}
	if err := h.encrypt(); err != nil {
		return fmt.Errorf("TLS handshake: %w", err)
	}
	return h.prove()
}

// takes reports whether a step is taken. The answerer tells by its first byte whether an optional one comes.
func (h *handshake) takes(possible, optional bool, first byte) (taken bool, err error) {
	switch {
	case !possible || !optional:
		return possible, nil
	case h.dialled != "":
		return false, nil
	}
	h.stream, taken, err = beginsWith(h.stream, first)
	return taken, err
}

func (h *handshake) encrypt() error {
	taken, err := h.takes(h.own.Certificate != nil, h.optional.TLS, BeginsTLS)
	if !taken || err != nil {
		return err
	}
	encrypted := h.own.encrypt(h.stream, h.dialled, h.optional.Proof)
	if err := encrypted.Handshake(); err != nil {
		return err
	}
	state := encrypted.ConnectionState()
	h.stream = encrypted
	h.shown.encrypted = true
	h.shown.chain = state.PeerCertificates
	h.session, err = state.ExportKeyingMaterial("EXPERIMENTAL ebb peer", nil, sha256.Size)
	return err
}

func (h *handshake) prove() error {
	taken, err := h.takes(len(h.own.Secrets) > 0, h.optional.Proof, proofMark[0])
	if !taken || err != nil {
		return err
	}
	part := proveSecond
	if h.dialled != "" {
		part = proveFirst
	}
	h.shown.secret, err = part(h.stream, h.own.Secrets, h.session)
	return err
}

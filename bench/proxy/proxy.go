package proxy

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"io"
	"net"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/ebb/ebb/bench/internal/proc"
	"github.com/ebb/ebb/internal/await"
	"github.com/ebb/ebb/internal/buffer"
)

const (
	// A hello is a few short fields. Anything longer is not from a node.
	maxHello = 64 << 10
	readSize = 128 << 10
	// So many bytes, in so many reads, may be on their way over a delayed link.
	maxDelayed, maxPieces = 8 << 20, 1024
)

// Proxy passes connections on to one node's peer port.
type Proxy struct {
	network  *Network
	node     int32
	target   string
	listener net.Listener
	cancel   context.CancelFunc
	running  sync.WaitGroup
}

// Listen starts a proxy at address for the node whose peer port is at target.
func (n *Network) Listen(node int32, address, target string) (*Proxy, error) {
	listener, err := proc.Listen(address)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	p := &Proxy{network: n, node: node, target: target, listener: listener, cancel: cancel}
	p.running.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			p.running.Go(func() { p.serve(ctx, conn) })
		}
	})
	return p, nil
}

// Refuse closes the port and leaves the open connections alone.
func (p *Proxy) Refuse() { p.listener.Close() }

// Close closes the port and every connection, as the death of the node does.
func (p *Proxy) Close() {
	p.Refuse()
	p.cancel()
	p.running.Wait()
}

// tunnel is one connection on its way through a proxy.
type tunnel struct {
	ctx   context.Context
	close context.CancelFunc
}

func (p *Proxy) serve(ctx context.Context, dialler net.Conn) {
	t := &tunnel{}
	t.ctx, t.close = context.WithCancel(ctx)
	defer t.close()
	context.AfterFunc(t.ctx, func() { dialler.Close() })

	var seen bytes.Buffer
	flow, ok := readHello(io.TeeReader(dialler, &seen), p.node)
	if !ok || !p.network.admit(t, flow) {
		return
	}
	defer p.network.forget(t)
	node, err := new(net.Dialer).DialContext(t.ctx, "tcp", p.target)
	if err != nil {
		return
	}
	context.AfterFunc(t.ctx, func() { node.Close() })

	var pumps sync.WaitGroup
	pumps.Go(func() { p.pump(t, flow, node, io.MultiReader(&seen, dialler)) })
	p.pump(t, flow.Reverse(), dialler, node)
	pumps.Wait()
}

func readHello(r io.Reader, to int32) (Link, bool) {
	var size uint32
	if binary.Read(r, binary.BigEndian, &size) != nil || size > maxHello {
		return Link{}, false
	}
	frame := make([]byte, size)
	if _, err := io.ReadFull(r, frame); err != nil {
		return Link{}, false
	}
	var hello struct {
		Node    int32   `json:"node"`
		Channel Channel `json:"channel"`
	}
	err := json.Unmarshal(frame, &hello)
	return Link{From: hello.Node, To: to, Channel: hello.Channel}, err == nil
}

// pump copies one direction. A stall holds back the end of the stream too.
func (p *Proxy) pump(t *tunnel, flow Link, to io.Writer, from io.Reader) {
	defer t.close()
	data := make([]byte, readSize)
	for {
		size, readErr := from.Read(data)
		if _, delayed := p.network.delayOf(flow); delayed && readErr == nil {
			p.pumpLate(t, flow, to, io.MultiReader(bytes.NewReader(data[:size]), from))
			return
		}
		if !p.forward(t, flow, to, data[:size]) || readErr != nil {
			return
		}
	}
}

// pumpLate is pump from when a link is first delayed. It goes on reading while earlier bytes wait for their time.
func (p *Proxy) pumpLate(t *tunnel, flow Link, to io.Writer, from io.Reader) {
	type piece struct {
		data []byte
		due  time.Time
	}
	line := make(chan piece, maxPieces)
	room := semaphore.NewWeighted(maxDelayed)
	p.running.Go(func() {
		defer close(line)
		for room.Acquire(t.ctx, readSize) == nil {
			data := buffer.Get(readSize)[:readSize]
			size, err := from.Read(data)
			room.Release(int64(readSize - size))
			oneWay, _ := p.network.delayOf(flow)
			select {
			case line <- piece{data: data[:size], due: time.Now().Add(oneWay)}:
			case <-t.ctx.Done():
			}
			if err != nil {
				return
			}
		}
	})
	for next := range line {
		if await.Sleep(t.ctx, time.Until(next.due)) != nil || !p.forward(t, flow, to, next.data) {
			return
		}
		room.Release(int64(len(next.data)))
		buffer.Put(next.data)
	}
}

// forward reports whether all of data got through. It waits out a stall even if data is empty.
func (p *Proxy) forward(t *tunnel, flow Link, to io.Writer, data []byte) bool {
	for {
		size, open := p.network.pass(t, flow, len(data))
		if !open {
			return false
		}
		if _, err := to.Write(data[:size]); err != nil {
			return false
		}
		data = data[size:]
		if len(data) == 0 {
			return true
		}
	}
}

package testserver

import (
	"io"
	"net"
	"sync"
	"sync/atomic"
)

// Fault is what a proxy does with a client's message.
type Fault int

// The faults.
const (
	Pass       Fault = iota
	Cut              // drop the connection; the server never sees the message
	LoseAnswer       // deliver it, wait for the server's answer, and drop the connection instead
	Hang             // swallow it, and all that follows
)

// Proxy forwards TCP on loopback, with faults.
type Proxy struct {
	Address string

	listener net.Listener
	mu       sync.Mutex
	target   string
	judge    func(message []byte) Fault
	open     atomic.Int64
}

// StartProxy forwards to a loopback address.
func StartProxy(target string) (*Proxy, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	p := &Proxy{Address: listener.Addr().String(), listener: listener, target: target}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go p.serve(client)
		}
	}()
	return p, nil
}

// Judge sets what decides each message's fate, one message at a time. Nil passes all.
func (p *Proxy) Judge(judge func(message []byte) Fault) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.judge = judge
}

// Always gives every message the same fate.
func (p *Proxy) Always(fault Fault) { p.Judge(func([]byte) Fault { return fault }) }

// Retarget sends new connections elsewhere, as a failover does.
func (p *Proxy) Retarget(target string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.target = target
}

// Open counts the clients that are connected.
func (p *Proxy) Open() int { return int(p.open.Load()) }

// Stop refuses new connections.
func (p *Proxy) Stop() { _ = p.listener.Close() }

func (p *Proxy) fate(message []byte) Fault {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.judge == nil {
		return Pass
	}
	return p.judge(message)
}

func (p *Proxy) serve(client net.Conn) {
	p.open.Add(1)
	defer p.open.Add(-1)
	defer func() { _ = client.Close() }()
	p.mu.Lock()
	target := p.target
	p.mu.Unlock()
	server, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	defer func() { _ = server.Close() }()

	var loseAnswer atomic.Bool
	go func() {
		defer func() { _ = client.Close() }()
		for buf := make([]byte, 32<<10); ; {
			n, err := server.Read(buf)
			if err != nil || loseAnswer.Load() {
				return
			}
			if _, err := client.Write(buf[:n]); err != nil {
				return
			}
		}
	}()
	for buf := make([]byte, 32<<10); ; {
		n, err := client.Read(buf)
		if err != nil {
			return
		}
		switch p.fate(buf[:n]) {
		case Cut:
			return
		case Hang:
			_, _ = io.Copy(io.Discard, client)
			return
		case LoseAnswer:
			loseAnswer.Store(true)
		case Pass:
		}
		if _, err := server.Write(buf[:n]); err != nil {
			return
		}
	}
}

package harness

import (
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// A Proxy forwards TCP connections on loopback and breaks them on demand.
// Cut, HalfOpen and DropReplies act on the connections open at that moment;
// later ones work, unless Refuse is in force.
type Proxy struct {
	Addr string

	target   string
	listener net.Listener
	running  sync.WaitGroup

	requests, replies wire

	mu       sync.Mutex
	links    map[*link]struct{}
	refusing bool
}

// A link is one forwarded connection. A direction that is dropped loses its end
// of file along with its data.
type link struct {
	client, server            net.Conn
	dropRequests, dropReplies atomic.Bool
}

// StartProxy starts a proxy to target, which is closed when the test ends.
func StartProxy(t testing.TB, target string) *Proxy {
	t.Helper()
	p, err := startProxy(target)
	must(t, err)
	t.Cleanup(p.close)
	return p
}

func startProxy(target string) (*Proxy, error) {
	listener, err := net.Listen("tcp", loopback(0))
	if err != nil {
		return nil, err
	}
	p := &Proxy{Addr: listener.Addr().String(), target: target, listener: listener, links: map[*link]struct{}{}}
	p.running.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			p.running.Go(func() { p.serve(client) })
		}
	})
	return p, nil
}

// Cut closes the connections at both ends.
func (p *Proxy) Cut() { p.each((*link).close) }

// HalfOpen makes the connections lose everything, so that neither end hears
// from the other or learns that it is gone: a firewall that forgot them.
func (p *Proxy) HalfOpen() {
	p.each(func(l *link) {
		l.dropRequests.Store(true)
		l.dropReplies.Store(true)
	})
}

// DropReplies lets requests take effect on the server but loses its answers.
func (p *Proxy) DropReplies() { p.each(func(l *link) { l.dropReplies.Store(true) }) }

// Limit makes the proxy a thin link: all connections, open and later ones, share
// that many bytes a second in each direction. Zero lifts the limit.
func (p *Proxy) Limit(bytesPerSecond int) {
	p.requests.rate.Store(int64(bytesPerSecond))
	p.replies.rate.Store(int64(bytesPerSecond))
}

// Delay makes the proxy a long link for the connections that are opened from now on:
// each byte takes half of the round trip in either direction.
func (p *Proxy) Delay(roundTrip time.Duration) {
	p.requests.delay.Store(int64(roundTrip / 2))
	p.replies.delay.Store(int64(roundTrip / 2))
}

// Requests counts the pieces that clients have sent. One that awaits each answer sends a short request in one piece.
func (p *Proxy) Requests() int { return int(p.requests.pieces.Load()) }

// Refuse sets whether new connections are reset at once.
func (p *Proxy) Refuse(refuse bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.refusing = refuse
}

func (p *Proxy) each(do func(*link)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for l := range p.links {
		do(l)
	}
}

func (p *Proxy) close() {
	p.listener.Close()
	p.Refuse(true)
	p.Cut()
	p.running.Wait()
}

func (p *Proxy) serve(client net.Conn) {
	server, err := net.Dial("tcp", p.target)
	if err != nil {
		reset(client)
		return
	}
	l := &link{client: client, server: server}
	defer l.close()

	p.mu.Lock()
	if p.refusing {
		p.mu.Unlock()
		reset(client)
		return
	}
	p.links[l] = struct{}{}
	p.mu.Unlock()

	var requests sync.WaitGroup
	requests.Go(func() { p.requests.forward(server, client, &l.dropRequests) })
	p.replies.forward(client, server, &l.dropReplies)
	requests.Wait()

	p.mu.Lock()
	delete(p.links, l)
	p.mu.Unlock()
}

// A wire is one direction of all connections.
type wire struct {
	rate   atomic.Int64 // bytes a second, or zero for no limit
	delay  atomic.Int64 // a time.Duration
	pieces atomic.Int64
	busy   sync.Mutex // held while a piece travels
}

// carry writes data at the wire's rate, in pieces of 20 ms, so that connections take turns.
func (w *wire) carry(to net.Conn, data []byte) error {
	for len(data) > 0 {
		piece := len(data)
		if rate := int(w.rate.Load()); rate > 0 {
			piece = min(piece, rate/50+1)
			w.busy.Lock()
			time.Sleep(time.Duration(piece) * time.Second / time.Duration(rate))
			w.busy.Unlock()
		}
		if _, err := to.Write(data[:piece]); err != nil {
			return err
		}
		data = data[piece:]
	}
	return nil
}

func (w *wire) forward(to net.Conn, from io.Reader, drop *atomic.Bool) {
	if delay := time.Duration(w.delay.Load()); delay > 0 {
		line := newDelayLine(from, delay)
		defer line.close()
		from = line
	}
	buffer := make([]byte, pieceSize)
	for {
		n, err := from.Read(buffer)
		if err == nil && !drop.Load() {
			w.pieces.Add(1)
			err = w.carry(to, buffer[:n])
		}
		if err != nil {
			break
		}
	}
	if !drop.Load() {
		to.Close()
	}
}

func (l *link) close() {
	l.client.Close()
	l.server.Close()
}

// reset is the nearest that an accepted connection comes to a refused one.
func reset(conn net.Conn) {
	_ = conn.(*net.TCPConn).SetLinger(0) // At worst the close is an orderly one.
	conn.Close()
}

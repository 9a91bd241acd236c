package faults_test

import (
	"bytes"
	"encoding/binary"
	"io"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-cdc/millrace/integration/harness"
)

// A link is one test's own path to a server. Unlike a harness.Proxy, it reads the traffic, so it
// can break at a chosen row. It can also sit in front of a broker that other tests share.
type link struct {
	t            *testing.T
	addr, target string

	mu    sync.Mutex
	conns map[net.Conn]struct{}
	down  bool
	// note is the text at which the link breaks, if there is one.
	note []byte
	// afterCommit delays the break until a broker answers the next commit.
	afterCommit, noteSeen bool
	// droppingCommits drops commit requests, and forwards everything else to the broker.
	droppingCommits bool
}

// A pump forwards one direction of a connection until that ends.
type pump func(to, from net.Conn)

func newLink(t *testing.T, target string, pumps func(*link) (requests, replies pump)) *link {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	l := &link{t: t, addr: listener.Addr().String(), target: target, conns: map[net.Conn]struct{}{}}
	var running sync.WaitGroup
	running.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			running.Go(func() {
				requests, replies := pumps(l)
				l.serve(client, requests, replies)
			})
		}
	})
	t.Cleanup(func() {
		listener.Close()
		l.cut()
		running.Wait()
	})
	return l
}

func (l *link) serve(client net.Conn, requests, replies pump) {
	defer client.Close()
	server, err := net.Dial("tcp", l.target)
	if err != nil {
		return
	}
	defer server.Close()
	var down bool
	l.locked(func() { down, l.conns[client], l.conns[server] = l.down, struct{}{}, struct{}{} })
	defer l.locked(func() {
		delete(l.conns, client)
		delete(l.conns, server)
	})
	if down {
		return
	}
	var requesting sync.WaitGroup
	requesting.Go(func() {
		requests(server, client)
		server.Close()
	})
	replies(client, server)
	client.Close()
	requesting.Wait()
}

func (l *link) locked(do func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	do()
}

// cut closes all connections, and new ones too until mend is called.
func (l *link) cut() {
	l.locked(func() {
		l.down, l.note, l.afterCommit, l.noteSeen = true, nil, false, false
		for conn := range l.conns {
			conn.Close()
		}
	})
}

func (l *link) mend() { l.locked(func() { l.down = false }) }

// cutAt cuts the link instead of forwarding a note.
func (l *link) cutAt(note string) { l.locked(func() { l.note = []byte(note) }) }

// cutAfterCommitOf lets a broker commit a note, and cuts the link instead of forwarding the response.
func (l *link) cutAfterCommitOf(note string) {
	l.locked(func() { l.note, l.afterCommit = []byte(note), true })
}

func (l *link) dropCommits(drop bool) { l.locked(func() { l.droppingCommits = drop }) }

func (l *link) awaitCut(process *harness.Process) {
	l.t.Helper()
	whileRunning(l.t, process, "the link to be cut", func() (down bool) {
		l.locked(func() { down = l.down })
		return down
	})
}

// cutIndex returns where in data the link must be cut, or -1.
func (l *link) cutIndex(data []byte) (at int) {
	l.locked(func() {
		at = -1
		if l.note != nil {
			at = bytes.Index(data, l.note)
		}
		if l.afterCommit {
			l.noteSeen, at = l.noteSeen || at >= 0, -1
		}
	})
	return at
}

// linkToMySQL looks for notes in what the server sends, and forwards everything before them.
func linkToMySQL(t *testing.T, target string) *link {
	return newLink(t, target, func(l *link) (requests, replies pump) {
		requests = func(to, from net.Conn) { _, _ = io.Copy(to, from) }
		return requests, func(to, from net.Conn) {
			const overlap = 64 // a note may lie across two reads
			for buffer := make([]byte, overlap+32<<10); ; {
				n, err := from.Read(buffer[overlap:])
				if at := l.cutIndex(buffer[:overlap+n]); at >= 0 {
					_, _ = to.Write(buffer[overlap:max(at, overlap)])
					l.cut()
					return
				}
				if _, writeErr := to.Write(buffer[overlap:][:n]); err != nil || writeErr != nil {
					return
				}
				copy(buffer, buffer[n:][:overlap])
			}
		}
	})
}

// linksToKafka returns a link for each broker. Each looks for notes in produce requests, which must
// not be compressed. The links replace the brokers' ports with their own in responses, so that
// clients keep using them.
func linksToKafka(t *testing.T, kafka *harness.Kafka) (links []*link) {
	made := make(chan struct{})
	defer close(made)
	for _, target := range kafka.Addrs {
		links = append(links, newLink(t, target, func(l *link) (requests, replies pump) {
			<-made
			return l.kafkaPumps(links)
		}))
	}
	return links
}

// kafkaPumps lose the reply to the very commit that holds the note, however slow the
// broker is and whether or not the client still waits for it.
func (l *link) kafkaPumps(cluster []*link) (requests, replies pump) {
	var asked sync.Map     // a request's correlation id to its kmsg.Key
	var doomed atomic.Bool // the latest commit on this connection holds the note
	answered := make(chan struct{})
	forwardRequests := frames(func(frame []byte) []byte {
		key := kmsg.Key(binary.BigEndian.Uint16(frame[4:]))
		asked.Store(string(frame[8:12]), key)
		if l.cutIndex(frame) >= 0 {
			l.cut()
		}
		l.locked(func() {
			switch {
			case key == kmsg.InitProducerID: // aborts the open transaction
				l.noteSeen = false
			case key == kmsg.EndTxn && l.droppingCommits:
				frame = nil
			case key == kmsg.EndTxn:
				doomed.Store(l.noteSeen && isCommit(frame))
			}
		})
		return frame
	})
	forwardReplies := frames(func(frame []byte) []byte {
		switch key, _ := asked.LoadAndDelete(string(frame[4:8])); key {
		case kmsg.Metadata, kmsg.FindCoordinator:
			for _, host := range []string{"127.0.0.1", "localhost"} {
				for _, other := range cluster {
					frame = bytes.ReplaceAll(frame, endpoint(host, other.target), endpoint(host, other.addr))
				}
			}
		case kmsg.EndTxn:
			if doomed.Load() && hasEnded(frame) {
				l.cut()
			}
			doomed.Store(false)
		}
		return frame
	})
	requests = func(to, from net.Conn) {
		forwardRequests(to, from)
		if doomed.Load() {
			<-answered
		}
	}
	return requests, func(to, from net.Conn) {
		defer close(answered)
		forwardReplies(to, from)
	}
}

// isCommit tells a commit from an abort. From version 3 on, an EndTxn request ends
// in that flag and an empty list of tags.
func isCommit(request []byte) bool { return request[len(request)-2] == 1 }

// hasEnded reports whether the reply to an EndTxn request has no error. The code
// follows the length, the correlation id, empty tags and the throttle time.
func hasEnded(reply []byte) bool { return binary.BigEndian.Uint16(reply[4+4+1+4:]) == 0 }

// endpoint returns a host and the port of addr as encoded in Kafka's responses.
func endpoint(host, addr string) []byte {
	return binary.BigEndian.AppendUint32([]byte(host), uint32(netip.MustParseAddrPort(addr).Port()))
}

// frames passes each of Kafka's messages, with the length before it, through edit.
func frames(edit func([]byte) []byte) pump {
	return func(to, from net.Conn) {
		for {
			frame := make([]byte, 4)
			if _, err := io.ReadFull(from, frame); err != nil {
				return
			}
			frame = append(frame, make([]byte, binary.BigEndian.Uint32(frame))...)
			if _, err := io.ReadFull(from, frame[4:]); err != nil {
				return
			}
			if _, err := to.Write(edit(frame)); err != nil {
				return
			}
		}
	}
}

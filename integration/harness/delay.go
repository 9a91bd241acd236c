package harness

import (
	"io"
	"sync"
	"time"
)

const (
	pieceSize = 64 << 10
	// piecesInFlight is so many that the line never limits a sender as a TCP window would.
	piecesInFlight = 1024
)

var pieceBuffers = sync.Pool{New: func() any { return new([pieceSize]byte) }}

// A delayLine reads ahead, and yields each piece a fixed time after it arrived.
// Sleeping between reads instead would also limit the bytes a second.
type delayLine struct {
	pieces chan piece
	closed chan struct{}
}

type piece struct {
	buffer *[pieceSize]byte
	size   int
	err    error
	due    time.Time
}

func newDelayLine(from io.Reader, delay time.Duration) *delayLine {
	line := &delayLine{make(chan piece, piecesInFlight), make(chan struct{})}
	go func() {
		for p := (piece{}); p.err == nil; {
			p.buffer = pieceBuffers.Get().(*[pieceSize]byte)
			p.size, p.err = from.Read(p.buffer[:])
			p.due = time.Now().Add(delay)
			select {
			case line.pieces <- p:
			case <-line.closed:
				return
			}
		}
	}()
	return line
}

// Read needs room for pieceSize bytes, and must not be called again after an error.
func (l *delayLine) Read(buffer []byte) (int, error) {
	p := <-l.pieces
	defer pieceBuffers.Put(p.buffer)
	time.Sleep(time.Until(p.due))
	return copy(buffer, p.buffer[:p.size]), p.err
}

func (l *delayLine) close() { close(l.closed) }

package source

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"

	"github.com/go-mysql-org/go-mysql/mysql"
)

const (
	packetHeaderSize = 4
	maxPacket        = 1<<24 - 1
	maxPayload       = 1<<30 + 1<<20 // the servers' own limit, and some headers
)

// packetReader reads the protocol's packets straight into its caller's memory,
// where go-mysql would copy each twice. It may take over from go-mysql whenever
// no answer is under way.
//
// Sequence numbers are ignored: a semi-sync source restarts them at will.
type packetReader struct {
	*bufio.Reader
	address Address
}

// wire is the connection below go-mysql's packets, and above TLS.
func (c *Conn) wire() net.Conn { return c.client.Conn.Conn }

func (c *Conn) packetReader(size int) *packetReader {
	return &packetReader{bufio.NewReaderSize(c.wire(), size), c.address}
}

// command sends a packet that has room for its header in front.
func (c *Conn) command(packet []byte) error {
	c.client.ResetSequence()
	if err := c.client.WritePacket(packet); err != nil {
		return classify(err)
	}
	return nil
}

// next reads a packet's header, and returns its size and up to peek of its first bytes.
func (r *packetReader) next(peek int) (size int, start []byte, err error) {
	header, err := r.Peek(packetHeaderSize)
	if err != nil {
		return 0, nil, r.lost(err)
	}
	size = int(binary.LittleEndian.Uint32(header) & maxPacket)
	_, _ = r.Discard(packetHeaderSize) // it has been peeked
	if start, err = r.Peek(min(size, peek)); err != nil {
		return 0, nil, r.lost(err)
	}
	return size, start, nil
}

// appendPayload appends the packet that next began, less its first skip bytes,
// which must have been peeked. 16 MiB or more go on in further packets.
func (r *packetReader) appendPayload(dst []byte, size, skip int) (_ []byte, err error) {
	_, _ = r.Discard(skip)
	for start, part := len(dst), size-skip; ; part = size {
		if len(dst)-start+part > maxPayload {
			return nil, errors.New("the server sends over 1 GiB in one piece")
		}
		dst = slices.Grow(dst, part)[:len(dst)+part]
		if _, err := io.ReadFull(r, dst[len(dst)-part:]); err != nil {
			return nil, r.lost(err)
		}
		if size < maxPacket {
			return dst, nil
		}
		if size, _, err = r.next(0); err != nil {
			return nil, err
		}
	}
}

// hasPacket reports whether a whole packet can be read without waiting.
func (r *packetReader) hasPacket() bool {
	if r.Buffered() < packetHeaderSize {
		return false
	}
	header, _ := r.Peek(packetHeaderSize)
	return r.Buffered() >= packetHeaderSize+int(binary.LittleEndian.Uint32(header)&maxPacket)
}

// lost also keeps a closed connection from looking like the end of the data.
func (r *packetReader) lost(err error) error {
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return &lostError{fmt.Errorf("read from %s: %w", r.address, err)}
}

// refusal returns the error that a packet holds, or nil.
func refusal(packet []byte) *mysql.MyError {
	if len(packet) < 3 || packet[0] != mysql.ERR_HEADER {
		return nil
	}
	refusal := &mysql.MyError{Code: binary.LittleEndian.Uint16(packet[1:]), Message: string(packet[3:])}
	if len(packet) >= 9 && packet[3] == '#' {
		refusal.State, refusal.Message = string(packet[4:9]), string(packet[9:])
	}
	return refusal
}

func isEOF(packet []byte) bool {
	return len(packet) > 0 && len(packet) < 9 && packet[0] == mysql.EOF_HEADER
}

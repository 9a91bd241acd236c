package mysqlconn

import (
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
	maxPayload       = 1<<30 + 1<<20 // the servers' own limit, plus room for headers
)

// packetReader reads protocol packets straight into the caller's memory, whereas go-mysql copies
// each one twice. It may take over from go-mysql whenever no response is in flight.
//
// It has its own buffer, because a small transaction is five packets, and calling bufio for each
// costs more than the copy. It ignores sequence numbers, because a semi-sync source resets them
// unpredictably.
type packetReader struct {
	wire    io.Reader
	buffer  []byte
	unread  []byte // in buffer
	address Address
}

// wire is the connection below go-mysql's packets, and above TLS.
func (c *Conn) wire() net.Conn { return c.client.Conn.Conn }

func (c *Conn) packetReader(size int) *packetReader {
	return &packetReader{wire: c.wire(), buffer: make([]byte, size), address: c.address}
}

// command sends a packet that has room for its header in front.
func (c *Conn) command(packet []byte) error {
	c.client.ResetSequence()
	if err := c.client.WritePacket(packet); err != nil {
		return Classify(err)
	}
	return nil
}

// next reads a packet's header, and returns its size and up to peek of its first bytes.
func (r *packetReader) next(peek int) (size int, start []byte, err error) {
	if err := r.need(packetHeaderSize); err != nil {
		return 0, nil, err
	}
	size, r.unread = int(binary.LittleEndian.Uint32(r.unread)&maxPacket), r.unread[packetHeaderSize:]
	peek = min(size, peek)
	if err := r.need(peek); err != nil {
		return 0, nil, err
	}
	return size, r.unread[:peek], nil
}

// need ensures that size bytes are buffered. size must not exceed the buffer.
func (r *packetReader) need(size int) error {
	if len(r.unread) >= size {
		return nil
	}
	return r.refill(size)
}

func (r *packetReader) refill(size int) error {
	kept := copy(r.buffer, r.unread)
	n, err := io.ReadAtLeast(r.wire, r.buffer[kept:], size-kept)
	r.unread = r.buffer[:kept+n]
	if err != nil {
		return r.lost(err)
	}
	return nil
}

// appendPayload appends the packet that next began, without its first skip bytes, which must have
// been peeked. A payload of 16 MiB or more continues in further packets.
func (r *packetReader) appendPayload(dst []byte, size, skip int) (_ []byte, err error) {
	r.discard(skip)
	for start, part := len(dst), size-skip; ; part = size {
		if len(dst)-start+part > maxPayload {
			return nil, errors.New("the server sent a packet larger than 1 GiB")
		}
		if part <= len(r.unread) {
			dst, r.unread = append(dst, r.unread[:part]...), r.unread[part:]
		} else if dst, err = r.appendFromWire(dst, part); err != nil {
			return nil, err
		}
		if size < maxPacket {
			return dst, nil
		}
		if size, _, err = r.next(0); err != nil {
			return nil, err
		}
	}
}

// appendFromWire appends more bytes than are buffered. If the missing part fits the buffer, it is
// read through the buffer, so that the same read also fetches the following packets.
func (r *packetReader) appendFromWire(dst []byte, size int) ([]byte, error) {
	missing := size - len(r.unread)
	dst, r.unread = append(slices.Grow(dst, size), r.unread...), nil
	if missing > len(r.buffer) {
		if _, err := io.ReadFull(r.wire, dst[len(dst):][:missing]); err != nil {
			return nil, r.lost(err)
		}
		return dst[:len(dst)+missing], nil
	}
	if err := r.refill(missing); err != nil {
		return nil, err
	}
	dst, r.unread = append(dst, r.unread[:missing]...), r.unread[missing:]
	return dst, nil
}

// buffered returns the next packet, with its header, if all of it can be read without waiting. The
// buffer is too small to hold a packet that continues in another.
func (r *packetReader) buffered() []byte {
	if len(r.unread) < packetHeaderSize {
		return nil
	}
	if end := packetHeaderSize + int(binary.LittleEndian.Uint32(r.unread)&maxPacket); end <= len(r.unread) {
		return r.unread[:end]
	}
	return nil
}

func (r *packetReader) discard(size int) { r.unread = r.unread[size:] }

// lost marks a read error as an outage. It replaces io.EOF, so that a closed connection does not
// look like the end of the data.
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

// Package binlog decodes the binary logs of MySQL 5.7 to 9.6 and of MariaDB.
//
// It is pure: bytes in, values out, and no state about the stream. Results alias the
// input unless their comment says otherwise. Damaged input gives an error that holds no
// row data and no position, which only the caller knows. Code that runs for each
// transaction or row allocates nothing.
//
// ParseHeader, ParseFormat and VerifyChecksum take a whole event. The other parsers
// take its body, which lies between the header and the checksum.
package binlog

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
)

// Sizes of what surrounds an event's body.
const (
	HeaderSize   = 19
	ChecksumSize = 4
)

// maxEventSize is the largest event or value that a server can produce: the maximum
// max_allowed_packet for both images of an update, plus some framing.
const maxEventSize = 2<<30 - 1

// Flags of a Header.
const (
	flagInUse        = 0x01
	flagSessionBound = 0x04
	flagArtificial   = 0x20
	flagIgnorable    = 0x80
)

// Header is the start of every event.
type Header struct {
	Seconds  uint32
	Type     EventType
	ServerID uint32
	Size     uint32
	// End is the low 32 bits of the offset after the event. It is 0 for some
	// artificial events, inside a payload, and for some of MariaDB 11.4's.
	End   uint32
	Flags uint16
}

// ParseHeader reads the header of a whole event.
func ParseHeader(event []byte) (h Header, err error) {
	if err := h.Parse(event); err != nil {
		return Header{}, err
	}
	return h, nil
}

// Parse is ParseHeader in place. Copying a new Header costs more than reading it.
func (h *Header) Parse(event []byte) error {
	if len(event) < HeaderSize {
		return fmt.Errorf("damaged event: %d bytes is too short for a header", len(event))
	}
	h.read(event)
	if uint64(h.Size) != uint64(len(event)) {
		return fmt.Errorf("damaged event: it has %d bytes and its header says %d", len(event), h.Size)
	}
	return nil
}

const sizeOffset = 9 // in a header

func (h *Header) read(b []byte) {
	le := binary.LittleEndian
	_ = b[HeaderSize-1]
	h.Seconds, h.Type, h.ServerID = le.Uint32(b), EventType(b[4]), le.Uint32(b[5:])
	h.Size, h.End, h.Flags = le.Uint32(b[sizeOffset:]), le.Uint32(b[13:]), le.Uint16(b[17:])
}

// Ignorable reports whether a reader that does not know the event may skip it.
func (h *Header) Ignorable() bool { return h.Flags&flagIgnorable != 0 }

// SessionBound reports whether a statement depends on its session, for example because it uses a
// temporary table.
func (h *Header) SessionBound() bool { return h.Flags&flagSessionBound != 0 }

// Artificial reports whether the server generated the event for this connection.
func (h *Header) Artificial() bool { return h.Flags&flagArtificial != 0 }

// VerifyChecksum checks the CRC32 that ends a whole event.
func VerifyChecksum(event []byte) error {
	end := len(event) - ChecksumSize
	if end < HeaderSize {
		return fmt.Errorf("damaged event: %d bytes is too short for a header and a checksum", len(event))
	}
	var computed uint32
	if EventType(event[4]) == FormatEvent {
		// The server clears the in-use flag in place when it closes the file, so
		// the checksum is always that of the event without it.
		header := [HeaderSize]byte(event)
		header[17] &^= flagInUse
		computed = crc32.Update(crc32.ChecksumIEEE(header[:]), crc32.IEEETable, event[HeaderSize:end])
	} else {
		computed = crc32.ChecksumIEEE(event[:end])
	}
	if stored := binary.LittleEndian.Uint32(event[end:]); stored != computed {
		return fmt.Errorf("damaged %s event: its checksum is %08x, but the computed checksum is %08x", EventType(event[4]), stored, computed)
	}
	return nil
}

func damaged(t EventType) error {
	return fmt.Errorf("damaged %s event: it is truncated or its fields are inconsistent", t)
}

package binlog

import (
	"encoding/binary"
	"hash/crc32"
)

// VerifyChecksums reports whether each of several consecutive whole events ends in the
// CRC32 of its bytes. If not, VerifyChecksum tells which event is damaged and why. It
// may also accept them all, because it allows for the in-use flag of a format
// description.
//
// Most events are too short for the processor's CRC instructions, so all events are
// summed in one pass. After an event and its correct checksum, the CRC state is always
// the same. Flipping certain bits of the checksum turns that into the initial state,
// ready for the next event. One damaged event leaves a different state, which later
// events cannot undo. Several damaged events cancel out no more often than damage passes
// a single checksum.
//
// The events are modified during the call, and then restored.
func VerifyChecksums(events []byte) bool {
	intact := flipChecksums(events) && crc32.ChecksumIEEE(events) == 0
	flipChecksums(events)
	return intact
}

// flipChecksums is its own inverse. It reports whether the sizes divide the data into events.
func flipChecksums(events []byte) bool {
	const toInitialState = 0x6DD90A9D // the four bytes whose CRC32 is zero
	le := binary.LittleEndian
	for len(events) >= HeaderSize {
		size := uint64(le.Uint32(events[sizeOffset:]))
		if size < HeaderSize+ChecksumSize || size > uint64(len(events)) {
			return false
		}
		checksum := events[size-ChecksumSize : size]
		le.PutUint32(checksum, le.Uint32(checksum)^toInitialState)
		events = events[size:]
	}
	return len(events) == 0
}

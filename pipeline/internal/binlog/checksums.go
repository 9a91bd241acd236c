package binlog

import (
	"encoding/binary"
	"hash/crc32"
)

// VerifyChecksums reports whether each of some whole events, which lie back to back,
// ends in the CRC32 of its bytes. If not, VerifyChecksum tells which one and why, and
// may accept them all: it allows for the in-use flag of a format description.
//
// Most events are too short for the processor's CRC instructions, so all are summed in
// one pass. After an event and a checksum that fits, the CRC's state is always the same.
// Flipping certain bits of the checksum makes that state the initial one, ready for the
// next event. One damaged event leaves another state, which the events after it cannot
// undo; several cancel each other out as rarely as damage passes one checksum.
//
// The events are changed meanwhile, and then restored.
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

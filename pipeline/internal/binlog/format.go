package binlog

import (
	"bytes"
	"fmt"
	"strings"
)

// Format describes the events of one binlog file.
type Format struct {
	MariaDB bool
	// Version is the version of the server that wrote the file: 80402 for 8.4.2.
	Version int
	// Checksums is true if every event ends in a CRC32, except inside a payload.
	Checksums bool
	// Startup is true for the first file after the server has started. A server may clear it when it
	// sends a file from the middle.
	Startup bool
}

// ParseFormat reads a whole FORMAT_DESCRIPTION event and verifies its checksum.
func ParseFormat(event []byte) (Format, error) {
	h, err := ParseHeader(event)
	if err != nil {
		return Format{}, err
	}
	if h.Type != FormatEvent {
		return Format{}, fmt.Errorf("found a %s event where a %s event was expected", h.Type, FormatEvent)
	}
	c := cursor{rest: event[HeaderSize:]}
	binlogVersion := c.uint(2)
	server, _, _ := bytes.Cut(c.take(50), []byte{0})
	startedAt := c.uint(4)
	headerSize := c.uint(1)

	var major, minor, patch uint8
	if _, err := fmt.Sscanf(string(server), "%d.%d.%d", &major, &minor, &patch); err != nil || len(c.rest) <= ChecksumSize {
		return Format{}, damaged(FormatEvent)
	}
	f := Format{
		// Only MariaDB describes event types this high, whatever its version string says.
		MariaDB: strings.Contains(strings.ToLower(string(server)), "maria") || len(c.rest) > int(MariaGTIDEvent),
		Version: int(major)*10000 + int(minor)*100 + int(patch),
		Startup: startedAt != 0,
	}
	if knowsChecksums := f.Version >= 50601 || f.MariaDB && f.Version >= 50300; knowsChecksums {
		switch algorithm := event[len(event)-ChecksumSize-1]; algorithm {
		case 0:
		case 1:
			f.Checksums = true
			if err := VerifyChecksum(event); err != nil {
				return Format{}, err
			}
		default:
			return Format{}, fmt.Errorf("unknown binlog checksum algorithm %d: set binlog_checksum=CRC32", algorithm)
		}
	}
	if binlogVersion != 4 || headerSize != HeaderSize {
		return Format{}, fmt.Errorf("the binlog has format version %d with %d-byte headers; only version 4 with %d-byte headers is supported",
			binlogVersion, headerSize, HeaderSize)
	}
	return f, nil
}

// FlagsTimestampDefaults reports whether the server logs
// explicit_defaults_for_timestamp as a flag, so that a Query whose
// ExplicitTimestampDefaults is nil ran with the setting off.
func (f Format) FlagsTimestampDefaults() bool {
	firstPatch := map[int]int{1005: 17, 1006: 9, 1007: 5, 1008: 4, 1009: 2}
	series, patch := f.Version/100, f.Version%100
	return f.MariaDB && series >= 1005 && patch >= firstPatch[series]
}

package binlog

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"testing"
)

// FuzzVerifyChecksums checks the single pass against VerifyChecksum, with any one byte damaged.
func FuzzVerifyChecksums(f *testing.F) {
	for offset := range 200 {
		f.Add([]byte("a|bc||"+string(make([]byte, 90))+"|d"), uint(offset), byte(offset%3))
	}
	f.Fuzz(func(t *testing.T, bodies []byte, offset uint, damage byte) {
		var events []byte
		for body := range bytes.SplitSeq(bodies, []byte("|")) {
			event := append(make([]byte, HeaderSize), body...)
			binary.LittleEndian.PutUint32(event[sizeOffset:], uint32(len(event)+ChecksumSize))
			event = binary.LittleEndian.AppendUint32(event, crc32.ChecksumIEEE(event))
			must(t, VerifyChecksum(event))
			events = append(events, event...)
		}
		events[offset%uint(len(events))] ^= damage
		before := bytes.Clone(events)
		if intact := VerifyChecksums(events); intact != (damage == 0) || !bytes.Equal(events, before) {
			t.Errorf("intact = %v with damage %x; the events went from %x to %x", intact, damage, before, events)
		}
	})
}

// FuzzParseBegin checks the fast path against ParseQuery.
func FuzzParseBegin(f *testing.F) {
	const fixed = "\x07\x01\x00\x00\x00\x00\x00\x00\x02\x00\x00\x05\x00" + "\x00\x00\x00\x00\x00" + "db\x00"
	for _, sql := range []string{"BEGIN", "COMMIT", "BEGIN WORK", "DO 1 -- \x00BEGIN", ""} {
		f.Add([]byte(fixed + sql))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		thread, begins := ParseBegin(body)
		query, err := ParseQuery(QueryEvent, body)
		if err == nil && (begins != (string(query.SQL) == "BEGIN") || begins && thread != query.Thread) {
			t.Errorf("ParseBegin gives %d, %v and ParseQuery %+v", thread, begins, query)
		}
	})
}

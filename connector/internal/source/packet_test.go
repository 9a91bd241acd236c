package source

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"testing"
)

// frame cuts a payload into packets as the protocol prescribes.
func frame(dst, payload []byte) []byte {
	for {
		size := min(len(payload), maxPacket)
		dst, payload = append(binary.LittleEndian.AppendUint32(dst, uint32(size)), payload[:size]...), payload[size:]
		if size < maxPacket {
			return dst
		}
	}
}

func dumpOf(wire []byte, request dumpRequest) *dump {
	return &dump{packets: &packetReader{Reader: bufio.NewReader(bytes.NewReader(wire))}, request: request}
}

func TestEventsAtThePacketLimit(t *testing.T) {
	for _, size := range []int{maxPacket - 2, maxPacket - 1, maxPacket} {
		event := bytes.Repeat([]byte{7}, size)
		binary.LittleEndian.PutUint32(event[eventSizeOffset:], uint32(size))
		small := make([]byte, eventHeaderSize)
		d := dumpOf(frame(frame(nil, append([]byte{0}, event...)), append([]byte{0}, small...)), dumpRequest{serverID: 1})
		for _, want := range [][]byte{event, small} {
			if got, _, err := d.Next([]byte("kept")); err != nil || !bytes.Equal(got, append([]byte("kept"), want...)) {
				t.Fatalf("size %d: got %d bytes (%v), want %d", size, len(got), err, len(want))
			}
		}
		if _, _, err := d.Next(nil); !IsLost(err) || errors.Is(err, io.EOF) {
			t.Errorf("a closed connection gives %v", err)
		}
	}
}

func FuzzPackets(f *testing.F) {
	f.Add(frame(nil, append([]byte{0, semiSyncMagic, 1}, make([]byte, eventHeaderSize)...)), true)
	f.Add(frame(nil, []byte("\xff\xd4\x04#HY000purged")), false)
	f.Fuzz(func(t *testing.T, wire []byte, semiSync bool) {
		d := dumpOf(wire, dumpRequest{semiSync: semiSync})
		for read := 0; ; {
			event, _, err := d.Next(nil)
			if err != nil {
				return
			}
			if read += len(event); len(event) < eventHeaderSize || read > len(wire) {
				t.Fatalf("an event of %d bytes", len(event))
			}
		}
	})
}

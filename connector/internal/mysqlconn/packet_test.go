package mysqlconn

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"testing"
	"testing/iotest"

	"github.com/go-mysql-org/go-mysql/mysql"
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

func dumpOf(wire []byte, request DumpRequest) *dump {
	request.Explain = func(refusal *mysql.MyError) error { return refusal }
	return &dump{packets: &packetReader{wire: bytes.NewReader(wire), buffer: make([]byte, 4096)}, request: request}
}

func TestEventsAtThePacketLimit(t *testing.T) {
	for _, size := range []int{maxPacket - 2, maxPacket - 1, maxPacket} {
		event := bytes.Repeat([]byte{7}, size)
		binary.LittleEndian.PutUint32(event[eventSizeOffset:], uint32(size))
		small := make([]byte, eventHeaderSize)
		d := dumpOf(frame(frame(nil, append([]byte{0}, event...)), append([]byte{0}, small...)), DumpRequest{ServerID: 1})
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

func TestEventsAreTheSameHoweverTheyArrive(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var wire []byte
	var events [][]byte
	for i := range 2000 {
		event := bytes.Repeat([]byte{byte(i)}, eventHeaderSize+random.IntN(1<<random.IntN(10)))
		events, wire = append(events, event), frame(wire, append([]byte{0, semiSyncMagic, 0}, event...))
	}
	for _, arrival := range []func(io.Reader) io.Reader{iotest.OneByteReader, iotest.HalfReader, iotest.DataErrReader} {
		packets := &packetReader{wire: arrival(bytes.NewReader(wire)), buffer: make([]byte, 128)}
		d := &dump{packets: packets, request: DumpRequest{ServerID: 1, SemiSync: true}}
		for i, want := range events {
			from := packets.wire
			if d.Buffered() {
				packets.wire = iotest.ErrReader(errors.New("a buffered event needed a read"))
			}
			if got, _, err := d.Next(nil); err != nil || !bytes.Equal(got, want) {
				t.Fatalf("event %d: got %d bytes (%v), want %d", i, len(got), err, len(want))
			}
			packets.wire = from
		}
	}
}

func FuzzPackets(f *testing.F) {
	f.Add(frame(nil, append([]byte{0, semiSyncMagic, 1}, make([]byte, eventHeaderSize)...)), true)
	f.Add(frame(nil, []byte("\xff\xd4\x04#HY000purged")), false)
	plain := frame(nil, make([]byte, 1+eventHeaderSize))
	for _, last := range [][]byte{plain, plain[:9], frame(nil, []byte{0, 1}), frame(nil, bytes.Repeat([]byte{0xff}, 30))} {
		f.Add(append(bytes.Repeat(plain, 200), last...), false)
	}
	f.Fuzz(func(t *testing.T, wire []byte, semiSync bool) {
		d, general := dumpOf(wire, DumpRequest{SemiSync: semiSync}), dumpOf(wire, DumpRequest{SemiSync: semiSync})
		for read := 0; ; {
			event, wantsAck, err := d.Next(nil)
			want, ack, wantErr := general.read(nil)
			if !bytes.Equal(event, want) || wantsAck != ack || fmt.Sprint(err) != fmt.Sprint(wantErr) {
				t.Fatalf("Next gives %x, %v, %v and read %x, %v, %v", event, wantsAck, err, want, ack, wantErr)
			}
			if err != nil {
				return
			}
			read += len(event)
			if len(event) < eventHeaderSize || read > len(wire) {
				t.Fatalf("an event of %d bytes", len(event))
			}
		}
	})
}

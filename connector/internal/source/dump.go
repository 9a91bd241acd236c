package source

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/millrace-cdc/millrace/pipeline"
	"github.com/millrace-cdc/millrace/pipeline/change"
)

// dump is a server's binlog stream. go-mysql makes the connection; the packet
// loop is ours, because it can then read events straight into the ring and
// delay semi-sync acks until a transaction is durable.
type dump struct {
	conn    *Conn
	packets *bufio.Reader
	request dumpRequest
	timeout time.Duration
	// searching is true until the server has found the start, which it does in silence.
	searching bool
}

type dumpRequest struct {
	// The stream starts after gtids if there are any, and else at position.
	position change.Position
	gtids    change.GTIDSet
	// serverID is 0 for a dump that ends at the binlog's end and displaces no replica.
	serverID  uint32
	heartbeat time.Duration
	semiSync  bool
}

const (
	firstOffset = 4 // of a file's first event

	maxPacket     = 1<<24 - 1
	maxEvent      = 1<<30 + 1<<20 // the servers' own limit, and some headers
	semiSyncMagic = 0xEF

	// searchPatience multiplies the timeout while the server searches.
	searchPatience = 30

	dumpNonBlock = 1
	dumpAnnotate = 2 // MariaDB
)

func (s *Server) dump(ctx context.Context, request dumpRequest) (pipeline.Source, error) {
	conn, err := s.Dial(ctx)
	if err != nil {
		return nil, err
	}
	if err := s.requestDump(conn, request); err != nil {
		conn.Close()
		return nil, fmt.Errorf("ask for the binlog: %w", err)
	}
	d := &dump{
		conn: conn, request: request, timeout: conn.socket.timeout, searching: true,
		packets: bufio.NewReaderSize(conn.client.Conn.Conn, 256<<10),
	}
	conn.socket.timeout *= searchPatience
	return d, nil
}

func (s *Server) requestDump(conn *Conn, r dumpRequest) error {
	// Naming any checksum says that we understand them. Variables have both spellings.
	settings := fmt.Sprintf("SET @source_binlog_checksum = 'NONE', @master_binlog_checksum = 'NONE', @mariadb_slave_capability = 4, "+
		"@source_heartbeat_period = %[1]d, @master_heartbeat_period = %[1]d", r.heartbeat.Nanoseconds())
	if r.semiSync {
		settings += ", @rpl_semi_sync_replica = 1, @rpl_semi_sync_slave = 1"
	}
	if s.info.MariaDB && !r.gtids.IsZero() {
		settings += ", @slave_gtid_strict_mode = 0, @slave_connect_state = '" + r.gtids.String() + "'"
	}
	if err := conn.Exec(settings); err != nil {
		return err
	}
	command, err := s.dumpCommand(r)
	if err != nil {
		return err
	}
	conn.client.ResetSequence()
	if err := conn.client.WritePacket(command); err != nil {
		return classify(err)
	}
	return nil
}

// dumpCommand returns COM_BINLOG_DUMP or its GTID form, after room for the packet header.
func (s *Server) dumpCommand(r dumpRequest) ([]byte, error) {
	var flags uint16
	if r.serverID == 0 {
		flags |= dumpNonBlock
	}
	if s.info.MariaDB && s.info.Version >= 110400 {
		flags |= dumpAnnotate // without them, events that carry no offset could not be placed
	}
	le, packet := binary.LittleEndian, make([]byte, 4, 64)
	if s.info.MariaDB || r.gtids.IsZero() {
		if r.position.Offset > math.MaxUint32 || r.position.Offset < firstOffset {
			r.position.Offset = firstOffset // the pipeline skips what it has passed
		}
		packet = le.AppendUint32(append(packet, mysql.COM_BINLOG_DUMP), uint32(r.position.Offset))
		packet = le.AppendUint32(le.AppendUint16(packet, flags), r.serverID)
		return append(packet, r.position.File...), nil
	}
	set, err := mysql.ParseMysqlGTIDSet(r.gtids.String())
	if err != nil {
		return nil, fmt.Errorf("%s is not a GTID set of MySQL's: %w", r.gtids, err)
	}
	encoded := set.Encode()
	packet = le.AppendUint32(le.AppendUint16(append(packet, mysql.COM_BINLOG_DUMP_GTID), flags), r.serverID)
	packet = le.AppendUint64(le.AppendUint32(packet, 0), firstOffset)
	return append(le.AppendUint32(packet, uint32(len(encoded))), encoded...), nil
}

// Next implements pipeline.Source.
func (d *dump) Next(dst []byte) (_ []byte, wantsAck bool, err error) {
	size, err := d.packetSize()
	if err != nil {
		return nil, false, d.lost(err)
	}
	prefixSize := 1
	if d.request.semiSync {
		prefixSize = 3
	}
	prefix, err := d.packets.Peek(min(size, prefixSize+eventHeaderSize))
	switch {
	case err != nil:
		return nil, false, d.lost(err)
	case len(prefix) < prefixSize+eventHeaderSize || prefix[0] != mysql.OK_HEADER:
		return nil, false, d.ending(size)
	case d.request.semiSync && prefix[1] != semiSyncMagic:
		return nil, false, errors.New("the server does not speak semi-sync; turn it on there, or source.semi_sync off")
	}
	wantsAck = d.request.semiSync && prefix[2]&1 != 0
	eventSize := int(binary.LittleEndian.Uint32(prefix[prefixSize+eventSizeOffset:]))
	if d.searching && endsSearch(prefix[prefixSize+eventTypeOffset]) {
		d.searching, d.conn.socket.timeout = false, d.timeout
	}
	_, _ = d.packets.Discard(prefixSize) // it has been peeked

	// An event of 16 MiB or more goes on in further packets.
	if size == maxPacket {
		dst = slices.Grow(dst, min(eventSize, maxEvent))
	}
	for start, part := len(dst), size-prefixSize; ; part = size {
		if len(dst)-start+part > maxEvent {
			return nil, false, errors.New("the server sends an event of over 1 GiB")
		}
		dst = slices.Grow(dst, part)[:len(dst)+part]
		if _, err := io.ReadFull(d.packets, dst[len(dst)-part:]); err != nil {
			return nil, false, d.lost(err)
		}
		if size < maxPacket {
			return dst, wantsAck, nil
		}
		if size, err = d.packetSize(); err != nil {
			return nil, false, d.lost(err)
		}
	}
}

// packetSize reads a packet's header. Its sequence number is of no use, since a
// semi-sync source restarts the count whenever it wants an ack.
func (d *dump) packetSize() (int, error) {
	header, err := d.packets.Peek(4)
	if err != nil {
		return 0, err
	}
	size := int(binary.LittleEndian.Uint32(header) & maxPacket)
	_, err = d.packets.Discard(4)
	return size, err
}

// endsSearch recognises heartbeats and the events that begin a transaction.
func endsSearch(eventType byte) bool {
	return slices.Contains([]byte{2, 27, 33, 34, 41, 42, 162}, eventType)
}

// ending reads a packet that is no event.
func (d *dump) ending(size int) error {
	packet := make([]byte, min(size, 4<<10))
	if _, err := io.ReadFull(d.packets, packet); err != nil {
		return d.lost(err)
	}
	switch {
	case len(packet) >= 3 && packet[0] == mysql.ERR_HEADER:
		refusal := &mysql.MyError{Code: binary.LittleEndian.Uint16(packet[1:]), Message: string(packet[3:])}
		if len(packet) >= 9 && packet[3] == '#' {
			refusal.State, refusal.Message = string(packet[4:9]), string(packet[9:])
		}
		return dumpError(refusal, d.request.serverID)
	case len(packet) == 0 || packet[0] != mysql.EOF_HEADER:
		return &lostError{errors.New("the server sent a packet that is no binlog event")}
	case d.request.serverID == 0:
		return io.EOF
	}
	return &lostError{errors.New("the server ended the binlog stream")}
}

// lost keeps a closed connection from looking like the binlog's end.
func (d *dump) lost(err error) error {
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return &lostError{fmt.Errorf("read the binlog from %s: %w", d.conn.address, err)}
}

// Buffered implements pipeline.Source.
func (d *dump) Buffered() bool {
	if d.packets.Buffered() < 4 {
		return false
	}
	header, _ := d.packets.Peek(4)
	return d.packets.Buffered() >= 4+int(binary.LittleEndian.Uint32(header)&maxPacket)
}

// Ack implements pipeline.Source. If it fails, Next finds the connection closed.
func (d *dump) Ack(at change.Position) {
	packet := binary.LittleEndian.AppendUint32(nil, uint32(1+8+len(at.File)))
	packet = append(binary.LittleEndian.AppendUint64(append(packet, semiSyncMagic), at.Offset), at.File...)
	_ = d.conn.socket.SetWriteDeadline(time.Now().Add(d.timeout))
	if _, err := d.conn.client.Conn.Conn.Write(packet); err != nil {
		d.Close()
	}
}

// Close implements pipeline.Source.
func (d *dump) Close() { d.conn.Close() }

package mysqlconn

import (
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

// dump is a server's binlog stream. go-mysql makes the connection, but not the packet loop. Our own
// loop can read events straight into the ring buffer, and delay semi-sync acks until a transaction
// is durable.
type dump struct {
	conn    *Conn
	packets *packetReader
	request DumpRequest
	timeout time.Duration
	// searching is true until the server has found the start position. It sends nothing while it searches.
	searching    bool
	acknowledged bool
}

// DumpRequest says which part of the binlog to stream, and how.
type DumpRequest struct {
	Server pipeline.Server
	// The stream starts after GTIDs if there are any, and else at Position.
	Position change.Position
	GTIDs    change.GTIDSet
	// ServerID is 0 for a dump that stops at the binlog's end and does not disconnect any replica.
	ServerID  uint32
	Heartbeat time.Duration
	SemiSync  bool
	// Queries asks MariaDB for the text of statements, which MySQL sends without being asked.
	Queries bool
	// Explain turns an error packet into the stream's error.
	Explain func(*mysql.MyError) error
}

const (
	eventHeaderSize = 19
	eventTypeOffset = 4
	eventSizeOffset = 9

	firstOffset = 4 // of a file's first event

	semiSyncMagic = 0xEF

	// searchPatience multiplies the timeout while the server searches.
	searchPatience = 30

	dumpNonBlock = 1
	dumpAnnotate = 2 // MariaDB
)

// Dump turns the connection into a binlog stream, which then owns it.
func (c *Conn) Dump(request DumpRequest) (pipeline.Source, error) {
	if err := c.requestDump(request); err != nil {
		return nil, err
	}
	d := &dump{conn: c, request: request, timeout: c.socket.timeout, searching: true, packets: c.packetReader(256 << 10)}
	c.socket.timeout *= searchPatience
	return d, nil
}

func (c *Conn) requestDump(r DumpRequest) error {
	// Setting any checksum value tells the server that we support checksums. Each variable is set
	// under both its spellings.
	settings := fmt.Sprintf("SET @source_binlog_checksum = 'NONE', @master_binlog_checksum = 'NONE', @mariadb_slave_capability = 4, "+
		"@source_heartbeat_period = %[1]d, @master_heartbeat_period = %[1]d", r.Heartbeat.Nanoseconds())
	if r.SemiSync {
		settings += ", @rpl_semi_sync_replica = 1, @rpl_semi_sync_slave = 1"
	}
	if r.Server.MariaDB && !r.GTIDs.IsZero() {
		settings += ", @slave_gtid_strict_mode = 0, @slave_connect_state = '" + r.GTIDs.String() + "'"
	}
	if err := c.Exec(settings); err != nil {
		return err
	}
	command, err := r.command()
	if err != nil {
		return err
	}
	c.dumping.Store(true)
	return c.command(command)
}

// command returns COM_BINLOG_DUMP or its GTID form, after room for the packet header.
func (r DumpRequest) command() ([]byte, error) {
	var flags uint16
	if r.ServerID == 0 {
		flags |= dumpNonBlock
	}
	// From MariaDB 11.4, some events carry no offset, which can be computed only if the annotate
	// events are received too.
	if r.Server.MariaDB && (r.Queries || r.Server.Version >= 110400) {
		flags |= dumpAnnotate
	}
	le, packet := binary.LittleEndian, make([]byte, packetHeaderSize, 64)
	if r.Server.MariaDB || r.GTIDs.IsZero() {
		if r.Position.Offset > math.MaxUint32 || r.Position.Offset < firstOffset {
			r.Position.Offset = firstOffset // the pipeline skips the events that it has already passed
		}
		packet = le.AppendUint32(append(packet, mysql.COM_BINLOG_DUMP), uint32(r.Position.Offset))
		packet = le.AppendUint32(le.AppendUint16(packet, flags), r.ServerID)
		return append(packet, r.Position.File...), nil
	}
	set, err := mysql.ParseMysqlGTIDSet(r.GTIDs.String())
	if err != nil {
		return nil, fmt.Errorf("%s is not a MySQL GTID set: %w", r.GTIDs, err)
	}
	encoded := set.Encode()
	packet = le.AppendUint32(le.AppendUint16(append(packet, mysql.COM_BINLOG_DUMP_GTID), flags), r.ServerID)
	packet = le.AppendUint64(le.AppendUint32(packet, 0), firstOffset)
	return append(le.AppendUint32(packet, uint32(len(encoded))), encoded...), nil
}

// Next implements pipeline.Source.
func (d *dump) Next(dst []byte) (_ []byte, wantsAck bool, err error) {
	const eventStart = packetHeaderSize + 1
	packet := d.packets.buffered()
	if d.searching || d.request.SemiSync || len(packet) < eventStart+eventHeaderSize || packet[packetHeaderSize] != mysql.OK_HEADER {
		return d.read(dst)
	}
	d.packets.discard(len(packet))
	return append(dst, packet[eventStart:]...), false, nil
}

// read is the general case of Next, for any packet in any state of the stream.
func (d *dump) read(dst []byte) (_ []byte, wantsAck bool, err error) {
	prefixSize := 1
	if d.request.SemiSync {
		prefixSize = 3
	}
	size, start, err := d.packets.next(prefixSize + eventHeaderSize)
	switch {
	case err != nil:
		return nil, false, err
	case len(start) < prefixSize+eventHeaderSize || start[0] != mysql.OK_HEADER:
		return nil, false, d.ending(size)
	case d.request.SemiSync && start[1] != semiSyncMagic:
		return nil, false, errors.New("semi-sync is off on the server; turn it on there, or set source.semi_sync: false")
	}
	wantsAck, header := d.request.SemiSync && start[2]&1 != 0, start[prefixSize:]
	eventType := header[eventTypeOffset]
	if d.searching && (isHeartbeat(eventType) || beginsTransaction(eventType)) {
		d.searching, d.conn.socket.timeout = false, d.timeout
	}
	// A commit that was delivered before this connection may still be waiting for its ack. A server
	// that skips that commit by GTID requests no ack, but a heartbeat shows that it has skipped it.
	if d.request.SemiSync && !d.acknowledged && isHeartbeat(eventType) {
		wantsAck = true
	}
	d.acknowledged = d.acknowledged || wantsAck
	if size == maxPacket { // grow once, not with each packet
		dst = slices.Grow(dst, min(int(binary.LittleEndian.Uint32(header[eventSizeOffset:])), maxPayload))
	}
	dst, err = d.packets.appendPayload(dst, size, prefixSize)
	return dst, wantsAck, err
}

func isHeartbeat(eventType byte) bool { return eventType == 27 || eventType == 41 }

// beginsTransaction recognises a statement and the kinds of GTID event.
func beginsTransaction(eventType byte) bool {
	return slices.Contains([]byte{2, 33, 34, 42, 162}, eventType)
}

// ending reads a packet that is not an event, and returns the error that ends the stream.
func (d *dump) ending(size int) error {
	packet, err := d.packets.appendPayload(nil, size, 0)
	switch {
	case err != nil:
		return err
	case refusal(packet) != nil:
		return d.request.Explain(refusal(packet))
	case !isEOF(packet):
		return &lostError{errors.New("the server sent a packet that is not a binlog event")}
	case d.request.ServerID == 0:
		return io.EOF
	}
	return &lostError{errors.New("the server ended the binlog stream")}
}

// Buffered implements pipeline.Source.
func (d *dump) Buffered() bool { return d.packets.buffered() != nil }

// Ack implements pipeline.Source. If it fails, Next finds the connection closed.
func (d *dump) Ack(at change.Position) {
	packet := binary.LittleEndian.AppendUint32(nil, uint32(1+8+len(at.File)))
	packet = append(binary.LittleEndian.AppendUint64(append(packet, semiSyncMagic), at.Offset), at.File...)
	_ = d.conn.socket.SetWriteDeadline(time.Now().Add(d.timeout))
	if _, err := d.conn.wire().Write(packet); err != nil {
		d.Close()
	}
}

// Close implements pipeline.Source.
func (d *dump) Close() { d.conn.Close() }

package binlog

import (
	"fmt"
	"strings"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

// ParseRotate returns the position at which the stream continues.
func ParseRotate(body []byte) (change.Position, error) {
	c := cursor{rest: body}
	offset := c.uint(8)
	if !c.more() {
		return change.Position{}, damaged(RotateEvent)
	}
	return change.Position{File: string(c.rest), Offset: offset}, nil
}

// ParseHeartbeat returns how far the server has read for this connection. The
// offset of a HeartbeatEvent has only 32 bits.
func ParseHeartbeat(h Header, body []byte) (file []byte, offset uint64, err error) {
	const endMark, fileField, offsetField = 0, 1, 2
	offset = uint64(h.End)
	if h.Type != HeartbeatV2Event {
		return body, offset, nil
	}
	c := cursor{rest: body}
	for field := c.packed(); field != endMark; field = c.packed() {
		value := cursor{rest: c.take(c.packed())}
		switch field {
		case fileField:
			file = value.rest
		case offsetField:
			offset = value.packed()
		}
		if c.failed || value.failed {
			return nil, 0, damaged(h.Type)
		}
	}
	if file == nil {
		return nil, 0, damaged(h.Type)
	}
	return file, offset, nil
}

// ParseXID returns the number of the transaction that the event commits.
func ParseXID(body []byte) (uint64, error) {
	if len(body) < 8 {
		return 0, damaged(XIDEvent)
	}
	return littleEndian(body[:8]), nil
}

// ParseIncident describes what the server says went wrong.
func ParseIncident(body []byte) string {
	const lostEvents = 1
	c := cursor{rest: body}
	kind := "LOST_EVENTS"
	if number := c.uint(2); number != lostEvents {
		kind = fmt.Sprintf("incident %d", number)
	}
	if message := c.take(c.uint(1)); len(message) > 0 {
		return kind + ": " + strings.ToValidUTF8(string(message), "?")
	}
	return kind
}

// ParseXAPrepare returns the transaction's id in the form that XA statements in the
// binlog use. With onePhase the event is the commit.
func ParseXAPrepare(body []byte) (xid string, onePhase bool, err error) {
	c := cursor{rest: body}
	onePhase = c.uint(1) != 0
	xid = readXID(&c, 4)
	if c.failed {
		return "", false, damaged(XAPrepareEvent)
	}
	return xid, onePhase, nil
}

// readXID reads an XA id whose two lengths have lengthSize bytes each.
func readXID(c *cursor, lengthSize uint64) string {
	const maxPart = 64
	format, global, branch := c.uint(4), c.uint(lengthSize), c.uint(lengthSize)
	if global > maxPart || branch > maxPart {
		c.fail()
	}
	return fmt.Sprintf("X'%x',X'%x',%d", c.take(global), c.take(branch), format)
}

package mysqlconn

import (
	"errors"

	"github.com/go-mysql-org/go-mysql/mysql"
)

// Rows is a result set that is read as it arrives, in raw text protocol format. Unless it is read
// to the end, its connection becomes unusable.
type Rows struct {
	packets *packetReader
}

// Select starts a query.
func (c *Conn) Select(sql string) (*Rows, error) {
	if c.rows == nil {
		c.rows = &Rows{c.packetReader(64 << 10)}
	}
	if err := c.command(append([]byte{packetHeaderSize: mysql.COM_QUERY}, sql...)); err != nil {
		return nil, err
	}
	// The column count and the column definitions end with an EOF packet, as the rows do.
	header, more, err := c.rows.Next(nil)
	if err == nil && (len(header) == 0 || header[0] == mysql.OK_HEADER) {
		return nil, errors.New("the statement has no result")
	}
	for more {
		header, more, err = c.rows.Next(header[:0])
	}
	return c.rows, err
}

// Next appends a row to dst, or reports that there is none left.
func (r *Rows) Next(dst []byte) (_ []byte, found bool, err error) {
	size, _, err := r.packets.next(0)
	if err != nil {
		return dst, false, err
	}
	extended, err := r.packets.appendPayload(dst, size, 0)
	if err != nil {
		return dst, false, err
	}
	packet := extended[len(dst):]
	if refusal := refusal(packet); refusal != nil {
		return dst, false, Classify(refusal)
	}
	if isEOF(packet) {
		return extended[:len(dst)], false, nil
	}
	return extended, true, nil
}

package change

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
)

// Position is a location in one server's binlog. Offset has 64 bits because one
// transaction can extend a file past 4 GiB.
type Position struct {
	File   string `json:"file"`
	Offset uint64 `json:"offset"`
}

// ParsePosition reads FILE:OFFSET.
func ParsePosition(text string) (Position, error) {
	file, digits, _ := strings.Cut(text, ":")
	offset, err := strconv.ParseUint(strings.TrimSpace(digits), 10, 64)
	position := Position{strings.TrimSpace(file), offset}
	if _, numbered := position.fileNumber(); err != nil || !numbered {
		return Position{}, fmt.Errorf("%q is not a binlog position such as binlog.000003:157", text)
	}
	return position, nil
}

func (p Position) String() string { return p.File + ":" + strconv.FormatUint(p.Offset, 10) }

// Compare orders two positions of one server. Files compare by their number,
// because binlog.1000000 follows binlog.999999.
func (p Position) Compare(q Position) int {
	if p.File == q.File {
		return cmp.Compare(p.Offset, q.Offset)
	}
	m, _ := p.fileNumber()
	n, _ := q.fileNumber()
	return cmp.Or(cmp.Compare(m, n), strings.Compare(p.File, q.File))
}

func (p Position) fileNumber() (uint64, bool) {
	dot := strings.LastIndexByte(p.File, '.')
	n, err := strconv.ParseUint(p.File[dot+1:], 10, 64)
	return n, dot >= 0 && err == nil
}

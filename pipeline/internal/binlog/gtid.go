package binlog

import (
	"encoding/binary"
	"fmt"
	"math"
	"strconv"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/pipeline/internal/binlog/scalar"
)

// Group is what a GTID event says about the event group that it starts.
type Group struct {
	GTID change.GTID // zero for an anonymous transaction
	// Micros is the Unix time of the commit on the server where the transaction
	// first ran, or 0 if that is not logged.
	Micros int64

	// The rest is logged only by MariaDB.

	// Standalone is true if one statement follows, and no COMMIT.
	Standalone bool
	// XA is the id of the XA transaction that the group prepares or, with CompletesXA,
	// commits or rolls back. It has the same form as in ParseXAPrepare.
	XA          string
	CompletesXA bool
	Alter       AlterPhase
	Thread      uint32 // from MariaDB 11.5
}

const (
	uuidSize   = 16
	maxTagSize = 32
	// maxSources bounds a GTIDParser's memory if new sources keep appearing.
	maxSources = 4096
)

// A GTIDParser reads GTID events. It keeps the text of the sources that it has
// seen, so as not to allocate. The zero value is ready.
type GTIDParser struct {
	sources map[string]gtidSource // by logged
	// latest avoids a map lookup for consecutive transactions from one source.
	latest gtidSource
}

// gtidSource is MySQL's UUID and tag, or MariaDB's domain.
type gtidSource struct{ logged, text string }

// Parse reads a GTIDEvent, AnonymousGTIDEvent, TaggedGTIDEvent or MariaGTIDEvent.
func (p *GTIDParser) Parse(h Header, body []byte) (Group, error) {
	c := cursor{rest: body}
	var g Group
	switch h.Type {
	case GTIDEvent, AnonymousGTIDEvent:
		g = p.readPlain(&c, h.Type == AnonymousGTIDEvent)
	case TaggedGTIDEvent:
		g = p.readTagged(&c)
	case MariaGTIDEvent:
		g = p.readMaria(&c, h.ServerID)
	default:
		return Group{}, fmt.Errorf("found a %s event where a GTID event was expected", h.Type)
	}
	if c.failed {
		return Group{}, damaged(h.Type)
	}
	return g, nil
}

func (p *GTIDParser) readPlain(c *cursor, anonymous bool) (g Group) {
	const logicalClockSize, originalFollows = 17, 1 << 55
	fixed := c.take(1 + uuidSize + 8) // flags come first
	if c.failed {
		return g
	}
	uuid, number := fixed[1:][:uuidSize], binary.LittleEndian.Uint64(fixed[1+uuidSize:])
	if c.more() { // from 5.7
		c.take(logicalClockSize)
	}
	if c.more() { // from 8.0
		micros := readMicros(c)
		if micros&originalFollows != 0 {
			micros = readMicros(c)
		}
		g.Micros = int64(micros)
	}
	if !anonymous {
		g.GTID = p.mysqlGTID(c, uuid, number)
	}
	return g
}

// readMicros reads a time of seven bytes.
func readMicros(c *cursor) uint64 {
	b := c.take(7)
	if len(b) < 7 {
		return 0
	}
	return uint64(binary.LittleEndian.Uint32(b)) | uint64(binary.LittleEndian.Uint32(b[3:]))<<24
}

// readTagged reads a message of numbered fields, in rising order.
func (p *GTIDParser) readTagged(c *cursor) (g Group) {
	const (
		uuidField, numberField, tagField            = 1, 2, 3
		immediateTimeField, originalTimeField, last = 6, 7, 11
	)
	whole := uint64(len(c.rest))
	c.varint() // the library's version
	size, lastRequired := c.varint(), c.varint()
	if size > whole || lastRequired > last {
		c.fail()
	}
	var source [uuidSize + maxTagSize]byte
	var tagSize int
	var number uint64
	for c.more() {
		field := c.varint()
		if field > originalTimeField {
			break
		}
		switch field {
		case uuidField:
			for i := range uuidSize {
				source[i] = byte(c.varint())
			}
		case numberField:
			number = c.varint() >> 1 // the lowest bit is the sign
		case tagField:
			tagSize = copy(source[uuidSize:], readTag(c))
		case immediateTimeField, originalTimeField:
			g.Micros = int64(c.varint())
		default:
			c.varint()
		}
	}
	g.GTID = p.mysqlGTID(c, source[:uuidSize+tagSize], number)
	return g
}

func readTag(c *cursor) []byte {
	tag := c.take(c.varint())
	for i, char := range tag {
		if i >= maxTagSize || char != '_' && (char < 'a' || char > 'z') && (i == 0 || char < '0' || char > '9') {
			c.fail()
		}
	}
	return tag
}

func (p *GTIDParser) mysqlGTID(c *cursor, source []byte, number uint64) change.GTID {
	if c.failed || number == 0 || number > math.MaxInt64 {
		c.fail()
		return change.GTID{}
	}
	if string(source) != p.latest.logged {
		p.use(source, func() string { return string(appendSource(nil, source[:uuidSize], source[uuidSize:])) })
	}
	return change.GTID{Source: p.latest.text, Number: number}
}

func appendSource(dst, uuid, tag []byte) []byte {
	dst = scalar.AppendUUID(dst, [uuidSize]byte(uuid))
	if len(tag) > 0 {
		dst = append(append(dst, ':'), tag...)
	}
	return dst
}

// use makes a source the latest. It calls format only for one that it has not seen.
func (p *GTIDParser) use(logged []byte, format func() string) {
	source, known := p.sources[string(logged)]
	if !known {
		if p.sources == nil || len(p.sources) >= maxSources {
			p.sources = map[string]gtidSource{}
		}
		source = gtidSource{string(logged), format()}
		p.sources[source.logged] = source
	}
	p.latest = source
}

func (p *GTIDParser) readMaria(c *cursor, server uint32) (g Group) {
	const (
		standalone, hasCommitID, preparesXA, completesXA = 1, 2, 64, 128
		hasEngineCount, hasThread                        = 1, 16 // among the extra flags
	)
	number, domain, flags := c.uint(8), c.take(4), c.uint(1)
	if string(domain) != p.latest.logged {
		p.use(domain, func() string { return strconv.FormatUint(littleEndian(domain), 10) })
	}
	g.GTID = change.GTID{Source: p.latest.text, Server: server, Number: number}
	g.Standalone, g.CompletesXA = flags&standalone != 0, flags&completesXA != 0
	if flags&hasCommitID != 0 {
		c.take(8)
	}
	if flags&(preparesXA|completesXA) != 0 {
		g.XA = readXID(c, 1)
	}
	if !c.more() {
		return g
	}
	extra := c.uint(1)
	if extra&hasEngineCount != 0 {
		c.take(1)
	}
	g.Alter = readAlterPhase(c, extra)
	if extra&hasThread != 0 && len(c.rest) >= 4 {
		g.Thread = uint32(c.uint(4))
	}
	return g
}

// ParsePreviousGTIDs returns the transactions that precede a file, from its
// PreviousGTIDsEvent or MariaGTIDListEvent.
func ParsePreviousGTIDs(t EventType, body []byte) (change.GTIDSet, error) {
	c := cursor{rest: body}
	read := readGTIDSet
	if t == MariaGTIDListEvent {
		read = readGTIDList
	}
	if set := read(&c); !c.failed {
		return set, nil
	}
	return change.GTIDSet{}, damaged(t)
}

func readGTIDSet(c *cursor) change.GTIDSet {
	sources := c.uint(8)
	tagged := sources>>56 == 1 // a format byte then stands at each end of the count
	if tagged {
		sources = sources << 8 >> 16
	}
	var text []byte
	for ; sources > 0 && !c.failed; sources-- {
		uuid := c.take(uuidSize)
		var tag []byte
		if tagged {
			tag = readTag(c)
		}
		intervals := c.uint(8)
		if intervals > 0 {
			text = appendSource(append(text, ','), uuid, tag)
		}
		for ; intervals > 0 && !c.failed; intervals-- {
			text = fmt.Appendf(text, ":%d-%d", c.uint(8), c.uint(8)-1)
		}
	}
	set, err := change.ParseGTIDSet(string(text))
	if err != nil {
		c.fail()
	}
	return set
}

// readGTIDList reads the last GTID of each server in each domain. The last
// entry of a domain is its position.
func readGTIDList(c *cursor) (set change.GTIDSet) {
	const countMask = 1<<28 - 1 // the rest are flags
	for n := c.uint(4) & countMask; n > 0 && !c.failed; n-- {
		set.Add(change.GTID{Source: strconv.FormatUint(c.uint(4), 10), Server: uint32(c.uint(4)), Number: c.uint(8)})
	}
	return set
}

package segment

import (
	"bytes"
	"encoding/base64"
	"errors"
	"math"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

var errMalformed = errors.New("the line was not written by Millrace")

// parser consumes the members of a line in the order in which they are written. After
// an error it returns zeros.
type parser struct {
	rest   []byte
	failed bool
}

func (p *parser) fail() { p.rest, p.failed = nil, true }

func (p *parser) take(label string) bool {
	if len(p.rest) < len(label) || string(p.rest[:len(label)]) != label {
		return false
	}
	p.rest = p.rest[len(label):]
	return true
}

func (p *parser) expect(label string) {
	if !p.take(label) {
		p.fail()
	}
}

// number reads an optional member.
func (p *parser) number(label string, limit uint64) uint64 {
	if !p.take(label) {
		return 0
	}
	var n uint64
	i := 0
	for ; at(p.rest, i)-'0' < 10; i++ {
		digit := uint64(p.rest[i] - '0')
		if n > math.MaxUint64/10 || n*10 > limit-digit {
			p.fail()
			return 0
		}
		n = n*10 + digit
	}
	p.rest = p.rest[i:]
	if i == 0 {
		p.fail()
	}
	return n
}

// quoted reads an optional string, which holds no quote, and leaves it escaped.
func (p *parser) quoted(label string) []byte {
	if !p.take(label) {
		return nil
	}
	p.expect(`"`)
	end := bytes.IndexByte(p.rest, '"')
	if end < 0 {
		p.fail()
		return nil
	}
	text := p.rest[:end]
	p.rest = p.rest[end+1:]
	return text
}

func (p *parser) bytes(size uint64) []byte {
	if size > uint64(len(p.rest)) {
		p.fail()
		return nil
	}
	data := p.rest[:size:size]
	p.rest = p.rest[size:]
	return data
}

// line is a line of a segment whose checksum is valid.
type line struct {
	n       uint64
	text    []byte // all of it
	members []byte // those between the number and the seal
}

func parseLine(text []byte) (line, error) {
	body, err := unseal(text)
	if err != nil {
		return line{}, err
	}
	p := parser{rest: body}
	n := p.number(`{"n":`, math.MaxUint64)
	if n == 0 {
		return line{}, errMalformed
	}
	return line{n, text, p.rest}, nil
}

// isRecord distinguishes a record from the line that ends a queued batch.
func (l line) isRecord() bool { return bytes.HasPrefix(l.members, []byte(`,"op":`)) }

const (
	maxNames         = 1 << 14
	transactionsSlab = 256
)

// decoder reads what encoder writes. Keys, values and headers point into the
// line or into memory that reset reuses; names and transactions may be kept.
type decoder struct {
	data    arena
	headers []change.Header

	names  map[string]string // by their escaped form
	tx     *change.Transaction
	txText []byte
	slab   []change.Transaction
}

func (d *decoder) reset() {
	d.data.reset()
	d.headers = d.headers[:0]
}

// own copies text to memory that lasts until reset.
func (d *decoder) own(text []byte) []byte {
	return append(d.data.take(len(text))[:0], text...)
}

func (d *decoder) decode(members []byte, r *change.Record) (sink string, err error) {
	p := &parser{rest: members}
	op := p.quoted(`,"op":`)
	if len(op) > 1 {
		op = []byte(unescapeName(op))
	}
	if len(op) != 1 {
		return "", errMalformed
	}
	*r = change.Record{Op: change.Op(op[0])}
	r.Table.Database = d.name(p.quoted(`,"db":`))
	r.Table.Name = d.name(p.quoted(`,"table":`))
	r.Row = p.number(`,"row":`, math.MaxUint64)
	if p.take(`,"tx":{`) {
		r.Tx = d.transaction(p)
	}
	sink = d.name(p.quoted(`,"sink":`))
	r.Route.Topic = d.name(p.quoted(`,"topic":`))
	r.Route.Hash = uint32(p.number(`,"hash":`, math.MaxUint32))
	r.Route.Broadcast = p.take(`,"broadcast":true`)
	r.Timestamp = int64(p.number(`,"timestamp":`, math.MaxInt64))
	if p.take(`,"headers":[{`) {
		r.Headers = d.headerList(p)
	}
	if size := p.number(`,"key_size":`, math.MaxUint64); size > 0 {
		p.expect(`,"key":`)
		r.Key = p.bytes(size)
	} else {
		r.Key = d.base64(p, `,"key_base64":`)
	}
	if p.take(`,"value":`) {
		r.Value = p.bytes(uint64(len(p.rest)))
	} else {
		r.Value = d.base64(p, `,"value_base64":`)
	}
	if p.failed || len(p.rest) > 0 {
		return "", errMalformed
	}
	return sink, nil
}

func (d *decoder) name(escaped []byte) string {
	if len(escaped) == 0 {
		return ""
	}
	name, known := d.names[string(escaped)]
	if !known {
		if d.names == nil || len(d.names) == maxNames {
			d.names = map[string]string{}
		}
		name = unescapeName(escaped)
		d.names[string(escaped)] = name
	}
	return name
}

func (d *decoder) transaction(p *parser) *change.Transaction {
	start := p.rest
	if d.tx != nil && bytes.HasPrefix(start, d.txText) {
		p.rest = start[len(d.txText):]
		return d.tx
	}
	if len(d.slab) == 0 {
		d.slab = make([]change.Transaction, transactionsSlab)
	}
	tx := &d.slab[0]
	d.slab = d.slab[1:]
	tx.Position.File = d.name(p.quoted(`"file":`))
	tx.Position.Offset = p.number(`,"pos":`, math.MaxUint64)
	tx.End = p.number(`,"end":`, math.MaxUint64)
	if text := p.quoted(`,"gtid":`); text != nil {
		tx.GTID = d.gtid(p, text)
	}
	tx.ServerID = uint32(p.number(`,"server_id":`, math.MaxUint32))
	if text := p.quoted(`,"time":`); text != nil && tx.Time.UnmarshalText(text) != nil {
		p.fail()
	}
	tx.XID = p.number(`,"xid":`, math.MaxUint64)
	tx.Thread = uint32(p.number(`,"thread":`, math.MaxUint32))
	p.expect(`}`)
	if !p.failed {
		d.tx, d.txText = tx, append(d.txText[:0], start[:len(start)-len(p.rest)]...)
	}
	return tx
}

// gtid reads SOURCE:NUMBER or DOMAIN-SERVER-NUMBER. GTID.UnmarshalText would
// cost more than all the rest of a line.
func (d *decoder) gtid(line *parser, text []byte) (gtid change.GTID) {
	var p parser
	source := bytes.LastIndexByte(text, ':')
	if source >= 0 {
		p.rest = text[source:]
		gtid.Number = p.number(":", math.MaxUint64)
	} else if dash := bytes.IndexByte(text, '-'); dash >= 0 {
		source = dash
		p.rest = text[source:]
		gtid.Server = uint32(p.number("-", math.MaxUint32))
		gtid.Number = p.number("-", math.MaxUint64)
	}
	if source <= 0 || p.failed || len(p.rest) > 0 {
		line.fail()
		return change.GTID{}
	}
	gtid.Source = d.name(text[:source])
	return gtid
}

func (d *decoder) headerList(p *parser) []change.Header {
	start := len(d.headers)
	for more := true; more; more = p.take(`},{`) {
		key := d.name(p.quoted(`"key":`))
		d.headers = append(d.headers, change.Header{Key: key, Value: d.base64(p, `,"value_base64":`)})
	}
	p.expect(`}]`)
	return d.headers[start:len(d.headers):len(d.headers)]
}

func (d *decoder) base64(p *parser, label string) []byte {
	text := p.quoted(label)
	if len(text) == 0 {
		return text[:0:0] // nil stays nil
	}
	data, err := base64.StdEncoding.AppendDecode(d.data.take(base64.StdEncoding.DecodedLen(len(text)))[:0], text)
	if err != nil {
		p.fail()
	}
	return data
}

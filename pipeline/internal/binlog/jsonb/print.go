package jsonb

import (
	"encoding/binary"
	"math"

	"github.com/millrace-cdc/millrace/pipeline/direct/jsontext"
)

// Style is the way in which one version of the server prints documents.
type Style struct {
	bareWholeDoubles bool // 1.0 is printed as 1
}

// StyleOf returns the style of a MySQL version, given as 80402 for 8.4.2.
func StyleOf(version int) Style { return Style{bareWholeDoubles: version < 80004} }

// Append appends the text of a document. It is always valid JSON, even where
// MySQL 5.7 would print a control character without its escape.
func Append(dst, document []byte, style Style) ([]byte, error) {
	p := printer{style: style, budget: len(document)}
	dst = p.value(dst, root(document), 0)
	return dst, p.err
}

type printer struct {
	style Style
	// budget is how many of the document's bytes remain to be printed. A valid document
	// uses no byte twice. Entries that share a target could otherwise make a small document
	// print without end.
	budget int
	err    error
}

func (p *printer) fail(err error) []byte {
	if p.err == nil {
		p.err = err
	}
	return nil
}

func (p *printer) spend(bytes int) bool {
	p.budget -= bytes
	return p.budget >= 0
}

var (
	literals   = [...]string{"null", "true", "false"}
	fixedSizes = [256]uint8{literal: 1, int16Type: 2, uint16Type: 2, int32Type: 4, uint32Type: 4, int64Type: 8, uint64Type: 8, doubleType: 8}
)

func (p *printer) value(dst []byte, v value, depth int) []byte {
	if len(v.data) < int(fixedSizes[v.typ]) {
		return p.fail(errDamaged)
	}
	switch v.typ {
	case smallObject, largeObject, smallArray, largeArray:
		return p.container(dst, v, depth)
	case stringType:
		if text, ok := counted(v.data); ok && p.spend(len(text)) {
			return appendQuoted(dst, text)
		}
	case literal:
		if int(v.data[0]) < len(literals) {
			return append(dst, literals[v.data[0]]...)
		}
	case int16Type:
		return jsontext.AppendInt(dst, int64(int16(binary.LittleEndian.Uint16(v.data))))
	case uint16Type:
		return jsontext.AppendUint(dst, uint64(binary.LittleEndian.Uint16(v.data)))
	case int32Type:
		return jsontext.AppendInt(dst, int64(int32(binary.LittleEndian.Uint32(v.data))))
	case uint32Type:
		return jsontext.AppendUint(dst, uint64(binary.LittleEndian.Uint32(v.data)))
	case int64Type:
		return jsontext.AppendInt(dst, int64(binary.LittleEndian.Uint64(v.data)))
	case uint64Type:
		return jsontext.AppendUint(dst, binary.LittleEndian.Uint64(v.data))
	case doubleType:
		if f := math.Float64frombits(binary.LittleEndian.Uint64(v.data)); !math.IsNaN(f) && !math.IsInf(f, 0) {
			return appendDouble(dst, f, p.style)
		}
	case opaqueType:
		if len(v.data) == 0 {
			break
		}
		if stored, ok := counted(v.data[1:]); ok && p.spend(len(stored)) {
			dst, ok = appendOpaque(dst, v.data[0], stored)
			if ok {
				return dst
			}
		}
	}
	return p.fail(errDamaged)
}

func brackets(object bool) (opening, closing byte) {
	if object {
		return '{', '}'
	}
	return '[', ']'
}

func (p *printer) container(dst []byte, v value, depth int) []byte {
	var c container
	switch {
	case depth >= maxDepth:
		return p.fail(errTooDeep)
	case !c.open(v) || !p.spend(c.header):
		return p.fail(errDamaged)
	}
	opening, closing := brackets(v.isObject())
	dst = append(dst, opening)
	for i := range c.count {
		if i > 0 {
			dst = append(dst, ", "...)
		}
		if v.isObject() {
			key, ok := c.key(i)
			if !ok || !p.spend(len(key)) {
				return p.fail(errDamaged)
			}
			dst = append(appendQuoted(dst, key), ": "...)
		}
		member, ok := c.value(i)
		if !ok {
			return p.fail(errDamaged)
		}
		dst = p.value(dst, member, depth+1)
		if p.err != nil {
			return nil
		}
	}
	return append(dst, closing)
}

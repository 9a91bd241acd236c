package maxwell

import (
	"encoding/base64"
	"math"
	"strconv"
)

// Types of WKB geometry.
const (
	point = iota + 1
	lineString
	polygon
	multiPoint
	multiLineString
	multiPolygon
	collection
)

var geometryNames = [...]string{
	point: "POINT ", lineString: "LINESTRING ", polygon: "POLYGON ", multiPoint: "MULTIPOINT ",
	multiLineString: "MULTILINESTRING ", multiPolygon: "MULTIPOLYGON ", collection: "GEOMETRYCOLLECTION ",
}

// maxNesting bounds the recursion over collections of collections.
const maxNesting = 1000

// appendGeometry appends a stored geometry, a SRID and WKB, as a JSON string of WKT in
// the layout of the JTS library. Servers can hold bytes that are not a valid geometry,
// such as the empty value of a column added as NOT NULL. Those are written as base64.
func appendGeometry(dst, stored []byte) []byte {
	dst = append(dst, '"')
	r := wkbReader{rest: stored, text: dst}
	r.number(4) // the SRID
	r.geometry(0, true)
	if r.damaged || len(r.rest) > 0 {
		r.text = base64.StdEncoding.AppendEncode(dst, stored)
	}
	return append(r.text, '"')
}

// wkbReader turns the WKB in rest into text.
type wkbReader struct {
	rest, text []byte
	bigEndian  bool
	damaged    bool
}

func (r *wkbReader) number(size int) (n uint64) {
	if len(r.rest) < size {
		r.damaged = true
		return 0
	}
	for i, b := range r.rest[:size] {
		if r.bigEndian {
			i = size - 1 - i
		}
		n |= uint64(b) << (8 * i)
	}
	r.rest = r.rest[size:]
	return n
}

func (r *wkbReader) geometry(depth int, named bool) {
	r.bigEndian = r.number(1) == 0
	kind := r.number(4)
	if kind < point || kind > collection || depth > maxNesting {
		r.damaged = true
		return
	}
	if named {
		r.text = append(r.text, geometryNames[kind]...)
	}
	switch kind {
	case point:
		r.text = append(r.text, '(')
		r.coordinates()
		r.text = append(r.text, ')')
	case lineString:
		r.list(r.coordinates)
	case polygon:
		r.list(func() { r.list(r.coordinates) })
	default:
		r.list(func() { r.geometry(depth+1, kind == collection) })
	}
}

// list reads a count and that many items. Each item consumes bytes or sets damaged, so
// a wrong count ends the loop early.
func (r *wkbReader) list(item func()) {
	count := r.number(4)
	if count == 0 {
		r.text = append(r.text, "EMPTY"...)
		return
	}
	for separator := "("; count > 0 && !r.damaged; count, separator = count-1, ", " {
		r.text = append(r.text, separator...)
		item()
	}
	r.text = append(r.text, ')')
}

func (r *wkbReader) coordinates() {
	r.text = strconv.AppendFloat(r.text, math.Float64frombits(r.number(8)), 'f', -1, 64)
	r.text = strconv.AppendFloat(append(r.text, ' '), math.Float64frombits(r.number(8)), 'f', -1, 64)
}

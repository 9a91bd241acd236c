package debezium

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"math"
	"slices"
	"strconv"
	"unsafe"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks/internal/format"
	"github.com/millrace-cdc/millrace/sinks/internal/format/connect"
)

type conversion uint8

const (
	asItIs conversion = iota
	toBits
	toDigits
	toPlainDecimal
	toDouble
	toDays
	toMillis
	toMicros
	toZoned
	toSpanMillis
	toSpanMicros
	toCompactJSON
	toBase64
	toBase64URL
	toHex
	toPoint
	toGeometry
)

// workspace holds the values of one event. Returned values stay valid until reset, even if it grows.
type workspace struct {
	values []connect.Value
	bytes  []byte
}

func (w *workspace) reset() {
	clear(w.values) // They borrow from the event.
	w.values, w.bytes = w.values[:0], w.bytes[:0]
}

// take returns n absent values.
func (w *workspace) take(n int) []connect.Value {
	start := len(w.values)
	w.values = slices.Grow(w.values, n)[:start+n]
	return w.values[start:]
}

func (w *workspace) structOf(members ...connect.Value) connect.Value {
	kept := w.take(len(members))
	copy(kept, members)
	return connect.Of(kept...)
}

// keep stores grown, which is w.bytes with data appended, and returns the appended part.
func (w *workspace) keep(grown []byte) []byte {
	added := grown[len(w.bytes):]
	w.bytes = grown
	return added
}

// convert stores from in to, which must be absent.
func (w *workspace) convert(to *connect.Value, col *column, from *change.Value) {
	to.State = from.State
	if from.State != change.Present {
		return
	}
	switch col.conversion {
	case asItIs:
		to.Num, to.Data = from.Num, from.Data
	case toBits:
		to.Data = w.keep(binary.LittleEndian.AppendUint64(w.bytes, from.Num))[:col.size]
	case toDigits:
		to.Data = w.keep(strconv.AppendUint(w.bytes, from.Num, 10))
	case toPlainDecimal:
		to.Data = withoutZerofill(from.Data)
	case toDouble:
		// The text is a valid number that cannot overflow, and ParseFloat does not retain it.
		f, _ := strconv.ParseFloat(unsafe.String(unsafe.SliceData(from.Data), len(from.Data)), 64)
		to.Num = math.Float64bits(f)
	case toDays, toMillis, toMicros, toZoned:
		w.convertDate(to, col, from.Data)
	case toSpanMillis:
		to.Num = uint64(format.SpanMicros(from.Data) / 1000)
	case toSpanMicros:
		to.Num = uint64(format.SpanMicros(from.Data))
	case toCompactJSON:
		to.Data = w.keep(format.AppendCompact(w.bytes, from.Data))
	case toBase64:
		to.Data = w.keep(base64.StdEncoding.AppendEncode(w.bytes, from.Data))
	case toBase64URL:
		to.Data = w.keep(base64.URLEncoding.AppendEncode(w.bytes, from.Data))
	case toHex:
		to.Data = w.keep(hex.AppendEncode(w.bytes, from.Data))
	case toPoint:
		wkb, srid := splitGeometry(from.Data)
		x, y := coordinates(wkb.Data)
		*to = w.structOf(x, y, wkb, srid)
	case toGeometry:
		wkb, srid := splitGeometry(from.Data)
		*to = w.structOf(wkb, srid, connect.Null)
	}
}

func (w *workspace) convertDate(to *connect.Value, col *column, text []byte) {
	days, ok := format.DaysSinceEpoch(text)
	switch {
	case !ok:
		*to = col.undated
	case col.conversion == toDays:
		to.Num = uint64(days)
	case col.conversion == toZoned:
		to.Data = w.keep(append(append(w.bytes, text...), 'Z'))
		to.Data[format.DateLength] = 'T'
	case col.conversion == toMillis:
		to.Num = uint64(days*format.MicrosPerDay/1000 + format.SpanMicros(text[format.DateLength:])/1000)
	default:
		to.Num = uint64(days*format.MicrosPerDay + format.SpanMicros(text[format.DateLength:]))
	}
}

func withoutZerofill(number []byte) []byte {
	for len(number) > 1 && number[0] == '0' && number[1] != '.' {
		number = number[1:]
	}
	return number
}

func splitGeometry(stored []byte) (wkb, srid connect.Value) {
	// Adding a NOT NULL column leaves its existing rows with no bytes at all.
	var prefix [4]byte
	wkb = connect.Data(stored[copy(prefix[:], stored):])
	if prefix == [4]byte{} {
		return wkb, connect.Null
	}
	return wkb, connect.Number(int64(int32(binary.LittleEndian.Uint32(prefix[:]))))
}

// coordinates reads a point. The server stores WKB in little-endian order.
func coordinates(wkb []byte) (x, y connect.Value) {
	var point [16]byte
	copy(point[:], bytes.TrimPrefix(wkb, []byte{1, 1, 0, 0, 0}))
	x, y = connect.Number(0), connect.Number(0)
	x.Num, y.Num = binary.LittleEndian.Uint64(point[:]), binary.LittleEndian.Uint64(point[8:])
	return x, y
}

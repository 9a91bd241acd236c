package binlog

import (
	"encoding/binary"
	"errors"
	"math"
	"math/bits"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/pipeline/internal/binlog/scalar"
)

var (
	errInvalidValue = errors.New("the value is invalid for its type: the event is damaged, or the table's definition is wrong")
	errUnknownLabel = errors.New("the value is not among the labels in the table's definition")
)

// convert sets v from a stored value of the size that f's type requires.
func (d *Decoder) convert(v *change.Value, f *field, stored []byte, diffs bitmap) (err error) {
	if f.compressed {
		if stored, err = inflateColumn(&d.text, stored); err != nil {
			return err
		}
	}
	*v = change.Value{State: change.Present}
	// A case either completes v and returns, or sets text to d.text with the value appended.
	var text []byte
	valid := true
	switch f.conversion {
	case asSigned:
		unused := (64 - 8*uint(len(stored))) & 63
		v.Num = uint64(int64(littleEndian(stored)<<unused) >> unused)
		return nil
	case asUnsigned:
		v.Num = littleEndian(stored)
		return nil
	case asYear:
		if stored[0] != 0 {
			v.Num = 1900 + uint64(stored[0])
		}
		return nil
	case asTwoDigitYear:
		v.Num = uint64(stored[0] % 100)
		return nil
	case asBit:
		v.Num = scalar.BigEndian(stored)
		return nil
	case asFloat:
		v.Num = math.Float64bits(float64(math.Float32frombits(binary.LittleEndian.Uint32(stored))))
		return nil
	case asDouble:
		v.Num = binary.LittleEndian.Uint64(stored)
		return nil
	case asEnum:
		v.Num = littleEndian(stored)
		if v.Num >= uint64(len(f.labels)) {
			return errUnknownLabel
		}
		v.Data = f.labels[v.Num]
		return nil
	case asBytes:
		v.Data = stored
		return nil
	case asGeometry, asVector:
		// A NOT NULL column with no default holds an empty geometry.
		if f.conversion == asVector && len(stored)%4 != 0 || len(stored) > 0 && len(stored) < 4 {
			return errInvalidValue
		}
		v.Data = stored
		return nil
	case asText, asChar:
		v.Data = stored
		if !f.charset.IsUTF8(stored) {
			v.Data = d.keep(f.charset.AppendValue(d.text, stored))
		}
		// Servers drop a CHAR's padding when they log it, but not always all of it.
		for f.conversion == asChar && len(v.Data) > 0 && v.Data[len(v.Data)-1] == ' ' {
			v.Data = v.Data[:len(v.Data)-1]
		}
		return nil
	case asSet:
		if v.Num, valid = SetMembers(littleEndian(stored), len(f.labels)); !valid {
			return errUnknownLabel
		}
		text = appendSet(d.text, f.labels, v.Num)
	case asJSON:
		if text, err = d.appendJSON(f, stored, diffs); err != nil {
			return err
		}
	case asDecimal:
		text, valid = scalar.AppendDecimal(d.text, stored, f.length, f.scale)
	case asDate:
		text, valid = scalar.AppendDate(d.text, stored)
	case asTime:
		text, valid = scalar.AppendTime(d.text, stored, f.scale)
	case asDateTime:
		text, valid = scalar.AppendDateTime(d.text, stored, f.scale)
	case asTimestamp:
		text, valid = scalar.AppendTimestamp(d.text, stored, f.scale)
	case asOldTime:
		text, valid = scalar.AppendOldTime(d.text, stored, f.scale)
	case asOldDateTime:
		text, valid = scalar.AppendOldDateTime(d.text, stored, f.scale)
	case asOldTimestamp:
		text, valid = scalar.AppendOldTimestamp(d.text, stored, f.scale)
	case asBinary, asUUID, asInet4, asInet6:
		valid = len(stored) <= f.length
		if valid {
			text = appendPadded(d.text, f, stored)
		}
	}
	if !valid {
		return errInvalidValue
	}
	v.Data = d.keep(text)
	return nil
}

// keep takes d.text with a value appended and returns that value.
func (d *Decoder) keep(text []byte) []byte {
	start := len(d.text)
	d.text = text
	if text == nil {
		return []byte{}
	}
	return text[start:len(text):len(text)]
}

// SetMembers returns the members of a stored SET, or false if it has more than its
// labels. Given two unknown members outside strict mode, MySQL 5.7 stores the 64th,
// which SELECT ignores unless it has a label.
func SetMembers(stored uint64, labels int) (members uint64, ok bool) {
	if labels < 64 {
		stored &^= 1 << 63
	}
	return stored, bits.Len64(stored) <= labels
}

func appendSet(dst []byte, labels [][]byte, members uint64) []byte {
	for start := len(dst); members != 0; members &= members - 1 {
		if len(dst) > start {
			dst = append(dst, ',')
		}
		dst = append(dst, labels[bits.TrailingZeros64(members)]...)
	}
	return dst
}

var zeros [1024]byte // as long as the longest string of fixed size

// appendPadded appends a value of fixed size, which is logged without its
// trailing zeros.
func appendPadded(dst []byte, f *field, stored []byte) []byte {
	if f.conversion == asBinary {
		return append(append(dst, stored...), zeros[len(stored):f.length]...)
	}
	var whole [16]byte
	copy(whole[:], stored)
	switch f.conversion {
	case asUUID:
		return scalar.AppendUUID(dst, whole)
	case asInet4:
		return scalar.AppendInet4(dst, [4]byte(whole[:]))
	}
	return scalar.AppendInet6(dst, whole)
}

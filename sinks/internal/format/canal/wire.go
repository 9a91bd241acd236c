package canal

import (
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

// field is an open length-delimited protobuf field: the offset of the one byte reserved
// for its length. Measuring first would mean rendering every value twice. Instead,
// close shifts the content if the length needs more than one byte.
type field int

func openField(dst []byte, number protowire.Number) ([]byte, field) {
	dst = append(appendTag(dst, number, protowire.BytesType), 0)
	return dst, field(len(dst) - 1)
}

func (f field) close(dst []byte) []byte {
	length := len(dst) - int(f) - 1
	if length < 0x80 {
		dst[f] = byte(length)
		return dst
	}
	width := protowire.SizeVarint(uint64(length))
	dst = append(dst, "reserved."[:width-1]...)
	copy(dst[int(f)+width:], dst[f+1:])
	protowire.AppendVarint(dst[:f], uint64(length))
	return dst
}

// appendTag takes one byte, because Canal has no field number above 15.
func appendTag(dst []byte, number protowire.Number, kind protowire.Type) []byte {
	return append(dst, byte(protowire.EncodeTag(number, kind)))
}

func appendNumber(dst []byte, number protowire.Number, n uint64) []byte {
	return protowire.AppendVarint(appendTag(dst, number, protowire.VarintType), n)
}

func appendBool(dst []byte, number protowire.Number, b bool) []byte {
	return append(appendTag(dst, number, protowire.VarintType), byte(protowire.EncodeBool(b)))
}

func appendString(dst []byte, number protowire.Number, s string) []byte {
	return protowire.AppendString(appendTag(dst, number, protowire.BytesType), s)
}

func appendPair(dst []byte, number protowire.Number, key, value string) []byte {
	dst, pair := openField(dst, number)
	return pair.close(appendString(appendString(dst, pairKey, key), pairValue, value))
}

func appendGTID(dst []byte, number protowire.Number, gtid change.GTID) []byte {
	dst, text := openField(dst, number)
	return text.close(gtid.Append(dst))
}

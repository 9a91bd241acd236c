package maxwell

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"math/bits"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks/internal/format"
)

// PartitionBy is a value of Maxwell's producer_partition_by.
type PartitionBy uint8

// The values of PartitionBy.
const (
	ByDatabase PartitionBy = iota
	ByTable
	ByPrimaryKey
	ByColumns
)

// Hasher partitions rows as Maxwell's Kafka producer does. It is not safe for concurrent use.
type Hasher struct {
	By PartitionBy
	// Fallback is producer_partition_by_fallback. It replaces ByColumns if the columns give
	// an empty string.
	Fallback PartitionBy
	// Murmur3 is kafka_partition_hash=murmur3.
	Murmur3 bool

	text []byte
}

// Hash returns the number whose remainder by the partition count is Maxwell's
// partition. The image is the row after the change, or before a delete. Only ByColumns
// reads columns; ByPrimaryKey takes table.Key if table.KeyIsPrimary.
//
// Maxwell partitions DDL by table if that is the mode, and by database otherwise.
func (h *Hasher) Hash(table *change.Table, columns []int, image []change.Value) uint32 {
	by, text := h.By, h.text[:0]
	if by == ByColumns {
		text = appendJoined(text, table, columns, image)
		if len(text) == 0 {
			by = h.Fallback
		}
	}
	switch {
	case by == ByDatabase:
		text = append(text, table.Database...)
	case by == ByTable:
		text = append(text, table.Name...)
	case by == ByPrimaryKey && !table.KeyIsPrimary:
		text = append(append(text, table.Database...), table.Name...)
	case by == ByPrimaryKey:
		text = appendJoined(text, table, table.Key, image)
		if len(text) == 0 {
			text = append(text, "None"...)
		}
	}
	h.text = text
	if h.Murmur3 {
		return format.Magnitude(int32(murmur3(text)))
	}
	return format.Magnitude(format.JavaHash(text))
}

// appendJoined appends what Java's toString makes of each of Maxwell's values.
func appendJoined(dst []byte, table *change.Table, columns []int, image []change.Value) []byte {
	for _, i := range columns {
		column, v := &table.Columns[i], &image[i]
		if v.State != change.Present {
			continue
		}
		switch column.Type {
		case change.TinyInt, change.SmallInt, change.MediumInt, change.Int, change.BigInt:
			dst = format.AppendInteger(dst, v.Num, column.Unsigned)
		case change.Year, change.Bit:
			dst = format.AppendInteger(dst, v.Num, true)
		case change.Float:
			dst = format.AppendJavaFloat(dst, v.Float(), 32)
		case change.Double:
			dst = format.AppendJavaFloat(dst, v.Float(), 64)
		case change.Decimal:
			dst = appendDecimal(dst, v.Data)
		case change.Set:
			dst = appendList(dst, column.Labels, v.Num)
		case change.Binary: // Maxwell sees it without its padding
			dst = base64.StdEncoding.AppendEncode(dst, bytes.TrimRight(v.Data, "\x00"))
		case change.VarBinary, change.Blob:
			dst = base64.StdEncoding.AppendEncode(dst, v.Data)
		default:
			dst = append(dst, v.Data...)
		}
	}
	return dst
}

// appendList appends a SET as Java prints a list: [a, b].
func appendList(dst []byte, labels []string, mask uint64) []byte {
	dst = append(dst, '[')
	separator := ""
	for i, label := range labels {
		if mask>>i&1 == 1 {
			dst, separator = append(append(dst, separator...), label...), ", "
		}
	}
	return append(dst, ']')
}

// murmur3 is the 32-bit x86 MurmurHash3 with Maxwell's seed.
func murmur3(data []byte) uint32 {
	scramble := func(k uint32) uint32 { return bits.RotateLeft32(k*0xcc9e2d51, 15) * 0x1b873593 }
	h, rest := uint32(25342), data
	for ; len(rest) >= 4; rest = rest[4:] {
		h = bits.RotateLeft32(h^scramble(binary.LittleEndian.Uint32(rest)), 13)*5 + 0xe6546b64
	}
	var tail [4]byte
	copy(tail[:], rest)
	h ^= scramble(binary.LittleEndian.Uint32(tail[:])) ^ uint32(len(data))
	h = (h ^ h>>16) * 0x85ebca6b
	h = (h ^ h>>13) * 0xc2b2ae35
	return h ^ h>>16
}

// Package avro writes Connect's values as Confluent's AvroConverter does: a zero
// byte, the id that a schema registry gave the schema, and Avro's binary encoding.
package avro

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks/internal/format/connect"
)

// ErrNoTimeOfDay means that a TIME is outside the range of time-millis.
var ErrNoTimeOfDay = errors.New("it is negative or over 24 hours, and Avro's time-millis is a time of day: " +
	"set debezium.time_mode to adaptive_time_microseconds")

// Converter returns a converter for one goroutine. Its subjects are TOPIC-key and TOPIC-value.
func Converter(registry *Registry, topicOf func(change.TableName) string) connect.Converter {
	return func(table change.TableName, part connect.Part, schema *connect.Schema) (connect.Writer, error) {
		text, err := schemaOf(schema)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", table, err)
		}
		var prefix []byte
		return func(dst []byte, v *connect.Value) ([]byte, error) {
			if v.State != change.Present {
				return dst, nil
			}
			// Register a schema only when it is used, so that a keyless table has no key subject.
			if prefix == nil {
				id, err := registry.id(topicOf(table)+"-"+string(part), text)
				if err != nil {
					return nil, err
				}
				prefix, text = binary.BigEndian.AppendUint32([]byte{0}, uint32(id)), ""
			}
			return appendValue(append(dst, prefix...), schema, v)
		}, nil
	}
}

func appendValue(dst []byte, s *connect.Schema, v *connect.Value) ([]byte, error) {
	// A before image with little more than the key, such as a repair's, cannot be written
	// in Avro. It is not needed, because the record's key has the same information.
	isNull := v.State == change.Null || s.Type == connect.Struct && s.Field == "before" && slices.ContainsFunc(v.Members, isAbsent)
	switch {
	case v.State == change.Absent:
		return nil, fmt.Errorf("column %s is missing from the row, which Avro cannot represent: "+
			"set binlog_row_image=FULL, and do not set on_oversize to omit-columns", s.Field)
	case isNull && !s.Optional:
		return nil, fmt.Errorf("column %s is NULL, but is defined as NOT NULL", s.Field)
	case s.Optional && isNull == nullFirst(s):
		dst = binary.AppendVarint(dst, 0)
	case s.Optional:
		dst = binary.AppendVarint(dst, 1)
	}
	if isNull {
		return dst, nil
	}

	var err error
	switch s.Type {
	case connect.Struct:
		for i := 0; i < len(s.Fields) && err == nil; i++ {
			dst, err = appendValue(dst, &s.Fields[i], &v.Members[i])
		}
		return dst, err
	case connect.Array:
		dst = appendBlockLength(dst, len(v.Members))
		for i := 0; i < len(v.Members) && err == nil; i++ {
			dst, err = appendValue(dst, s.Items, &v.Members[i])
		}
		return append(dst, 0), err
	case connect.Floats:
		count := len(v.Data) / 4
		return append(append(appendBlockLength(dst, count), v.Data[:4*count]...), 0), nil
	case connect.String, connect.Bytes:
		return appendBytes(dst, v.Data), nil
	case connect.Decimal:
		var room connect.Unscaled
		return appendBytes(dst, room.Of(v.Data)), nil
	case connect.Boolean:
		return append(dst, byte(min(v.Num, 1))), nil
	case connect.Float32:
		return binary.LittleEndian.AppendUint32(dst, math.Float32bits(float32(math.Float64frombits(v.Num)))), nil
	case connect.Float64:
		return binary.LittleEndian.AppendUint64(dst, v.Num), nil
	case connect.Uint64:
		if v.Num > math.MaxInt64 {
			return nil, fmt.Errorf("the value of column %s is too large for Avro's long: set debezium.bigint_unsigned_mode to precise", s.Field)
		}
	case connect.Int32:
		if !s.InRange(v) {
			return nil, fmt.Errorf("column %s: %w", s.Field, ErrNoTimeOfDay)
		}
	}
	// Go's signed varint is Avro's zigzag.
	return binary.AppendVarint(dst, int64(v.Num)), nil
}

func isAbsent(v connect.Value) bool { return v.State == change.Absent }

func appendBytes(dst, data []byte) []byte {
	return append(binary.AppendVarint(dst, int64(len(data))), data...)
}

// appendBlockLength begins an array's one block. An empty array has only its end.
func appendBlockLength(dst []byte, items int) []byte {
	if items == 0 {
		return dst
	}
	return binary.AppendVarint(dst, int64(items))
}

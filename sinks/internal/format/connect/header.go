package connect

import (
	"time"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

// AppendHeader appends a value as Connect's SimpleHeaderConverter prints it. A
// struct looks like JSON, but its dates have no quotes and few characters are escaped.
func AppendHeader(dst []byte, s *Schema, v *Value) []byte { return appendHeader(dst, s, v, false) }

func appendHeader(dst []byte, s *Schema, v *Value, nested bool) []byte {
	switch {
	case v.State != change.Present:
		return append(dst, "null"...)
	case s.Type == Struct:
		dst = append(dst, '{')
		for i := range s.Fields {
			dst = appendQuoted(separate(dst, i), s.Fields[i].Field)
			dst = appendHeader(append(dst, ':'), &s.Fields[i], &v.Members[i], true)
		}
		return append(dst, '}')
	case s.Type == String && nested:
		return appendQuoted(dst, v.Data)
	case s.Type == String || s.Type == Decimal:
		return append(dst, v.Data...)
	case s.Name == DateName:
		return time.Unix(int64(v.Num)*24*60*60, 0).UTC().AppendFormat(dst, time.DateOnly)
	case s.Name == TimeName:
		return time.UnixMilli(int64(v.Num)).UTC().AppendFormat(dst, "15:04:05.000Z")
	case s.Name == TimestampName:
		return time.UnixMilli(int64(v.Num)).UTC().AppendFormat(dst, "2006-01-02T15:04:05.000Z")
	}
	scalar := node{kind: s.Type}
	return scalar.append(dst, v)
}

func appendQuoted[T string | []byte](dst []byte, text T) []byte {
	dst = append(dst, '"')
	for i := range len(text) {
		if text[i] == '"' || text[i] == '\\' {
			dst = append(dst, '\\')
		}
		dst = append(dst, text[i])
	}
	return append(dst, '"')
}

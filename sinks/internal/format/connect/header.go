package connect

import (
	"encoding/base64"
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
	case s.Type == Bytes && !nested:
		return base64.StdEncoding.AppendEncode(dst, v.Data)
	case s.Name == DateName:
		return appendMoment(dst, int64(v.Num)*millisPerDay)
	case s.Name == TimeName || s.Name == TimestampName:
		return appendMoment(dst, int64(v.Num))
	}
	scalar := node{kind: s.Type}
	return scalar.append(dst, v)
}

const millisPerDay = 24 * 60 * 60 * 1000

// appendMoment chooses the layout by the value and not by its type, as Connect does.
// Unlike Connect, it keeps the date of a time before 1970.
func appendMoment(dst []byte, millis int64) []byte {
	layout := "2006-01-02T15:04:05.000Z"
	if 0 <= millis && millis < millisPerDay {
		layout = "15:04:05.000Z"
	} else if millis%millisPerDay == 0 {
		layout = time.DateOnly
	}
	return time.UnixMilli(millis).UTC().AppendFormat(dst, layout)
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

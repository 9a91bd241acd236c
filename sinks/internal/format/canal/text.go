package canal

import (
	"time"
	"unicode/utf8"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks/internal/format"
)

// appendText appends, in UTF-8, the string that Canal makes of a Present value.
func appendText(dst []byte, t change.Type, unsigned bool, v *change.Value, zone *time.Location) []byte {
	switch t {
	case change.TinyInt, change.SmallInt, change.MediumInt, change.Int, change.BigInt:
		return format.AppendInteger(dst, v.Num, unsigned)
	case change.Year, change.Bit, change.Enum, change.Set:
		if t == change.Year && v.Num == 0 {
			return append(dst, "0000"...)
		}
		return format.AppendInteger(dst, v.Num, true)
	case change.Float:
		return format.AppendJavaFloat(dst, v.Float(), 32)
	case change.Double:
		return format.AppendJavaFloat(dst, v.Float(), 64)
	case change.Vector:
		return format.AppendVector(dst, v.Data, format.AppendJavaFloat)
	case change.Timestamp:
		return appendInZone(dst, v.Data, zone)
	case change.Binary, change.VarBinary, change.Blob, change.Geometry:
		for _, b := range v.Data {
			dst = utf8.AppendRune(dst, rune(b))
		}
		return dst
	}
	return append(dst, v.Data...)
}

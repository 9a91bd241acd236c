package scalar

import (
	"encoding/binary"
	"math"
	"testing"
	"time"
)

// The package's callers test it against real servers. These are the cases that
// no server at hand can write.

func TestEveryDayOfTheUnsignedTimestampRange(t *testing.T) {
	check := func(seconds uint32) {
		got, ok := AppendTimestamp(nil, binary.BigEndian.AppendUint32(nil, seconds), 0)
		if want := time.Unix(int64(seconds), 0).UTC().Format(time.DateTime); !ok || string(got) != want {
			t.Fatalf("%d: got %s, want %s", seconds, got, want)
		}
	}
	for seconds := uint64(1); seconds < math.MaxUint32; seconds += 86399 {
		check(uint32(seconds))
	}
	check(math.MaxUint32)
}

func TestImpossibleValuesAreInvalid(t *testing.T) {
	valid := func(_ []byte, ok bool) bool { return ok }
	for name, ok := range map[string]bool{
		"month 15":              valid(AppendDate(nil, []byte{0xff, 0x01, 0})),
		"negative DATETIME":     valid(AppendDateTime(nil, []byte{0, 0, 0, 0, 0}, 0)),
		"minute 63":             valid(AppendTime(nil, []byte{0x80, 0x0f, 0xc0}, 0)),
		"255 hundredths":        valid(AppendTimestamp(nil, []byte{0, 0, 0, 1, 0xff}, 2)),
		"100 in a DECIMAL(2,0)": valid(AppendDecimal(nil, []byte{0x80 + 100}, 2, 0)),
	} {
		if ok {
			t.Errorf("%s passes", name)
		}
	}
}

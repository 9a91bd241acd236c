package format

import (
	"bytes"
	"encoding/json"
	"fmt"
	"testing"
	"time"
)

func FuzzDates(f *testing.F) {
	for _, text := range []string{"1970-01-01", "0001-01-01", "0069-12-31", "2000-02-29", "1900-02-29", "2021-04-31", "0000-00-00", "1987-06-00", "9999-12-31"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		days, ok := DaysSinceEpoch([]byte(text))
		var year, month, day uint
		if _, err := fmt.Sscanf(text, "%4d-%2d-%2d", &year, &month, &day); err != nil || fmt.Sprintf("%04d-%02d-%02d", year, month, day) != text {
			return
		}
		if want, err := time.Parse(time.DateOnly, text); ok != (err == nil) || ok && days*secondsPerDay != want.Unix() {
			t.Errorf("%s is day %d, %t", text, days, ok)
		}
	})
}

func FuzzSpans(f *testing.F) {
	f.Add(int64(0))
	f.Add(int64(-1))
	f.Add((839*time.Hour - time.Second).Microseconds())
	f.Fuzz(func(t *testing.T, micros int64) {
		micros %= (839 * time.Hour).Microseconds()
		sign, size := "", micros
		if micros < 0 {
			sign, size = "-", -micros
		}
		text := fmt.Appendf(nil, "%s%02d:%02d:%02d.%06d", sign, size/3600e6, size/60e6%60, size/1e6%60, size%1e6)
		if got := SpanMicros(bytes.TrimSuffix(bytes.TrimRight(text, "0"), []byte("."))); got != micros {
			t.Errorf("%s is %d", text, got)
		}
	})
}

func FuzzCompact(f *testing.F) {
	f.Add([]byte(`{"a b": [1, "c\\", " \" "], "d": {}}`))
	f.Fuzz(func(t *testing.T, document []byte) {
		got := AppendCompact(nil, document)
		var want bytes.Buffer
		// The server puts nothing but spaces between tokens.
		if json.Compact(&want, document) == nil && !bytes.ContainsAny(document, "\t\r\n") && !bytes.Equal(got, want.Bytes()) {
			t.Errorf("%s became %s", document, got)
		}
	})
}

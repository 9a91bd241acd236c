package connect

import (
	"encoding/json"
	"math/big"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"
)

var decimalText = regexp.MustCompile(`^-?\d{1,35}(\.\d{1,30})?$`)

func FuzzUnscaled(f *testing.F) {
	nines := strings.Repeat("9", 35) + "." + strings.Repeat("9", 30)
	for _, text := range []string{"0", "-0.00", "1.27", "1.28", "-1.28", "-1.29", "-256", "18446744073709551615", "-18446744073709551616", nines, "-" + nines} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		data := new(Unscaled).Of([]byte(text))
		if !decimalText.MatchString(text) {
			return
		}
		want, _ := new(big.Int).SetString(strings.Replace(text, ".", "", 1), 10)
		got, magnitude := new(big.Int).SetBytes(data), want
		if data[0] >= 0x80 {
			got.Sub(got, new(big.Int).Lsh(big.NewInt(1), uint(8*len(data))))
			magnitude = new(big.Int).Not(want)
		}
		if got.Cmp(want) != 0 || len(data) != magnitude.BitLen()/8+1 {
			t.Errorf("%s is %x", text, data)
		}
	})
}

func FuzzString(f *testing.F) {
	for _, text := range []string{"", "plain", "\x00\x1f\b\t\n\f\r\"\\/\x7f", "é猫🦊x", "\xf0\x9f"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var got string
		written := AppendString(nil, []byte(text))
		if err := json.Unmarshal(written, &got); err != nil || utf8.ValidString(text) && got != text {
			t.Errorf("%q is %s: %v", text, written, err)
		}
	})
}

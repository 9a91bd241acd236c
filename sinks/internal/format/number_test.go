package format

import (
	"encoding/json"
	"math"
	"strconv"
	"testing"
)

func FuzzFloats(f *testing.F) {
	for _, seed := range []float64{0, math.Copysign(0, -1), 0.1, -1e-6, 1e-7, 1e-10, 1e20, 1e21, 5e-324, math.MaxFloat64, math.NaN(), math.Inf(-1)} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, number float64) {
		for size, typed := range map[int]any{32: float32(number), 64: number} {
			want, err := json.Marshal(typed)
			if err != nil {
				want = []byte("null")
			}
			exact := rounded(number, size)
			if got := AppendFloat(nil, exact, size); string(got) != string(want) {
				t.Errorf("got %s, want %s", got, want)
			}
			java := string(AppendJavaFloat(nil, exact, size))
			if back, err := strconv.ParseFloat(java, size); err != nil || back != exact && !math.IsNaN(exact) {
				t.Errorf("%s does not read back as %v", java, exact)
			}
		}
	})
}

// The expected texts are Java's.
func TestAppendJavaFloat(t *testing.T) {
	for size, texts := range map[int][]string{
		32: {"0.1", "0.001", "9.999999E-4", "1.6777216E7", "3.4028235E38", "1.4E-45"},
		64: {
			"0.0", "-0.0", "1.0", "100.0", "0.001", "1.0E-4", "-1.234E-5", "9999999.0", "1.0E7", "1.0E100",
			"0.30000000000000004", "1.7976931348623157E308", "4.9E-324", "NaN", "Infinity", "-Infinity",
		},
	} {
		for _, want := range texts {
			number, err := strconv.ParseFloat(want, size)
			if got := AppendJavaFloat([]byte("0.e"), number, size); err != nil || string(got) != "0.e"+want {
				t.Errorf("got %s, want %s (%v)", got[3:], want, err)
			}
		}
	}
}

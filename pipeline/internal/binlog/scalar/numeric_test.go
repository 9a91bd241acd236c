package scalar

import (
	"encoding/binary"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"
)

func TestSmallDecimalsMatchTheirText(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for precision := 1; precision <= 20; precision++ {
		for scale := range precision + 1 {
			small, ok := NewSmallDecimal(precision, scale)
			for round := 0; ok && round < 500; round++ {
				stored, sign := make([]byte, DecimalSize(precision, scale)), byte(round%2*0xff)
				for i := range stored {
					stored[i] = byte(random.Uint32())>>random.IntN(12) ^ sign
				}
				stored[0] ^= 0x80
				want, valid := AppendDecimal(nil, stored, precision, scale)
				got, textOK := small.Append(nil, stored)
				unscaled, numberOK := small.Unscaled(stored)
				digits, _ := strconv.ParseInt(strings.Replace(string(want), ".", "", 1), 10, 64)
				if textOK != valid || numberOK != valid || valid && (string(got) != string(want) || unscaled != digits) {
					t.Fatalf("DECIMAL(%d,%d) %x gives %s and %d, want %s, valid %t", precision, scale, stored, got, unscaled, want, valid)
				}
			}
		}
	}
}

func TestDaysOfEveryDate(t *testing.T) {
	var stored [4]byte
	for n := range uint32(10001 << 9) {
		binary.LittleEndian.PutUint32(stored[:], n)
		days, ok := DateDays(stored[:3])
		year, month, day := int(n>>9), time.Month(n>>5&15), int(n&31)
		date := time.Date(year, month, day, 0, 0, 0, 0, time.UTC)
		ordinary := year >= 1 && year <= 9999 && date.Month() == month && (month != time.February || day != 29)
		if ok != ordinary || ok && days*86400 != date.Unix() {
			t.Fatalf("%d-%d-%d gives %d, %t", year, month, day, days, ok)
		}
	}
}

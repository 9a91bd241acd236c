package jsontext

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"
)

func TestIntegers(t *testing.T) {
	numbers := []uint64{math.MaxUint64, math.MaxInt64, 1 << 63}
	for power := uint64(1); power <= 1e18; power *= 10 {
		numbers = append(numbers, power-1, power, 10*power-1, 10*power)
	}
	random := rand.New(rand.NewPCG(1, 2))
	for n := range uint64(10000) { // each half of eight digits is split on its own
		numbers = append(numbers, n, n*10001, random.Uint64()>>random.IntN(64))
	}
	for _, n := range numbers {
		if got := AppendUint([]byte("x"), n); string(got) != "x"+strconv.FormatUint(n, 10) {
			t.Fatalf("%d is written as %s", n, got)
		}
		if got := AppendInt(nil, -int64(n)); string(got) != strconv.FormatInt(-int64(n), 10) {
			t.Fatalf("%d is written as %s", -int64(n), got)
		}
		width := 1 + int(n%8)
		if got := AppendPadded(nil, uint32(n%1e8), width); string(got) != fmt.Sprintf("%08d", n%1e8)[8-width:] {
			t.Fatalf("%d digits of %d are written as %s", width, n%1e8, got)
		}
	}
}

func checkText(t *testing.T, text []byte) {
	want, wantTraits := []byte("x"), Traits(0)
	for _, b := range text {
		if b >= utf8.RuneSelf {
			want, wantTraits = append(want, b), wantTraits|NonASCII
			continue
		}
		quoted, _ := json.Marshal(string(b))
		switch {
		case strings.IndexByte("<>&", b) >= 0: // package json escapes these for HTML
			quoted = []byte{'"', b, '"'}
		case bytes.HasPrefix(quoted, []byte(`"\u`)):
			wantTraits |= control
		}
		want = append(want, quoted[1:len(quoted)-1]...)
	}
	var got []byte
	var traits Traits
	for _, room := range []int{0, len(text) + 8} {
		got, traits = AppendEscaped(append(make([]byte, 0, 1+room), 'x'), text)
		if !bytes.Equal(got, want) || traits != wantTraits {
			t.Fatalf("%q is written as %q with traits %b", text, got, traits)
		}
	}
	astral := slices.ContainsFunc(text, func(b byte) bool { return b >= 0xF0 })
	if traits.DifferInJackson(text) != (astral || traits&control != 0) {
		t.Fatalf("DifferInJackson is wrong about %q", text)
	}
	if got := AppendBase64([]byte("x"), text); string(got) != `x"`+base64.StdEncoding.EncodeToString(text)+`"` {
		t.Fatalf("the base64 of %q is written as %s", text, got)
	}
}

func TestEachByteInEachPlace(t *testing.T) {
	for _, size := range []int{1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 33, 70} {
		for place := range size {
			for b := range 256 {
				text := bytes.Repeat([]byte("a"), size)
				text[place] = byte(b)
				checkText(t, text)
			}
		}
	}
}

func TestRandomBytesOfEachLength(t *testing.T) {
	random := rand.NewChaCha8([32]byte{})
	for size := range 400 {
		text := make([]byte, size)
		_, _ = random.Read(text)
		checkText(t, text)
	}
}

func FuzzText(f *testing.F) {
	f.Add([]byte("a \"quoted\"\tMüller \x1f😀, long enough for the vector instructions"))
	f.Fuzz(checkText)
}

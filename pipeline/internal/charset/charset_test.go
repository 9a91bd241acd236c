package charset

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"unicode/utf16"
	"unicode/utf8"
)

const digestFile = "testdata/digests.txt"

// everyCode returns all of a set's codes in a row, except surrogates.
func everyCode(c *Charset) (codes []byte) {
	if t, ok := c.codec.(*table); ok {
		for _, shape := range t.shapes {
			p := newPlane(shape, nil)
			for n := range p.size {
				codes = p.appendCode(codes, n)
			}
		}
		return codes
	}
	last := utf8.MaxRune
	if c.Name == "ucs2" || c.Name == "utf8mb3" {
		last = 0xFFFF
	}
	var order binary.AppendByteOrder = binary.BigEndian
	if c.Name == "utf16le" {
		order = binary.LittleEndian
	}
	var units [2]uint16
	for r := range last + 1 {
		switch {
		case utf16.IsSurrogate(r):
		case c.Name == "utf32":
			codes = order.AppendUint32(codes, uint32(r))
		case c.Name == "ucs2" || c.Name == "utf16" || c.Name == "utf16le":
			for _, unit := range utf16.AppendRune(units[:0], r) {
				codes = order.AppendUint16(codes, unit)
			}
		default:
			codes = utf8.AppendRune(codes, r)
		}
	}
	return codes
}

func digest(text []byte) string { return fmt.Sprintf("%x", sha256.Sum256(text)) }

func TestEveryCodeConvertsAsRecorded(t *testing.T) {
	if *update {
		t.Skip("the data is being replaced")
	}
	recorded, err := os.ReadFile(digestFile)
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range All() {
		got := c.AppendUTF8(nil, everyCode(c))
		if !utf8.Valid(got) {
			t.Errorf("%s: the result is not UTF-8", c.Name)
		}
		if !bytes.Contains(recorded, fmt.Appendf(nil, "\n%s %s\n", c.Name, digest(got))) {
			t.Errorf("%s: some code converts otherwise than on the servers; -servers shows which", c.Name)
		}
	}
}

func TestOddCodes(t *testing.T) {
	for _, test := range []struct{ set, code, want string }{
		{"latin1", "80819DE9", "€\u0081\u009dé"},
		{"ascii", "41FF42", "A?B"},
		{"swe7", "5B7B7F", "Ää?"},
		{"sjis", "5C815F8541", `\\?`},
		{"gb18030", "903081308431A530", "\U00010000?"},
		// Bytes that start no code, as MariaDB converts them.
		{"sjis", "41812042", "A? B"},
		{"sjis", "4181", "A?"},
		{"big5", "FAFE41", "??A"},
		{"binary", "41FF42", "A?B"},
		{"utf8mb3", "41F09F988042", "A????B"},
		{"utf16", "D8000041", "?\x00?"},
		{"utf32", "00110000", "????"},
		// Surrogates, of which no server makes UTF-8.
		{"utf8mb4", "41EDA08042", "A\uFFFDB"},
		{"ucs2", "D83DDE00", "\uFFFD\uFFFD"},
		{"utf32", "0000D800", "\uFFFD"},
	} {
		if got := Lookup(test.set).AppendUTF8(nil, must(hex.DecodeString(test.code))); string(got) != test.want {
			t.Errorf("%s %s: got %q, want %q", test.set, test.code, got, test.want)
		}
	}
}

func TestIsUTF8(t *testing.T) {
	for _, test := range []struct {
		set, text string
		want      bool
	}{
		{"latin1", "more than one word", true},
		{"latin1", "more than one wörd", false},
		{"gbk", "plain", true},
		{"swe7", "[", false},
		{"ucs2", "\x00A", false},
		{"ucs2", "", true},
		{"utf8mb3", "Müller", true},
		{"utf8mb3", "😀", false},
		{"utf8mb4", "😀", true},
		{"utf8mb4", "\xED\xA0\x80", false},
	} {
		if got := Lookup(test.set).IsUTF8([]byte(test.text)); got != test.want {
			t.Errorf("%s %q: got %v", test.set, test.text, got)
		}
	}
}

func TestLookups(t *testing.T) {
	for i, test := range []struct {
		got  *Charset
		want string
	}{
		{Lookup("LATIN1"), "latin1"},
		{Lookup("Utf8"), "utf8mb3"},
		{Lookup("latin"), ""},
		{Lookup(""), ""},
		{ByCollationName("UTF8_general_ci"), "utf8mb3"},
		{ByCollationName("utf16le_bin"), "utf16le"},
		{ByCollationName("binary"), "binary"},
		{ByCollationName("binary_ci"), ""},
		{ByCollationName("latin1"), ""},
		{ByCollationName("uca1400_ai_ci"), ""},
		{ByCollationID(8, false), "latin1"},
		{ByCollationID(63, true), "binary"},
		{ByCollationID(248, false), "gb18030"},
		{ByCollationID(248, true), ""},
		{ByCollationID(255, false), "utf8mb4"},
		{ByCollationID(255, true), "utf8mb4"},
		{ByCollationID(2304, true), "utf8mb4"},
		{ByCollationID(2304, false), ""},
		{ByCollationID(0, false), ""},
	} {
		if got := nameOf(test.got); got != test.want {
			t.Errorf("case %d: got %q, want %q", i, got, test.want)
		}
	}
}

func nameOf(c *Charset) string {
	if c == nil {
		return ""
	}
	return c.Name
}

func TestFirstUseIsSafeForConcurrentUse(t *testing.T) {
	gbk := Lookup("gbk").codec.(*table)
	fresh := tabular(gbk.name, gbk.base, gbk.shapes...)
	var group sync.WaitGroup
	for range 4 {
		group.Go(func() {
			if got := fresh.AppendUTF8(nil, []byte("\xD6\xD0")); string(got) != "中" {
				t.Errorf("got %q", got)
			}
		})
	}
	group.Wait()
}

func TestNoAllocations(t *testing.T) {
	src, dst := []byte("text \xB0\xA1\x81\x30\x81\x30\xFF"), make([]byte, 0, 64)
	for _, c := range All() {
		if n := testing.AllocsPerRun(5, func() {
			c.IsUTF8(src)
			c.AppendUTF8(dst, src)
			c.AppendValue(dst, src)
			Lookup(c.Name)
			ByCollationID(255, true)
			ByCollationName("LATIN1_BIN")
		}); n != 0 {
			t.Errorf("%s: %v allocations", c.Name, n)
		}
	}
}

func FuzzAppendUTF8(f *testing.F) {
	f.Add([]byte("more than one word"))
	f.Add([]byte("\x81\x30\x81\x30\x8F\xA1\xED\xA0\x80\xD8\x00\xF0\x9F\x98\x80"))
	f.Fuzz(func(t *testing.T, src []byte) {
		for _, c := range all {
			got, kept := bytes.CutPrefix(c.AppendUTF8([]byte("kept"), src), []byte("kept"))
			if !kept || !utf8.Valid(got) || c.IsUTF8(src) && !bytes.Equal(got, src) {
				t.Errorf("%s: %q became %q", c.Name, src, got)
			}
			if value := c.AppendValue(nil, src); !utf8.Valid(value) || !bytes.HasPrefix(got, value) {
				t.Errorf("%s: %q became %q, but %q as a value", c.Name, src, got, value)
			}
		}
	})
}

func BenchmarkAppendUTF8(b *testing.B) {
	for _, test := range [][2]string{
		{"utf8mb4", "12 Müller Street, "}, {"utf8mb3", "12 Müller Street, "}, {"latin1", "12 M\xFCller Street, "},
		{"gbk", "\xD6\xD0\xCE\xC4"}, {"utf16", "\x00A\x4E\x2D"},
	} {
		b.Run(test[0], func(b *testing.B) {
			c, src := Lookup(test[0]), []byte(strings.Repeat(test[1], 16))
			dst := c.AppendUTF8(nil, src)
			b.SetBytes(int64(len(src)))
			for b.Loop() {
				dst = c.AppendUTF8(dst[:0], src)
			}
		})
	}
}

package format

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"
)

// reference is encoding/json's string, less its escapes for JavaScript's sake.
func reference(t *testing.T, text string) string {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(text); err != nil {
		t.Fatal(err)
	}
	return javaScriptEscapes.Replace(strings.TrimSuffix(out.String(), "\n"))
}

var javaScriptEscapes = strings.NewReplacer(`\\`, `\\`, `\u2028`, "\u2028", `\u2029`, "\u2029")

func checkStrings(t *testing.T, text string) {
	if got, want := AppendString([]byte("kept"), text), "kept"+reference(t, strings.ToValidUTF8(text, "\uFFFD")); string(got) != want {
		t.Errorf("AppendString(%q) = %s, want %s", text, got, want)
	}
	var latin1 []byte
	for _, b := range []byte(text) {
		latin1 = utf8.AppendRune(latin1, rune(b))
	}
	if got, want := AppendLatin1([]byte("kept"), []byte(text)), "kept"+reference(t, string(latin1)); string(got) != want {
		t.Errorf("AppendLatin1(%q) = %s, want %s", text, got, want)
	}
}

func TestEachCharacterInEachPlace(t *testing.T) {
	for r := range rune(256) {
		for length := range 18 {
			for place := range length + 1 {
				// The filler is one above a character that needs an escape, so a borrow marks it.
				checkStrings(t, strings.Repeat("#", place)+string(r)+strings.Repeat("#", length-place))
			}
		}
	}
}

func FuzzStrings(f *testing.F) {
	for _, seed := range []string{"", `{"a": "b\\c", "d": 1}`, "tab\tand\nline\u2028\\u2028", "Müller 😀 <&>\x7f", "\xff\x00 not UTF-8"} {
		f.Add(seed)
	}
	f.Fuzz(checkStrings)
}

func BenchmarkAppendText(b *testing.B) {
	for _, test := range [][2]string{
		{"plain", "leave at the front door please call before delivery"},
		{"document", `{"n": 512, "ch": "store", "gift": false}`},
	} {
		b.Run(test[0], func(b *testing.B) {
			var dst []byte
			text := []byte(test[1])
			b.SetBytes(int64(len(text)))
			for b.Loop() {
				dst = AppendText(dst[:0], text)
			}
		})
	}
}

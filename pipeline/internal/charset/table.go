package charset

import (
	_ "embed"
	"encoding/hex"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"golang.org/x/text/encoding"
)

// corrections holds where the servers depart from each set's base. A line is a
// set's name and runs in hexadecimal: CODE=RUNE for one code, CODE=RUNE+N for N
// codes with rising runes, and CODE=RUNE*N for N codes with the same one.
//
//go:embed tables.txt
var corrections string

// table is the codec of a non-Unicode character set.
type table struct {
	name   string
	base   encoding.Encoding // the nearest that x/text has, or nil
	shapes []string          // of the planes, shortest first

	once       sync.Once
	planes     []*plane
	keepsASCII bool // true for all except swe7
}

func eightBit(name string, base encoding.Encoding) *Charset { return tabular(name, base, "00-FF") }

func tabular(name string, base encoding.Encoding, shapes ...string) *Charset {
	longest := strings.Count(shapes[len(shapes)-1], " ") + 1
	return &Charset{name, longest, &table{name: name, base: base, shapes: shapes}}
}

func (t *table) load() {
	for _, shape := range t.shapes {
		t.planes = append(t.planes, newPlane(shape, t.base))
	}
	for words := range records(corrections, t.name) {
		for _, word := range words {
			t.correct(word)
		}
	}
	t.keepsASCII = true
	for b, r := range t.planes[0].runes[:utf8.RuneSelf] {
		t.keepsASCII = t.keepsASCII && r == rune(b)
	}
}

func (t *table) correct(word string) {
	code, target, _ := strings.Cut(word, "=")
	r := run{count: 1}
	if i := strings.IndexAny(target, "+*"); i >= 0 {
		if target[i] == '+' {
			r.step = 1
		}
		target, r.count = target[:i], number(target[i+1:], 16)
	}
	r.rune = rune(number(target, 16))
	p, first := t.find(must(hex.DecodeString(code)))
	r.first = first
	p.correct(r)
}

// find returns the plane and the number of the code that src starts with, or nil.
func (t *table) find(src []byte) (*plane, int) {
	for _, p := range t.planes {
		if n := p.number(src); n >= 0 {
			return p, n
		}
	}
	return nil, 0
}

func (t *table) isUTF8(src []byte) bool {
	t.once.Do(t.load)
	return len(src) == 0 || t.keepsASCII && asciiPrefix(src) == len(src)
}

func (t *table) appendWhole(dst, src []byte) (_, cut []byte) {
	t.once.Do(t.load)
	for len(src) > 0 {
		if src[0] < utf8.RuneSelf && t.keepsASCII {
			n := asciiPrefix(src)
			dst, src = append(dst, src[:n]...), src[n:]
		} else if p, n := t.find(src); p != nil {
			dst, src = utf8.AppendRune(dst, p.rune(n)), src[len(p.places):]
		} else if slices.ContainsFunc(t.planes, func(p *plane) bool { return p.continues(src) }) {
			break
		} else {
			dst, src = append(dst, unknown), src[1:]
		}
	}
	return dst, src
}

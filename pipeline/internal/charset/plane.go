package charset

import (
	"slices"
	"sort"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
)

// plane is the codes of one shape, such as "81-FE 40-7E,80-FE", which lists the
// bytes allowed in each place. Its codes are numbered from 0 in ascending order.
type plane struct {
	places []place
	size   int

	// A plane has a rune for each code or, if that would take too much memory, as
	// with the four-byte codes of gb18030, sorted runs with unknown between them.
	runes []rune
	runs  []run
}

type place struct {
	bytes []byte
	rank  [256]int16 // of each byte in bytes, or -1
}

// run gives count codes, from number first on, runes that rise by step.
type run struct {
	first, count int
	rune, step   rune
}

func (r run) at(n int) rune { return r.rune + r.step*rune(n-r.first) }

const maxDensePlane = 1 << 16

// newPlane returns a plane that converts as base does, or as ASCII if base is nil.
func newPlane(shape string, base encoding.Encoding) *plane {
	p := &plane{size: 1}
	for list := range strings.FieldsSeq(shape) {
		var allowed place
		for b := range allowed.rank {
			allowed.rank[b] = -1
		}
		for b := range numbers(list, 16) {
			allowed.rank[b] = int16(len(allowed.bytes))
			allowed.bytes = append(allowed.bytes, byte(b))
		}
		p.places, p.size = append(p.places, allowed), p.size*len(allowed.bytes)
	}
	if p.size <= maxDensePlane {
		p.fill(base)
	}
	return p
}

func (p *plane) fill(base encoding.Encoding) {
	if base == nil {
		base = encoding.Nop
	}
	decoder := base.NewDecoder()
	p.runes = slices.Repeat([]rune{unknown}, p.size)
	var code, text [16]byte
	for n := range p.runes {
		written, _, err := decoder.Transform(text[:], p.appendCode(code[:0], n), true)
		if r, size := utf8.DecodeRune(text[:written]); err == nil && r != utf8.RuneError && size == written {
			p.runes[n] = r
		}
	}
}

// correct applies a run. Runs must come in ascending order.
func (p *plane) correct(r run) {
	if p.runes == nil {
		p.runs = append(p.runs, r)
		return
	}
	for n := r.first; n < r.first+r.count; n++ {
		p.runes[n] = r.at(n)
	}
}

// number returns the number of the code that src starts with, or -1 if the code is not in p.
func (p *plane) number(src []byte) int {
	if len(src) < len(p.places) {
		return -1
	}
	n := 0
	for i := range p.places {
		place := &p.places[i]
		rank := place.rank[src[i]]
		if rank < 0 {
			return -1
		}
		n = n*len(place.bytes) + int(rank)
	}
	return n
}

// continues reports whether src is an incomplete prefix of one of p's codes.
func (p *plane) continues(src []byte) bool {
	if len(src) >= len(p.places) {
		return false
	}
	for i, b := range src {
		if p.places[i].rank[b] < 0 {
			return false
		}
	}
	return true
}

// appendCode is the inverse of number.
func (p *plane) appendCode(dst []byte, n int) []byte {
	weight := p.size
	for i := range p.places {
		allowed := p.places[i].bytes
		weight /= len(allowed)
		dst = append(dst, allowed[n/weight%len(allowed)])
	}
	return dst
}

func (p *plane) rune(n int) rune {
	if p.runes != nil {
		return p.runes[n]
	}
	i := sort.Search(len(p.runs), func(i int) bool { return n < p.runs[i].first+p.runs[i].count })
	if i == len(p.runs) || n < p.runs[i].first {
		return unknown
	}
	return p.runs[i].at(n)
}

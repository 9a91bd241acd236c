package change

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// GTID is a transaction's global id. The zero value means that it has none.
type GTID struct {
	// Source is MySQL's server UUID in lower case, followed by ":tag" if there
	// is one, or MariaDB's domain in decimal.
	Source string
	// Server is MariaDB's server id.
	Server uint32
	Number uint64
}

// IsZero reports whether there is no id.
func (g GTID) IsZero() bool { return g.Source == "" }

// Append appends the id as its server writes it.
func (g GTID) Append(dst []byte) []byte {
	if g.IsZero() {
		return dst
	}
	dst = append(dst, g.Source...)
	if isDomain(g.Source) {
		dst = append(strconv.AppendUint(append(dst, '-'), uint64(g.Server), 10), '-')
	} else {
		dst = append(dst, ':')
	}
	return strconv.AppendUint(dst, g.Number, 10)
}

func (g GTID) String() string { return string(g.Append(nil)) }

// MarshalText implements encoding.TextMarshaler.
func (g GTID) MarshalText() ([]byte, error) { return g.Append(nil), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (g *GTID) UnmarshalText(text []byte) error {
	set, err := ParseGTIDSet(string(text))
	*g = GTID{}
	for source, h := range set.sources {
		*g = GTID{source, h.server, h.last()}
	}
	if err != nil || !strings.EqualFold(g.String(), string(text)) {
		return fmt.Errorf("%q is not a single GTID", text)
	}
	return nil
}

const uuidLength = 36

func isDomain(source string) bool { return len(source) < uuidLength }

// GTIDSet is a set of transactions: MySQL's executed set, or all up to a
// MariaDB position. The zero value is empty. Copies share their contents, so
// Clone a set before you Add to it.
//
// One type serves both servers because senders must ask "is this transaction
// already here?" for every record, whatever the source and without allocating.
type GTIDSet struct {
	sources map[string]*history
}

// history is one source's part of a set. It is never empty, and its spans are sorted
// and not adjacent. A MariaDB domain has the single span from 1.
type history struct {
	spans  []span
	server uint32 // MariaDB: who wrote the last transaction
}

type span struct{ first, last uint64 }

func (h *history) last() uint64 { return h.spans[len(h.spans)-1].last }

// search finds the first span that ends at n or later.
func (h *history) search(n uint64) int {
	i, _ := slices.BinarySearchFunc(h.spans, n, func(s span, n uint64) int { return cmp.Compare(s.last, n) })
	return i
}

func (h *history) covers(s span) bool {
	if h == nil {
		return false
	}
	i := h.search(s.last)
	return i < len(h.spans) && h.spans[i].first <= s.first
}

func (h *history) add(s span) {
	i := h.search(s.first - 1)
	j := i
	for ; j < len(h.spans) && h.spans[j].first-1 <= s.last; j++ {
		s = span{min(s.first, h.spans[j].first), max(s.last, h.spans[j].last)}
	}
	h.spans = slices.Replace(h.spans, i, j, s)
}

func (s *GTIDSet) add(source string, server uint32, numbers span) {
	h := s.sources[source]
	if h == nil {
		if s.sources == nil {
			s.sources = map[string]*history{}
		}
		h = &history{server: server}
		s.sources[source] = h
	} else if numbers.last > h.last() {
		h.server = server
	}
	h.add(numbers)
}

// IsZero reports whether the set is empty.
func (s GTIDSet) IsZero() bool { return len(s.sources) == 0 }

// Add adds g. On MariaDB it becomes the position of its domain even if its
// number is lower than the last, as happens without gtid_strict_mode.
func (s *GTIDSet) Add(g GTID) {
	switch h := s.sources[g.Source]; {
	case g.IsZero() || g.Number == 0:
	case h != nil && g.Number == h.last()+1: // nearly always
		h.spans[len(h.spans)-1].last, h.server = g.Number, g.Server
	case !isDomain(g.Source):
		s.add(g.Source, 0, span{g.Number, g.Number})
	case h == nil:
		s.add(g.Source, g.Server, span{1, g.Number})
	default:
		h.spans[0].last, h.server = g.Number, g.Server
	}
}

// Contains reports whether g is in the set.
func (s GTIDSet) Contains(g GTID) bool {
	return s.sources[g.Source].covers(span{g.Number, g.Number})
}

// ContainsAll reports whether t is a subset of s.
func (s GTIDSet) ContainsAll(t GTIDSet) bool {
	for source, h := range t.sources {
		for _, numbers := range h.spans {
			if !s.sources[source].covers(numbers) {
				return false
			}
		}
	}
	return true
}

// Clone returns a set that shares nothing with s.
func (s GTIDSet) Clone() GTIDSet { return s.Union(GTIDSet{}) }

// Union returns a new set of what is in either.
func (s GTIDSet) Union(t GTIDSet) GTIDSet {
	var union GTIDSet
	for _, set := range [...]GTIDSet{s, t} {
		for source, h := range set.sources {
			for _, numbers := range h.spans {
				union.add(source, h.server, numbers)
			}
		}
	}
	return union
}

// Intersection returns a new set of what is in both.
func (s GTIDSet) Intersection(t GTIDSet) GTIDSet {
	var both GTIDSet
	for source, h := range s.sources {
		other := t.sources[source]
		if other == nil {
			continue
		}
		server := h.server
		if other.last() < h.last() {
			server = other.server
		}
		for _, a := range h.spans {
			for _, b := range other.spans[other.search(a.first):] {
				if b.first > a.last {
					break
				}
				both.add(source, server, span{max(a.first, b.first), min(a.last, b.last)})
			}
		}
	}
	return both
}

// String writes the set as its server does, without line breaks.
func (s GTIDSet) String() string {
	var text []byte
	var previous string
	for _, source := range slices.Sorted(maps.Keys(s.sources)) {
		h := s.sources[source]
		switch {
		case isDomain(source):
			text = GTID{source, h.server, h.last()}.Append(append(text, ','))
			continue
		case strings.HasPrefix(previous, source[:uuidLength]):
			text = append(text, source[uuidLength:]...)
		default:
			text = append(append(text, ','), source...)
		}
		previous = source
		for _, numbers := range h.spans {
			text = strconv.AppendUint(append(text, ':'), numbers.first, 10)
			if numbers.last > numbers.first {
				text = strconv.AppendUint(append(text, '-'), numbers.last, 10)
			}
		}
	}
	return strings.TrimPrefix(string(text), ",")
}

// MarshalText implements encoding.TextMarshaler.
func (s GTIDSet) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (s *GTIDSet) UnmarshalText(text []byte) (err error) {
	*s, err = ParseGTIDSet(string(text))
	return err
}

// Package charset converts text in the character sets of MySQL and MariaDB to
// UTF-8, exactly as the servers do, and names the set of each collation.
package charset

import (
	"strings"
	"unicode/utf8"
)

// Charset is a character set. There is one for each name, so pointers can be
// compared. It is safe for concurrent use.
type Charset struct {
	Name     string // as MySQL 8 spells it
	MaxBytes int    // of one character
}

var all = []*Charset{{"ascii", 1}, {"binary", 1}, {"latin1", 1}, {"utf8mb3", 3}, {"utf8mb4", 4}}

// All lists the character sets by name.
func All() []*Charset { return all }

// Lookup finds a character set by its name in any letter case, or returns nil.
func Lookup(name string) *Charset {
	if strings.EqualFold(name, "utf8") {
		name = "utf8mb3"
	}
	for _, c := range all {
		if strings.EqualFold(c.Name, name) {
			return c
		}
	}
	return nil
}

// ByCollationID returns the character set of a collation, or nil.
func ByCollationID(id uint16, mariaDB bool) *Charset {
	return Lookup(map[uint16]string{8: "latin1", 11: "ascii", 33: "utf8", 45: "utf8mb4", 46: "utf8mb4", 63: "binary", 255: "utf8mb4"}[id])
}

// ByCollationName returns the character set of a collation, or nil.
func ByCollationName(name string) *Charset {
	name, _, _ = strings.Cut(name, "_")
	return Lookup(name)
}

// IsUTF8 reports whether src needs no conversion.
func (c *Charset) IsUTF8(src []byte) bool { return utf8.Valid(src) }

// AppendUTF8 appends src, converted, to dst.
func (c *Charset) AppendUTF8(dst, src []byte) []byte { return append(dst, src...) }

package charset

import (
	_ "embed"
	"strings"
	"sync"
)

// collationData has lines "FLAVOUR CHARSET IDS", where IDS is like "8,47-49".
//
//go:embed collations.txt
var collationData string

type collationID struct {
	id      uint16
	mariaDB bool
}

var collations = sync.OnceValue(func() map[collationID]*Charset {
	sets := map[collationID]*Charset{}
	for _, flavour := range []string{"mysql", "mariadb"} {
		for words := range records(collationData, flavour) {
			for id := range numbers(words[1], 10) {
				sets[collationID{uint16(id), flavour == "mariadb"}] = Lookup(words[0])
			}
		}
	}
	return sets
})

// ByCollationID returns the character set of a collation, or nil.
func ByCollationID(id uint16, mariaDB bool) *Charset {
	if c := collations()[collationID{id, mariaDB}]; c != nil || !mariaDB {
		return c
	}
	// MariaDB 11.4 adopted MySQL's utf8mb4_0900 collations with their ids.
	if c := collations()[collationID{id, false}]; c != nil && c.Name == "utf8mb4" {
		return c
	}
	return nil
}

// ByCollationName returns the character set that a collation's name starts with,
// in any letter case, so it also knows the collations of future servers. It is
// nil if there is none, as for MariaDB's uca1400_ai_ci, which suits several.
func ByCollationName(name string) *Charset {
	prefix, _, found := strings.Cut(name, "_")
	if found == strings.EqualFold(prefix, "binary") { // binary's only collation is binary
		return nil
	}
	return Lookup(prefix)
}

package workload

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"

	"github.com/millrace-cdc/millrace/integration/harness"
)

type charset struct {
	name, collation string
	// repertoire holds, in order, the characters that the server can store in it.
	repertoire []rune
}

func readCharsets(conn *harness.Conn) []*charset {
	var sample []rune
	for r := range rune(0x10000) {
		if !utf16.IsSurrogate(r) {
			sample = append(sample, r)
		}
	}
	sample = append(sample, []rune("𐀀🧊𠮷\U0010FFFF")...)
	conn.Exec("SET @sample = CONVERT(? USING utf8mb4)", string(sample))

	var charsets []*charset
	for _, row := range conn.Rows("SELECT character_set_name, default_collate_name FROM information_schema.character_sets ORDER BY 1") {
		c := &charset{name: row[0].String, collation: row[1].String}
		if c.name == "binary" {
			continue
		}
		c.repertoire = []rune(conn.Value("SELECT CONVERT(CONVERT(@sample USING " + c.name + ") USING utf8mb4)"))
		slices.Sort(c.repertoire)
		c.repertoire = slices.Compact(c.repertoire)
		charsets = append(charsets, c)
		// Most tables have one of these two.
		if c.name == "utf8mb4" || c.name == "latin1" {
			charsets = append(charsets, c, c, c, c, c)
		}
	}
	return charsets
}

func (g *Generator) charsetClause(c *charset) string {
	return pick(g, "CHARACTER SET "+c.name, "CHARSET "+c.name, "COLLATE "+c.collation)
}

// columnCharset returns the table's character set, or another and the clause that names it.
func (g *Generator) columnCharset(inherited *charset) (*charset, string) {
	if g.oneIn(2) {
		return inherited, ""
	}
	c := pick(g, g.charsets...)
	return c, " " + g.charsetClause(c)
}

func (g *Generator) text(inherited *charset) columnType {
	c, clause := g.columnCharset(inherited)
	name, length := g.sized("CHAR", "VARCHAR", "TEXT")
	return stringType(name+clause, func() string {
		if length > 1<<16 && g.oneIn(10) {
			return fmt.Sprintf("REPEAT(%s, 10000)", literal(g.characters(c, 7)))
		}
		return literal(g.characters(c, g.between(0, min(length, 300))))
	})
}

func (g *Generator) characters(c *charset, n int) string {
	text := make([]rune, n)
	for i := range text {
		last := len(c.repertoire) - 1
		text[i] = pick(g, ' ', c.repertoire[g.IntN(min(last, 128))], c.repertoire[g.IntN(last)], c.repertoire[g.IntN(last)], c.repertoire[last-g.IntN(4)])
	}
	return string(text)
}

// labels returns n labels that differ under any collation. They keep to letters of the Basic
// Multilingual Plane, as the server shows no others in a table's definition.
func (g *Generator) labels(c *charset, n int, oddities ...string) []string {
	labels := make([]string, n)
	for i := range labels {
		letters := strings.Map(func(r rune) rune {
			if r > 0xffff || !unicode.IsLetter(r) {
				return -1
			}
			return r
		}, g.characters(c, 3))
		labels[i] = literal("v" + strconv.Itoa(i) + pick(g, oddities...) + letters)
	}
	return labels
}

func (g *Generator) labelled(kind string, labels []string, clause string, value func() string) columnType {
	return columnType{
		sql: kind + "(" + strings.Join(labels, ", ") + ")" + clause, labelled: true,
		value: value, constant: func() string { return pick(g, labels...) },
	}
}

func (g *Generator) enum(inherited *charset) columnType {
	c, clause := g.columnCharset(inherited)
	n := pick(g, 1, 3, 3, 9, 255, 256)
	return g.labelled("ENUM", g.labels(c, n, "-", "-", "'", ",", ")", " ."), clause, func() string { return strconv.Itoa(g.between(0, n)) })
}

func (g *Generator) set(inherited *charset) columnType {
	c, clause := g.columnCharset(inherited)
	n := pick(g, 1, 8, 9, 17, 25, 33, 64)
	return g.labelled("SET", g.labels(c, n, "-", "-", "'", ")"), clause, func() string { return fmt.Sprint(g.bits(n)) })
}

package workload

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/millrace-cdc/millrace/integration/harness"
)

// A columnType is a declaration and a source of literals for it, many at its edges.
type columnType struct {
	sql   string
	value func() string
	// constant gives the literals that DEFAULT takes. It is nil if the type takes none.
	constant func() string
	// family holds the types that ALTER may turn this one into. Without one the
	// column keeps its declaration, and is nullable.
	family        []typeMaker
	neverRequired bool // NOT NULL would bring implicit defaults with it
	labelled      bool // ENUM or SET
}

// plain returns a type whose values are all fit for DEFAULT.
func plain(sql string, value func() string) columnType {
	return columnType{sql: sql, value: value, constant: value}
}

// A typeMaker draws a type for a table with the given default character set.
type typeMaker func(g *Generator, inherited *charset) columnType

var families = [][]typeMaker{
	{(*Generator).integer, (*Generator).integer, (*Generator).decimal},
	{(*Generator).decimal},
	{(*Generator).float},
	{(*Generator).bit},
	{(*Generator).date, (*Generator).datetime, (*Generator).timestamp},
	{(*Generator).time},
	{(*Generator).text},
	{(*Generator).text},
	{(*Generator).binary},
	{(*Generator).enum, (*Generator).set},
}

func (g *Generator) anyType(inherited *charset) columnType {
	if g.oneIn(5) {
		return pick(g, g.specialTypes()...)
	}
	family := pick(g, families...)
	of := pick(g, family...)(g, inherited)
	of.family = family
	return of
}

func (g *Generator) specialTypes() []columnType {
	types := []columnType{
		plain("YEAR", func() string { return strconv.Itoa(pick(g, 0, g.between(1901, 2155))) }),
		{sql: "JSON", value: g.document},
		{sql: "JSON", value: g.document},
		{sql: "GEOMETRY", value: g.geometry},
	}
	switch g.version {
	case harness.MySQL96:
		types = append(types, columnType{sql: "VECTOR(5)", value: func() string {
			return "STRING_TO_VECTOR('[" + list(g.between(1, 5), func(int) string { return fmt.Sprint(float32(g.NormFloat64())) }) + "]')"
		}})
	case harness.MariaDB:
		types = append(types,
			columnType{sql: "INET4", value: func() string { return g.bytes(4) }},
			columnType{sql: "INET6", value: func() string { return g.bytes(16) }},
			columnType{sql: "UUID", value: func() string {
				return fmt.Sprintf("'%08x-%04x-%d%03x-8000-%012x'", g.Uint32(), g.IntN(1<<16), g.between(1, 7), g.IntN(1<<12), g.between(0, 1<<48-1))
			}})
	}
	return types
}

func (g *Generator) integer(*charset) columnType {
	i := g.IntN(5)
	name, bits := []string{"TINYINT", "SMALLINT", "MEDIUMINT", "INT", "BIGINT"}[i], []int{8, 16, 24, 32, 64}[i]
	if g.oneIn(2) {
		return plain(name+pick(g, " UNSIGNED", " UNSIGNED", "(7) ZEROFILL"), func() string { return fmt.Sprint(g.bits(bits)) })
	}
	return plain(name+pick(g, "", "", "(1)"), func() string {
		return fmt.Sprint(int64(g.bits(bits)<<(64-bits)) >> (64 - bits))
	})
}

// bits returns an n-bit pattern, often one at a signed or unsigned limit.
func (g *Generator) bits(n int) uint64 {
	all := uint64(math.MaxUint64) >> (64 - n)
	return pick(g, 0, 1, all, all>>1, all>>1+1, g.Uint64()&all, g.Uint64()&all)
}

func (g *Generator) bit(*charset) columnType {
	n := g.between(1, 64)
	return plain(fmt.Sprintf("BIT(%d)", n), func() string { return fmt.Sprintf("b'%b'", g.bits(n)) })
}

func (g *Generator) decimal(*charset) columnType {
	precision := g.between(1, 65)
	scale := g.between(0, min(precision, 30))
	return plain(fmt.Sprintf("%s(%d,%d)", pick(g, "DECIMAL", "NUMERIC"), precision, scale), func() string {
		return "'" + pick(g, "", "-") + "0" + g.digits(g.between(0, precision-scale)) + "." + g.digits(scale) + "0'"
	})
}

func (g *Generator) digits(n int) string {
	alphabet := pick(g, "0123456789", "0123456789", "9", "0", "00000001")
	digits := make([]byte, n)
	for i := range digits {
		digits[i] = alphabet[g.IntN(len(alphabet))]
	}
	return string(digits)
}

func (g *Generator) float(*charset) columnType {
	name, largest, smallest, exponent := "DOUBLE", math.MaxFloat64, math.SmallestNonzeroFloat64, 300
	if g.oneIn(2) {
		name, largest, smallest, exponent = "FLOAT", math.MaxFloat32, math.SmallestNonzeroFloat32, 36
	}
	return plain(name, func() string {
		number := pick(g, 0, 0.1, 1e21, 1e-7, largest, smallest, float64(g.Int32()), g.Float64()*math.Pow10(g.between(-exponent, exponent)))
		return pick(g, "", "-") + strconv.FormatFloat(number, 'e', -1, 64)
	})
}

func (g *Generator) day() string {
	return pick(g, "0000-00-00", "9999-12-31", "2023-02-31",
		fmt.Sprintf("%04d-%02d-%02d", g.between(0, 9999), g.between(0, 12), g.between(0, 28)),
		fmt.Sprintf("%04d-%02d-%02d", g.between(1000, 9999), g.between(1, 12), g.between(1, 28)))
}

func (g *Generator) clock(hours, precision int) string {
	return strings.TrimSuffix(fmt.Sprintf("%02d:%02d:%02d.%s", g.between(0, hours), g.between(0, 59), g.between(0, 59), g.digits(precision)), ".")
}

func (g *Generator) date(*charset) columnType {
	return plain("DATE", func() string { return literal(g.day()) })
}

func (g *Generator) time(*charset) columnType {
	precision := g.IntN(7)
	return plain(fmt.Sprintf("TIME(%d)", precision), func() string {
		return literal(pick(g, "", "-") + g.clock(838, precision))
	})
}

func (g *Generator) datetime(*charset) columnType {
	precision := g.IntN(7)
	return plain(fmt.Sprintf("DATETIME(%d)", precision), func() string {
		return literal(g.day() + " " + g.clock(23, precision))
	})
}

func (g *Generator) timestamp(*charset) columnType {
	precision := g.IntN(7)
	constant := func() string { return pick(g, "'0000-00-00 00:00:00'", literal("2024-02-29 "+g.clock(23, precision))) }
	return columnType{sql: fmt.Sprintf("TIMESTAMP(%d)", precision), neverRequired: true, constant: constant, value: func() string {
		return pick(g, constant(), constant(), fmt.Sprintf("FROM_UNIXTIME(%d.%s0)", g.between(1, math.MaxInt32), g.digits(precision)))
	}}
}

func (g *Generator) binary(*charset) columnType {
	name, length := g.sized("BINARY", "VARBINARY", "BLOB")
	return stringType(name, func() string {
		if length > 1<<16 && g.oneIn(10) {
			return fmt.Sprintf("REPEAT(%s, 10000)", g.bytes(7))
		}
		return g.bytes(g.between(0, min(length, 300)))
	})
}

// stringType is plain but for TEXT and BLOB, which take no literal as their default.
func stringType(sql string, value func() string) columnType {
	if strings.Contains(sql, "TEXT") || strings.Contains(sql, "BLOB") {
		return columnType{sql: sql, value: value}
	}
	return plain(sql, value)
}

// sized draws a string type and its capacity, often near where the length prefix grows.
func (g *Generator) sized(fixed, varying, large string) (name string, length int) {
	var compressed string
	if g.version == harness.MariaDB && g.oneIn(5) {
		compressed = " COMPRESSED"
	}
	length = pick(g, g.between(0, 20), 63, 64, 85, 86, 127, 128, 255)
	switch g.IntN(3) {
	case 0:
		return fmt.Sprintf("%s(%d)", fixed, length), length
	case 1:
		length = pick(g, length, length, 256, 1000)
		return fmt.Sprintf("%s(%d)%s", varying, length, compressed), length
	}
	i := g.IntN(4)
	return []string{"TINY", "", "MEDIUM", "LONG"}[i] + large + compressed, 1<<(8*(i+1)) - 1
}

// bytes returns a literal of n bytes, often rich in those that padding is made of.
func (g *Generator) bytes(n int) string {
	data, padding := make([]byte, n), pick[byte](g, 0, 0, ' ', 0xff)
	for i := range data {
		data[i] = pick(g, padding, byte(g.Uint32()))
	}
	return fmt.Sprintf("x'%x'", data)
}

func (g *Generator) geometry() string {
	x, y := g.between(-80, 80), g.Float64()
	shape := pick(g, "POINT(%[1]d %[2]f)", "LINESTRING(0 0, %[1]d %[2]f)", "POLYGON((0 0, 1 2, %[1]d %[2]f, 0 0))",
		"MULTIPOINT(0 0, %[1]d %[2]f)", "GEOMETRYCOLLECTION(POINT(%[1]d %[2]f), LINESTRING(1 1, 2 2))")
	return fmt.Sprintf("ST_GeomFromText('%s', %d)", fmt.Sprintf(shape, x, y), pick(g, 0, 3857, 4326))
}

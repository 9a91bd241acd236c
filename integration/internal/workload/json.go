package workload

import (
	"encoding/json"
	"fmt"
	"math"
	"strings"

	"github.com/millrace-cdc/millrace/integration/harness"
)

// document returns an expression for a JSON column.
func (g *Generator) document() string {
	switch n := g.IntN(20); {
	case n == 0:
		// Past 64 KiB the binary format switches to wider offsets.
		return "JSON_OBJECT('a', REPEAT('x', 70000), 'b', JSON_ARRAY(1, 70000, -70000, 4000000000, TRUE, 'y'))"
	case n < 4 && g.version != harness.MariaDB:
		// MySQL stores these as opaque scalars.
		return fmt.Sprintf("JSON_OBJECT('a', CAST(%s AS DECIMAL(65,30)), 'b', JSON_ARRAY(CAST('%s' AS TIME(6)), CAST('2024-02-29 %s' AS DATETIME(6)), DATE '1000-01-01'))",
			pick(g, "", "-")+g.digits(g.between(1, 35))+"."+g.digits(30), pick(g, "", "-")+g.clock(837, 6), g.clock(23, 6))
	}
	text, err := json.Marshal(g.jsonValue(3))
	if err != nil {
		panic(err) // jsonValue makes only what can be marshalled.
	}
	return literal(string(text))
}

func (g *Generator) jsonValue(depth int) any {
	switch n := g.IntN(2 + depth); {
	case n == 2:
		array := make([]any, g.IntN(5))
		for i := range array {
			array[i] = g.jsonValue(depth - 1)
		}
		return array
	case n > 2:
		object := map[string]any{}
		for range g.IntN(5) {
			object[pick(g, "a", "b", "", "long key", `"`, "ü")] = g.jsonValue(depth - 1)
		}
		return object
	}
	width := pick(g, 16, 17, 32, 33, 64)
	return pick[any](g, nil, true, false, g.bits(width), int64(g.bits(width)<<(64-width))>>(64-width),
		g.NormFloat64()*math.Pow10(g.between(-30, 30)),
		strings.Repeat(pick(g, "x", "\"\\/\n\x00", "é🧊\u2028"), pick(g, 0, 1, 127, 128)))
}

// editDocument returns an update that MySQL can make in place, and log as a partial JSON update.
func (g *Generator) editDocument(column string) string {
	path := pick(g, "'$.a'", "'$.b'", "'$[1]'", "'$.b[0]'", `'$."long key"'`)
	if g.oneIn(3) {
		return fmt.Sprintf("JSON_REMOVE(%s, %s)", column, path)
	}
	return fmt.Sprintf("%s(%s, %s, %s)", pick(g, "JSON_SET", "JSON_REPLACE"), column, path, pick(g, "7", "''", "'z'", "NULL", "2.5e0"))
}

package oracle

import (
	"bytes"
	"database/sql"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/millrace-cdc/millrace/integration/harness"
)

// A kind is a group of column types that the json format treats alike.
type kind int

const (
	text kind = iota
	integer
	decimal
	float
	double
	document
	blob
	spatial
	vector
)

// kindOf classifies a type as SHOW COLUMNS prints it.
func kindOf(declared string) kind {
	switch strings.Fields(strings.ReplaceAll(declared, "(", " "))[0] {
	case "tinyint", "smallint", "mediumint", "int", "bigint", "year", "bit":
		return integer
	case "decimal":
		return decimal
	case "float":
		return float
	case "double":
		return double
	case "json":
		return document
	case "binary", "varbinary", "tinyblob", "blob", "mediumblob", "longblob":
		return blob
	case "geometry", "point", "linestring", "polygon", "multipoint", "multilinestring", "multipolygon",
		"geometrycollection", "geomcollection":
		return spatial
	case "vector":
		return vector
	}
	return text
}

// expression returns the SQL that reads a column without loss.
func (k kind) expression(column string) string {
	column = harness.Quote(column)
	switch k {
	case integer:
		return "CAST(" + column + "+0 AS CHAR)"
	case float, double:
		return column + "+0e0"
	case blob, spatial, vector:
		return "CAST(" + column + " AS BINARY)"
	}
	return "CAST(" + column + " AS CHAR CHARACTER SET utf8mb4)"
}

var zerofill = regexp.MustCompile(`^0+(\d)`)

// selected returns the canonical form of what a message must hold for a
// result of expression.
func (k kind) selected(result sql.NullString) (string, error) {
	if !result.Valid {
		return canonical(nil), nil
	}
	var value any = result.String
	switch stored := []byte(result.String); k {
	case text:
		value = withoutCutCharacter(result.String)
	case integer:
		return result.String, nil
	case decimal:
		value = zerofill.ReplaceAllString(result.String, "$1")
	case float, double:
		number, err := strconv.ParseFloat(result.String, 64)
		if err != nil {
			return "", err
		}
		value = shortest(number, k)
	case document:
		// MySQL 5.7 leaves the line breaks in a binary scalar's base64 unescaped.
		return canonicalDocument(strings.ReplaceAll(result.String, "\n", `\n`))
	case blob:
		value = base64.StdEncoding.EncodeToString(stored)
	case spatial:
		if len(stored) < 4 {
			return "", fmt.Errorf("a geometry of %d bytes", len(stored))
		}
		srid := json.Number(fmt.Sprint(binary.LittleEndian.Uint32(stored)))
		value = map[string]any{"srid": srid, "wkb": base64.StdEncoding.EncodeToString(stored[4:])}
	case vector:
		var numbers []any
		for item := range slices.Chunk(stored, 4) {
			numbers = append(numbers, shortest(float64(math.Float32frombits(binary.LittleEndian.Uint32(item))), float))
		}
		value = numbers
	}
	return canonical(value), nil
}

// withoutCutCharacter does for MySQL 5.7 what CAST does on later servers: it
// drops the rest of a utf8mb4 character that ALTER TABLE has cut in two.
func withoutCutCharacter(s string) string {
	for i := max(len(s)-utf8.UTFMax+1, 0); i < len(s); i++ {
		if !utf8.FullRuneInString(s[i:]) {
			return s[:i]
		}
	}
	return s
}

// streamed returns the canonical form of a value in a message.
func (k kind) streamed(raw json.RawMessage) (string, error) {
	if k == integer {
		return string(raw), nil // 1.0 and 1e0 are not accepted.
	}
	value, err := decode(raw)
	if s, ok := value.(string); ok && k == document {
		return canonicalDocument(s)
	}
	return canonical(value), err
}

func shortest(number float64, k kind) json.Number {
	if k == float {
		return json.Number(strconv.FormatFloat(number, 'g', -1, 32))
	}
	return json.Number(strconv.FormatFloat(number, 'g', -1, 64))
}

// canonicalDocument is tagged to keep JSON's null apart from SQL's.
func canonicalDocument(document string) (string, error) {
	value, err := decode([]byte(document))
	return "document " + canonical(value), err
}

func decode(raw []byte) (any, error) {
	if !json.Valid(raw) {
		return nil, fmt.Errorf("not JSON: %.80q", raw)
	}
	decoder := json.NewDecoder(bytes.NewReader(raw))
	decoder.UseNumber()
	var value any
	err := decoder.Decode(&value)
	return value, err
}

// canonical prints decoded JSON so that two values are equal exactly when their
// texts are, whatever their escapes, key order and notation of numbers.
func canonical(value any) string {
	var parts []string
	switch value := value.(type) {
	case nil:
		return "null"
	case string:
		return strconv.Quote(value)
	case json.Number:
		// 400 bits carry 80 digits exactly, and the longest DECIMAL has 65.
		number, ok := new(big.Float).SetPrec(400).SetString(string(value))
		switch {
		case !ok:
			return string(value)
		case number.Sign() == 0:
			return "0"
		}
		return number.Text('g', 80)
	case []any:
		for _, item := range value {
			parts = append(parts, canonical(item))
		}
		return "[" + strings.Join(parts, ",") + "]"
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			parts = append(parts, canonical(key)+":"+canonical(value[key]))
		}
		return "{" + strings.Join(parts, ",") + "}"
	}
	return fmt.Sprint(value)
}

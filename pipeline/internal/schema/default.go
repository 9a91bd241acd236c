package schema

import (
	"cmp"
	"fmt"
	"math"
	"math/big"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/pipeline/internal/schema/ddl"
	"github.com/millrace-cdc/millrace/pipeline/internal/schema/lex"
)

const currentTimestamp = "CURRENT_TIMESTAMP"

// defaultText returns a literal default as the server stores it in the column. The form
// is canonical, so that DDL and SHOW CREATE TABLE give the same result. An unrecognized
// form is returned as written.
func (s *session) defaultText(c *change.Column, d ddl.Default) *string {
	kind, text := d.Literal.Kind, d.Literal.Text
	if d.Now {
		return new(currentTimestamp)
	}
	if kind != lex.String && kind != lex.Number && kind != lex.Bytes {
		return nil
	}
	switch c.Type {
	case change.Bit:
		bits := new(big.Int).SetBytes([]byte(text))
		if n, err := strconv.ParseUint(text, 10, 64); kind == lex.Number && err == nil {
			bits.SetUint64(n)
		}
		text = "b'" + bits.Text(2) + "'"
	case change.TinyInt, change.SmallInt, change.MediumInt, change.Int, change.BigInt, change.Decimal, change.Float, change.Double, change.Year:
		text = numberText(c, d.Literal)
	case change.Date, change.DateTime, change.Timestamp:
		text = s.dateText(c, d.Literal)
	case change.Time:
		text = s.timeText(c, text)
	default:
		text = stringText(c, s.characters(c, d))
	}
	if !holdsBytes(c.Type) {
		text = lex.ToUTF8(nil, text)
	}
	return new(strings.Clone(text))
}

func holdsBytes(t change.Type) bool {
	return t == change.Binary || t == change.VarBinary || t == change.Blob
}

// characters returns what a literal puts into a string column: UTF-8, or a binary column's bytes.
func (s *session) characters(c *change.Column, d ddl.Default) string {
	literal := d.Literal
	if !d.Introduced {
		literal = s.received(literal)
	}
	converted := !d.Introduced && s.connection != nil
	switch {
	case literal.Kind == lex.Number:
		return numberAsString(literal.Text)
	case literal.Kind == lex.Bytes && holdsBytes(c.Type):
		return literal.Text
	case literal.Kind == lex.Bytes:
		return fromBytes(c.Charset, literal.Text)
	case holdsBytes(c.Type) && converted && s.client != s.connection && s.client != nil && s.client.Name != binary:
		return toBytes(s.connection.Name, literal.Text)
	case holdsBytes(c.Type):
		return literal.Raw
	case converted:
		return narrow(s.connection.Name, literal.Text)
	}
	return literal.Text
}

// numberAsString drops what the server's parser drops of a number.
func numberAsString(text string) string {
	if approximate, err := strconv.ParseFloat(text, 64); err == nil && strings.ContainsAny(text, "eE") {
		return floatText(approximate, 64)
	}
	_, fraction, _ := strings.Cut(text, ".")
	return exactText(text, len(fraction))
}

func numberText(c *change.Column, literal lex.Token) string {
	text := strings.TrimSpace(literal.Text)
	if literal.Kind == lex.Bytes && len(literal.Text) <= 8 {
		text = new(big.Int).SetBytes([]byte(literal.Text)).String()
	}
	approximate, err := strconv.ParseFloat(text, 64)
	switch {
	case err != nil:
		return text
	case c.Type == change.Float || c.Type == change.Double:
		return floatingText(c, approximate)
	case c.Type != change.Decimal && literal.Kind == lex.Number && strings.ContainsAny(text, "eE"):
		text = strconv.FormatFloat(math.RoundToEven(approximate), 'f', 0, 64)
	}
	whole := exactText(text, min(c.Scale, 38))
	if c.Type != change.Year {
		return whole
	}
	switch year, _ := strconv.Atoi(whole); {
	case year > 0 && year < 70, year == 0 && literal.Kind == lex.String && len(literal.Text) != 4:
		return strconv.Itoa(2000 + year)
	case year >= 70 && year < 100:
		return strconv.Itoa(1900 + year)
	default:
		return fmt.Sprintf("%04d", year)
	}
}

// exactText rounds a number to a scale, halves away from zero.
func exactText(text string, scale int) string {
	approximate, err := strconv.ParseFloat(text, 64)
	if err != nil || len(text) > 100 {
		return text
	}
	exact := new(big.Rat)
	if approximate != 0 { // avoids computing a huge negative exponent
		if _, ok := exact.SetString(text); !ok {
			return text
		}
	}
	rounded := exact.FloatString(scale)
	if strings.Trim(rounded, "-0.") == "" {
		return strings.TrimPrefix(rounded, "-")
	}
	return rounded
}

func floatingText(c *change.Column, number float64) string {
	if c.Length > 0 {
		unit, whole := math.Pow10(c.Scale), math.Floor(number)
		number = whole + math.RoundToEven((number-whole)*unit)/unit
	}
	size := 64
	if c.Type == change.Float {
		number, size = float64(float32(number)), 32
	}
	if c.Length > 0 {
		return strconv.FormatFloat(number, 'f', min(c.Scale, 38), 64)
	}
	return floatText(number, size)
}

// floatText returns the shortest text that parses back to the number.
func floatText(number float64, size int) string {
	if magnitude := math.Abs(number); magnitude == 0 || magnitude >= 1e-4 && magnitude < 1e15 {
		return strconv.FormatFloat(number, 'f', -1, size)
	}
	return strings.Replace(strconv.FormatFloat(number, 'e', -1, size), "e+", "e", 1)
}

// convertedDefault returns the default of a column to which CONVERT TO has been applied.
func convertedDefault(was, now *change.Column) *string {
	if was.Default == nil || was.Charset == now.Charset {
		return was.Default
	}
	text := *was.Default
	switch {
	case was.Labels != nil:
		text = fromBytes(now.Charset, toBytes(was.Charset, text)) // as its labels are
	case holdsBytes(now.Type):
		text = toBytes(was.Charset, text)
	}
	return new(stringText(now, text))
}

// PrintedLossily lists the columns whose default SHOW CREATE TABLE may have changed:
// it prints six digits of a FLOAT, and '?' for an emoji or a byte that is not UTF-8.
func (t *Table) PrintedLossily() (columns []int) {
	for i, c := range t.Columns {
		switch {
		case c.Default == nil:
		case c.Type == change.Float && c.Length == 0 && *c.Default != "0",
			(isSizedString(c.Type) || c.Labels != nil) && strings.Contains(*c.Default, "?"):
			columns = append(columns, i)
		}
	}
	return columns
}

// WithDefault returns t with the value that the server has given for a column's default.
func (t *Table) WithDefault(column int, value string) *Table {
	exact := *t
	exact.Columns = slices.Clone(t.Columns)
	c := &exact.Columns[column]
	if c.Type == change.Float {
		value = numberText(c, lex.Token{Kind: lex.String, Text: value})
	}
	c.Default = &value
	return &exact
}

func stringText(c *change.Column, text string) string {
	switch c.Type {
	case change.Char:
		return narrow(c.Charset, strings.TrimRight(text, " "))
	case change.VarChar: // only trailing spaces may exceed the length
		excess := max(utf8.RuneCountInString(text)-c.Length, 0)
		return narrow(c.Charset, strings.TrimSuffix(text, strings.Repeat(" ", excess)))
	case change.Text:
		return narrow(c.Charset, text)
	case change.UUID:
		if digits := strings.ToLower(strings.ReplaceAll(text, "-", "")); len(digits) == 32 {
			return strings.Join([]string{digits[:8], digits[8:12], digits[12:16], digits[16:20], digits[20:]}, "-")
		}
	case change.Inet6:
		if address, err := netip.ParseAddr(text); err == nil {
			return address.String()
		}
	case change.Binary:
		return text + strings.Repeat("\x00", max(min(c.Length, 255)-len(text), 0))
	case change.Enum:
		if i := labelIndex(c, text); i >= 0 {
			return c.Labels[i]
		}
	case change.Set:
		var members []int
		for member := range strings.SplitSeq(text, ",") {
			if i := labelIndex(c, member); i >= 0 {
				members = append(members, i)
			}
		}
		slices.Sort(members)
		var labels []string
		for _, i := range slices.Compact(members) {
			labels = append(labels, c.Labels[i])
		}
		return cmp.Or(strings.Join(labels, ","), text)
	}
	return text
}

func labelIndex(c *change.Column, text string) int {
	text = strings.TrimRight(text, " ")
	if i := slices.Index(c.Labels, text); i >= 0 {
		return i
	}
	return slices.IndexFunc(c.Labels, func(label string) bool { return strings.EqualFold(label, text) })
}

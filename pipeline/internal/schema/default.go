package schema

import (
	"cmp"
	"fmt"
	"math/big"
	"slices"
	"strconv"
	"strings"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/pipeline/internal/schema/ddl"
	"github.com/millrace-cdc/millrace/pipeline/internal/schema/lex"
)

const currentTimestamp = "CURRENT_TIMESTAMP"

// defaultText returns a literal default as the server prints it once it has
// stored it in the column, less any ZEROFILL, so that DDL and SHOW CREATE TABLE
// give the same. A spelling that is not known here stays as it was written.
func (s *session) defaultText(c *change.Column, d ddl.Default) *string {
	if c.Charset != "" {
		d.Literal = s.received(d.Literal)
	}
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
		if kind == lex.Bytes && len(text) <= 8 {
			text = new(big.Int).SetBytes([]byte(text)).String()
		}
		text = numberText(c, text)
	case change.Date, change.DateTime, change.Timestamp:
		text = dateText(c, text)
	case change.Time:
		text = timeText(c, text)
	default:
		if kind == lex.Bytes {
			text = fromBytes(c.Charset, text)
		}
		text = stringText(c, text)
	}
	return new(strings.Clone(lex.ToUTF8(nil, text)))
}

func numberText(c *change.Column, text string) string {
	text = strings.TrimSpace(text)
	approximate, err := strconv.ParseFloat(text, 64)
	if err != nil || len(text) > 100 {
		return text
	}
	if (c.Type == change.Float || c.Type == change.Double) && c.Length == 0 {
		return strings.Replace(strconv.FormatFloat(approximate, 'g', 15, 64), "e+", "e", 1)
	}
	exact := new(big.Rat)
	if approximate != 0 { // or a huge negative exponent would be worked out
		if _, ok := exact.SetString(text); !ok {
			return text
		}
	}
	if c.Type != change.Year {
		return exact.FloatString(min(c.Scale, 38))
	}
	switch year := int(approximate); {
	case year > 0 && year < 70:
		return strconv.Itoa(2000 + year)
	case year >= 70 && year < 100:
		return strconv.Itoa(1900 + year)
	default:
		return fmt.Sprintf("%04d", year)
	}
}

func dateText(c *change.Column, text string) string {
	whole, fraction, _ := strings.Cut(text, ".")
	parts := strings.FieldsFunc(whole, func(r rune) bool { return r < '0' || r > '9' })
	if whole == "0" {
		parts = []string{"0000", "0", "0"}
	} else if len(parts) == 1 && (len(parts[0]) == 8 || len(parts[0]) == 14) {
		digits := parts[0]
		for parts = []string{digits[:4]}; len(digits) > 4; digits = digits[2:] {
			parts = append(parts, digits[4:6])
		}
	}
	if len(parts) < 3 || len(parts) > 6 || len(parts[0]) != 4 {
		return text
	}
	parts = append(parts, "0", "0", "0")
	date := fmt.Sprintf("%s-%02s-%02s", parts[0], parts[1], parts[2])
	if c.Type == change.Date {
		return date
	}
	return withFraction(fmt.Sprintf("%s %02s:%02s:%02s", date, parts[3], parts[4], parts[5]), fraction, c.Scale)
}

func timeText(c *change.Column, text string) string {
	whole, fraction, _ := strings.Cut(text, ".")
	parts := append(strings.Split(whole, ":"), "0")
	if len(parts) == 2 {
		digits := fmt.Sprintf("%06s", whole)
		n := len(digits)
		parts = []string{digits[:n-4], digits[n-4 : n-2], digits[n-2:]}
	}
	if strings.Trim(whole, "0123456789:") != "" {
		return text
	}
	return withFraction(fmt.Sprintf("%02s:%02s:%02s", parts[0], parts[1], parts[2]), fraction, c.Scale)
}

func withFraction(whole, fraction string, digits int) string {
	if digits <= 0 {
		return whole
	}
	return whole + "." + (fraction + "000000")[:min(digits, 6)]
}

func stringText(c *change.Column, text string) string {
	switch c.Type {
	case change.Char:
		return strings.TrimRight(text, " ")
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

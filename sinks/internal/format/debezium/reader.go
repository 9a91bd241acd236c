package debezium

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"math/big"
	"strconv"
	"strings"
	"time"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks/internal/format"
	"github.com/millrace-cdc/millrace/sinks/internal/format/connect"
)

type reader struct {
	format.PlainKeys
	options                Options
	keySchema, valueSchema bool
}

// NewReader returns a reader of what connect.JSON writes, for one goroutine.
func NewReader(options Options, keySchema, valueSchema bool) format.Reader {
	return &reader{options: options, keySchema: keySchema, valueSchema: valueSchema}
}

func payload(text []byte, withSchema bool) (format.Member, error) {
	whole, err := format.Parse(text)
	if withSchema {
		whole = whole.Get("payload")
		if whole.Value == nil {
			err = format.ErrForeign
		}
	}
	return whole, err
}

func (r *reader) Read(value []byte) (format.Message, error) {
	body, err := payload(value, r.valueSchema)
	flatten := r.options.Flatten
	switch {
	case err != nil:
		return format.Message{}, err
	case flatten == nil:
		return format.ReadEnvelope(body)
	case body.Get("tableChanges").Value != nil && body.Get("ddl").Value != nil:
		return format.ReadEnvelope(body)
	}
	// A flattened row does not say whether it is new, and may be partial.
	m := format.Message{Op: change.Update, Row: body}
	if body.IsNull() || flatten.rewrites() && body.Get("__deleted").Text() == "true" {
		m.Op = change.Delete
	}
	for _, added := range flatten.Fields {
		if added.member != envelopeSource {
			continue
		}
		switch sourceFields[added.inner].Field {
		case "db":
			m.Table.Database = body.Get(added.schema.Field).Text()
		case "table":
			m.Table.Name = body.Get(added.schema.Field).Text()
		}
	}
	return m, nil
}

func (r *reader) ReadKey(key []byte) ([]format.Member, change.TableName, error) {
	body, err := payload(key, r.keySchema)
	members, table := r.SplitKey(body)
	return members, table, err
}

// KeyText undoes workspace.convert.
func (r *reader) KeyText(c *change.Column, value []byte) ([]byte, error) {
	schema, col := r.options.describeType(c)
	text := format.Unquote(value)
	switch {
	case schema.Type == connect.Boolean && string(text) == "false":
		return []byte("0"), nil
	case schema.Type == connect.Boolean:
		return []byte("1"), nil
	case schema.Type == connect.Decimal:
		return decimalText(text, c.Scale)
	}
	switch col.conversion {
	case toDouble:
		number, err := strconv.ParseFloat(string(text), 64)
		return strconv.AppendFloat(nil, number, 'f', c.Scale, 64), err
	case toBits:
		bits, err := base64.StdEncoding.AppendDecode(nil, text)
		return strconv.AppendUint(nil, binary.LittleEndian.Uint64(append(bits, make([]byte, 8)...)), 10), err
	case toBase64URL:
		return base64.URLEncoding.AppendDecode(nil, text)
	case toHex:
		return hex.AppendDecode(nil, text)
	case toZoned:
		return bytes.Replace(bytes.TrimSuffix(text, []byte("Z")), []byte("T"), []byte(" "), 1), nil
	case toDays, toMillis, toMicros, toSpanMillis, toSpanMicros:
		count, err := strconv.ParseInt(string(text), 10, 64)
		return timeText(c, count*microsPer[col.conversion]), err
	}
	return r.PlainKeys.KeyText(c, value)
}

var microsPer = map[conversion]int64{toDays: format.MicrosPerDay, toMillis: 1000, toMicros: 1, toSpanMillis: 1000, toSpanMicros: 1}

func decimalText(encoded []byte, scale int) ([]byte, error) {
	unscaled, err := base64.StdEncoding.AppendDecode(nil, encoded)
	if err != nil || len(unscaled) == 0 || len(unscaled) > len(connect.Unscaled{}) {
		return nil, format.ErrForeign
	}
	number := new(big.Int).SetBytes(unscaled)
	if int8(unscaled[0]) < 0 {
		number.Sub(number, new(big.Int).Lsh(big.NewInt(1), uint(8*len(unscaled))))
	}
	unit := new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(scale)), nil)
	return []byte(new(big.Rat).SetFrac(number, unit).FloatString(scale)), nil
}

// timeText prints a time since the epoch, or a span for a TIME.
func timeText(c *change.Column, micros int64) []byte {
	var text string
	switch c.Type {
	case change.Date:
		return time.UnixMicro(micros).UTC().AppendFormat(nil, time.DateOnly)
	case change.Time:
		if micros < 0 {
			text, micros = "-", -micros
		}
		seconds := micros / 1e6
		text += fmt.Sprintf("%02d:%02d:%02d.%06d", seconds/3600, seconds/60%60, seconds%60, micros%1e6)
	default:
		text = time.UnixMicro(micros).UTC().Format(time.DateTime + ".000000")
	}
	return []byte(strings.TrimSuffix(text[:len(text)-6+c.Scale], "."))
}

package sinks

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks/internal/format"
	"github.com/millrace-cdc/millrace/sinks/internal/format/avro"
	"github.com/millrace-cdc/millrace/sinks/internal/setting"
)

// A Describer turns an Encoding's records into readable text. It is not safe for concurrent use.
//
// Deprecated: Exported only for Millrace's own packages.
type Describer struct {
	reader format.Reader
	avro   *avro.Transcoder // nil for the other formats
}

// Description is what a record says.
type Description struct {
	// Action is "insert", "update", "delete", "tombstone", "ddl", or "message" for any other.
	// A snapshot's row is an insert, and a row whose operation the format does not show is an
	// update.
	Action string
	// Table has as much of the name as the record does.
	Table change.TableName
	// Text has a row's columns with their values as the format writes them, a statement, or
	// the whole message. It may hold any character.
	Text string
	// Seq is the seq field of the json format, or 0.
	Seq uint64
}

// NewDescriber fails for an Encoding that is invalid.
//
// Deprecated: Exported only for Millrace's own packages.
func (e *Encoding) NewDescriber() (*Describer, error) {
	if err := e.Validate(); err != nil {
		return nil, err
	}
	d, plain := new(Describer), *e
	plain.Canal.NullKeys = false // a Decoder rejects this option, and the next
	if setting.Fold(e.Debezium.FlattenDeletes) == "drop" {
		plain.Debezium.FlattenDeletes = DefaultEncoding().Debezium.FlattenDeletes
	}
	if setting.Fold(e.Format) == "avro" {
		d.avro = avro.NewTranscoder(e.Avro.registry())
		plain.Format, plain.Debezium.KeySchema, plain.Debezium.ValueSchema = "debezium-json", false, false
	}
	var err error
	d.reader, err = plain.newReader()
	return d, err
}

var actions = map[change.Op]string{change.Insert: "insert", change.Update: "update", change.Delete: "delete"}

// Describe accepts any bytes. It fails only if the schema registry fails.
func (d *Describer) Describe(key, value []byte) (Description, error) {
	key, keyErr := d.asJSON(key)
	value, valueErr := d.asJSON(value)
	if err := errors.Join(keyErr, valueErr); err != nil {
		return Description{}, err
	}
	members, named, _ := d.reader.ReadKey(key) // a foreign key has no members
	if value == nil {
		return Description{Action: "tombstone", Table: named, Text: cmp.Or(describeRow(members, format.Member{}), asText(key))}, nil
	}
	m, err := d.reader.Read(value)
	if m.Table.Name == "" && named.Name != "" {
		m.Table = named
	}
	described := Description{Action: "message", Table: m.Table}
	described.Seq, _ = strconv.ParseUint(string(m.Source.Get("seq").Value), 10, 64)
	switch {
	case err == nil && m.Op != 0:
		described.Action, described.Text = actions[m.Op], describeChange(m, members)
	case err == nil && m.Statement != "":
		described.Action, described.Text = "ddl", m.Statement
	default:
		described.Text = asText(value)
	}
	return described, nil
}

func asText(data []byte) string {
	if utf8.Valid(data) {
		return string(data)
	}
	return fmt.Sprintf("%q", data)
}

// asJSON converts the sink's Avro to JSON, and returns other data unchanged.
func (d *Describer) asJSON(data []byte) ([]byte, error) {
	if d.avro == nil || data == nil {
		return data, nil
	}
	text, err := d.avro.AppendJSON(nil, data)
	if errors.Is(err, ErrForeign) {
		return data, nil
	}
	return text, err
}

func describeChange(m format.Message, key []format.Member) string {
	row := key
	for _, image := range [...]format.Member{m.Old, m.Row} { // the last that has columns
		var columns []format.Member
		for column := range image.Members {
			columns = append(columns, column)
		}
		if columns != nil {
			row = columns
		}
	}
	return describeRow(row, m.Old)
}

// describeRow writes NAME=VALUE for each column, and NAME=OLD→NEW for one that has changed.
func describeRow(columns []format.Member, old format.Member) string {
	was := map[string][]byte{}
	for column := range old.Members {
		was[string(column.Name)] = column.Value
	}
	words := make([]string, len(columns))
	for i, column := range columns {
		words[i] = string(column.Name) + "="
		if before, known := was[string(column.Name)]; known && !bytes.Equal(before, column.Value) {
			words[i] += string(before) + "→"
		}
		words[i] += string(column.Value)
	}
	return strings.Join(words, " ")
}

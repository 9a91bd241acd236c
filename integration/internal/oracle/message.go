package oracle

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"
)

// A Record is a message in the json format as a sink delivered it.
type Record struct {
	Key, Value []byte
	// Keyed is true if the sink has keys, so that a nil Key is a null one.
	Keyed bool
}

type message struct {
	Op            string
	Before, After *object
	SQL           string
	Source        struct {
		DB, Table, File string
		Pos, Seq        uint64
	}

	record Record
}

func parseMessage(record Record) (message, error) {
	m := message{record: record}
	if !utf8.Valid(record.Value) { // encoding/json would repair it silently.
		return m, fmt.Errorf("not UTF-8: %.200q", record.Value)
	}
	if err := json.Unmarshal(record.Value, &m); err != nil {
		return m, fmt.Errorf("%w: %.200s", err, record.Value)
	}
	images, known := map[string][2]bool{"c": {false, true}, "u": {true, true}, "d": {true, false}, "ddl": {}}[m.Op]
	if !known || images != [2]bool{m.Before != nil, m.After != nil} || (m.Op == "ddl") != (m.SQL != "") {
		return m, fmt.Errorf("the fields do not fit the op: %.200s", record.Value)
	}
	return m, nil
}

// An object is a JSON object that keeps the order of its fields.
type object struct {
	names  []string
	values []json.RawMessage
}

func (o *object) UnmarshalJSON(raw []byte) error {
	decoder := json.NewDecoder(bytes.NewReader(raw))
	if open, err := decoder.Token(); err != nil || open != json.Delim('{') {
		return errors.New("not an object")
	}
	for decoder.More() {
		name, err := decoder.Token()
		if err != nil {
			return err
		}
		var value json.RawMessage
		if err := decoder.Decode(&value); err != nil {
			return err
		}
		o.names, o.values = append(o.names, name.(string)), append(o.values, value)
	}
	return nil
}

// image converts a before or after image, which may lack columns only if partial.
func (t *table) image(o *object, partial bool) (row, error) {
	want := slices.DeleteFunc(slices.Clone(t.columns), func(column string) bool {
		return partial && !slices.Contains(o.names, column)
	})
	if !slices.Equal(o.names, want) {
		return nil, fmt.Errorf("the message has columns %q, the table %q", o.names, t.columns)
	}
	return t.convert(o)
}

func (t *table) convert(o *object) (row, error) {
	values := row{}
	for i, column := range o.names {
		var err error
		if values[column], err = t.kinds[column].streamed(o.values[i]); err != nil {
			return nil, fmt.Errorf("column %s: %w", column, err)
		}
	}
	return values, nil
}

// checkKey compares a record's key with each of the rows.
func (t *table) checkKey(record Record, rows ...row) error {
	if !record.Keyed || record.Key == nil && len(t.keys) == 0 {
		return nil
	}
	var o object
	err := json.Unmarshal(record.Key, &o)
	if err != nil || !slices.ContainsFunc(t.keys, func(key []string) bool { return slices.Equal(key, o.names) }) {
		return fmt.Errorf("the record's key is %.200q, the table's are %q", record.Key, t.keys)
	}
	key, err := t.convert(&o)
	if err != nil {
		return err
	}
	for _, values := range rows {
		if differing := differences(values, key); len(differing) > 0 {
			return fmt.Errorf("the record's key is %.200s, but column %s is %.200s", record.Key, differing[0], values[differing[0]])
		}
	}
	return nil
}

package schema

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/pipeline/internal/schema/ddl"
	"github.com/millrace-cdc/millrace/pipeline/internal/schema/lex"
	"github.com/millrace-cdc/millrace/pipeline/versioned"
)

const formatVersion = 1

// storedEntry is the text of an entry in change.Definitions.
type storedEntry struct {
	Version  int    `json:"version"`
	Table    *Table `json:"table,omitempty"`
	Layout   layout `json:"layout,omitzero"`
	Unknown  string `json:"unknown,omitempty"`
	Charset  string `json:"charset,omitempty"`
	Untraced bool   `json:"untraced,omitempty"`
	// Defaults has, by column, the defaults that are not UTF-8 and so do not survive JSON
	// encoding in Table.
	Defaults map[int][]byte `json:"binary_defaults,omitempty"`
	// Rivals are encoded as separate entries.
	Rivals    []json.RawMessage `json:"rivals,omitempty"`
	Moves     []move            `json:"moves,omitempty"`
	Watermark Watermark         `json:"watermark,omitzero"`
}

// keyOf returns an entry's name in change.Definitions: `database` or `database`.`table`.
func keyOf(name change.TableName) string {
	key := "`" + strings.ReplaceAll(name.Database, "`", "``") + "`"
	if name.Name == "" {
		return key
	}
	return key + ".`" + strings.ReplaceAll(name.Name, "`", "``") + "`"
}

func parseKey(key string) change.TableName {
	s := lex.NewScanner(lex.Dialect{}, key)
	database, _, table := s.Next(), s.Next(), s.Next()
	return change.TableName{Database: database.Text, Name: table.Text}
}

// Key returns a table's name in change.Definitions.
func (t *Tracker) Key(name change.TableName) string { return keyOf(t.server.fold(name)) }

// EncodeTable returns a definition's text in change.Definitions.
func EncodeTable(table *Table) string { return encode(&entry{table: table}) }

// DecodeTable returns nil unless the text is that of a known definition.
func DecodeTable(text string) *Table { return cmp.Or(decode(text), &entry{}).table }

func encode(e *entry) string {
	if e == nil {
		return ""
	}
	stored := storedEntry{Version: formatVersion, Table: e.table, Unknown: e.why, Charset: e.charset, Untraced: e.untraced}
	stored.Moves, stored.Watermark = e.moves, e.watermark
	for _, rival := range e.rivals {
		stored.Rivals = append(stored.Rivals, json.RawMessage(encode(&entry{table: rival})))
	}
	if e.table != nil {
		stored.Layout, stored.Defaults = e.table.layout, map[int][]byte{}
		for i, column := range e.table.Columns {
			if column.Default != nil && !utf8.ValidString(*column.Default) {
				stored.Defaults[i] = []byte(*column.Default)
			}
		}
	}
	text, err := json.Marshal(stored)
	if err != nil {
		return encode(unknown("it could not be stored: %v", err))
	}
	return string(text)
}

func decode(text string) *entry {
	if text == "" {
		return nil
	}
	var stored storedEntry
	err := json.Unmarshal([]byte(text), &stored)
	if stored.Table != nil {
		stored.Table.layout = stored.Layout
		for i := range stored.Table.Columns {
			if bytes := stored.Defaults[i]; bytes != nil {
				stored.Table.Columns[i].Default = new(string(bytes))
			}
		}
	}
	switch newer := versioned.Check("its stored text", stored.Version, formatVersion); {
	case newer != nil:
		return unknown("%v", newer)
	case err != nil:
		return unknown("its stored text is damaged: %v", err)
	case stored.Version < 1, stored.Table != nil && !stored.Table.consistent():
		return unknown("its stored text is damaged")
	}
	e := &entry{table: stored.Table, why: stored.Unknown, charset: stored.Charset, untraced: stored.Untraced}
	e.moves, e.watermark = stored.Moves, stored.Watermark
	for _, text := range stored.Rivals {
		rival := decode(string(text))
		if rival.table == nil {
			return rival
		}
		e.rivals = append(e.rivals, rival.table)
	}
	return e
}

// consistent reports whether every position that t holds is in range.
func (t *Table) consistent() bool {
	outside := func(column int) bool { return column < 0 || column >= len(t.Columns) }
	return (t.Internal == nil || len(t.Internal) == len(t.Columns)) &&
		(t.RowEnd == -1 || !outside(t.RowEnd)) &&
		(t.layout.Hashes == 0 || !outside(t.layout.Hashes)) &&
		!slices.ContainsFunc(t.Key, outside) &&
		!slices.ContainsFunc(t.layout.Indexes, func(index ddl.Index) bool { return len(index.Parts) == 0 }) &&
		!slices.ContainsFunc(t.Doubtful, func(l Label) bool {
			return outside(l.Column) || l.Index < 0 || l.Index >= len(t.Columns[l.Column].Labels)
		})
}

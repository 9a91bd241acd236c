package sinks

import (
	"fmt"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks/internal/setting"
	"github.com/millrace-cdc/millrace/sinks/internal/shape"
)

func (e *Encoding) validateShape(problems *setting.Problems) {
	e.readColumns(problems)
	checkChoice(problems, "key_format", e.KeyFormat, "string", "json")
	if name := setting.Fold(e.Format); name == "canal-json" || name == "canal-protobuf" {
		problems.Require("key_format", setting.Fold(e.KeyFormat) == "" || !e.Canal.NullKeys, "canal.null_keys leaves the records without keys: remove one of the two")
	}
}

func (e *Encoding) readColumns(problems *setting.Problems) *shape.Columns {
	columns := new(shape.Columns)
	problems.Check("rename_columns", columns.Rename(e.RenameColumns))
	problems.Check("add_columns", columns.Add(e.AddColumns))
	return columns
}

// columns requires a valid Encoding.
func (e *Encoding) columns() *shape.Columns { return e.readColumns(setting.NewProblems[KeyError]()) }

// bareKey returns nil if keys are the format's.
func (e *Encoding) bareKey(env Env) *shape.BareKey {
	if setting.Fold(e.KeyFormat) != "string" {
		return nil
	}
	return &shape.BareKey{Options: e.options(env)}
}

// KeyNames returns the names of a table's columns in its keys. In a bare key, each name is empty.
func (e *Encoding) KeyNames(table *change.Table) []string {
	names := make([]string, len(table.Key))
	if shaped, err := e.columns().Table(table); err == nil && e.bareKey(Env{}) == nil {
		for n, i := range table.Key {
			names[n] = shaped.Columns[i].Name
		}
	}
	return names
}

// CheckRenames warns of each rename that matches no column of the tables.
func (f *Findings) CheckRenames(e *Encoding, tables []*change.Table) {
	for _, text := range e.columns().Unmatched(tables) {
		f.Warn("patterns", fmt.Sprintf("%q in rename_columns matches no column", text), "correct or remove it, unless the column will be created later")
	}
}

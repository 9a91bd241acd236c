package pipeline

import (
	"io"
	"math/bits"
	"strings"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/pipeline/internal/schema"
)

// A Catalog builds the table definitions (the schema history) of a checkpoint.
//
// Deprecated: Exported only for Millrace's own packages.
type Catalog struct {
	tracker *schema.Tracker
}

// NewCatalog starts from definitions, which may be nil.
//
// Deprecated: Exported only for Millrace's own packages.
func NewCatalog(server Server, definitions *change.Definitions) *Catalog {
	return &Catalog{schema.NewTracker(server.schema(), definitions)}
}

// DefineDatabase records the character set that a database's new tables inherit.
func (c *Catalog) DefineDatabase(name, charset string) { c.tracker.DefineDatabase(name, charset) }

// DefineTable records the output of SHOW CREATE TABLE. A table that cannot be parsed is
// recorded as unknown, which matters only if one of its rows is captured.
//
// The server prints ? for an emoji in an ENUM or SET label. If values is not nil, it is
// called for such a column's distinct values, by index or bit mask.
func (c *Catalog) DefineTable(name change.TableName, createTable string, values func(column string) (map[uint64]string, error)) error {
	if c.tracker.Define(name, createTable) != nil || values == nil {
		return nil
	}
	definition, err := c.tracker.Table(name)
	if err != nil || len(definition.Doubtful) == 0 {
		return err
	}
	found := map[int]map[uint64]string{}
	for _, label := range definition.Doubtful {
		column := definition.Columns[label.Column]
		if found[label.Column] == nil {
			if found[label.Column], err = values(column.Name); err != nil {
				return err
			}
		}
		for number, text := range found[label.Column] {
			if !usesLabel(column.Type, number, label.Index) {
				continue
			}
			if members := strings.Split(text, ","); column.Type == change.Set {
				text = members[min(bits.OnesCount64(number&(1<<label.Index-1)), len(members)-1)]
			}
			definition = definition.WithLabel(label, text)
			break
		}
	}
	c.tracker.Set(name, definition)
	return nil
}

// CorrectDefaults must be called after DefineTable. SHOW CREATE TABLE prints only six
// digits of a FLOAT's default, and ? for some characters and bytes. If the table has
// such defaults, stored is called for their exact values, and may decline to return
// them.
func (c *Catalog) CorrectDefaults(name change.TableName, stored func([]change.Column) ([]string, error)) error {
	definition, _ := c.tracker.Table(name)
	if definition == nil {
		return nil
	}
	lossy := definition.PrintedLossily()
	if len(lossy) == 0 {
		return nil
	}
	var columns []change.Column
	for _, i := range lossy {
		columns = append(columns, definition.Columns[i])
	}
	values, err := stored(columns)
	for n, value := range values {
		definition = definition.WithDefault(lossy[n], value)
	}
	c.tracker.Set(name, definition)
	return err
}

// OriginalOf returns the original table, if name is what gh-ost or pt-online-schema-change would call
// its copy.
//
// Deprecated: Exported only for Millrace's own packages.
func OriginalOf(name change.TableName) (change.TableName, bool) { return schema.OriginalOf(name) }

// NoteTable records that a table exists. Its definition need not be read until it is captured.
func (c *Catalog) NoteTable(name change.TableName) { c.tracker.NoteUnread(name) }

// ForgetTable records that a table exists but that its definition cannot be read.
func (c *Catalog) ForgetTable(name change.TableName, why string) { c.tracker.Forget(name, why) }

// Check returns why a table's definition is unknown, or nil if it is known.
func (c *Catalog) Check(name change.TableName) error {
	_, err := c.tracker.Table(name)
	return err
}

// Tables lists the tables that a filter captures.
func (c *Catalog) Tables(filter Filter) []change.TableName {
	return (&tables{tracker: c.tracker, filter: filter}).captured()
}

// Selection says how to SELECT a table so that its rows match those of a stream with this filter.
func (c *Catalog) Selection(name change.TableName, filter Filter) (Selection, error) {
	definition, err := c.tracker.Table(name)
	if err != nil {
		return Selection{}, err
	}
	p := project(name, definition, filter, c.tracker.Lineage(name))
	return Selection{p}, p.err
}

// Load reads the output of mysqldump --no-data.
func (c *Catalog) Load(dump io.Reader) error { return c.tracker.LoadDump(dump) }

// Definitions returns what has been recorded.
func (c *Catalog) Definitions() *change.Definitions { return c.tracker.Definitions() }

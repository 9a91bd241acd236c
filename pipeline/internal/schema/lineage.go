package schema

import (
	"encoding/hex"
	"encoding/json"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/pipeline/versioned"
)

// ColumnName is a column's full name, which is what column rules match.
type ColumnName struct {
	change.TableName
	Column string `json:"column"`
}

func (n ColumnName) String() string { return n.TableName.String() + "." + n.Column }

// Lineage holds the earlier names that renames have attached to one table name. Column
// rules match these names as well as a column's current name.
//
// It holds names, not rules, so editing or removing a rule also affects the renamed
// columns. Like a rule, it belongs to the name and not to the table: it outlives a
// table that is replaced, and is valid at any binlog position. Its maps are keyed by
// lowercase column names.
type Lineage struct {
	Version int `json:"version,omitempty"`
	// Origins are the earlier names of each column that a rule matched.
	Origins map[string][]ColumnName `json:"origins,omitempty"`
	// Tables are the names from which a table with unknown columns was renamed.
	Tables []change.TableName `json:"tables,omitempty"`
	// Former are the columns that the table last had, while it has no known definition.
	Former []string `json:"former,omitempty"`
	// Doubts are the protected columns whose values each column may hold.
	Doubts map[string][]ColumnName `json:"doubts,omitempty"`
	// Models are the tables that this one was created LIKE. Dormant is what it inherits
	// from them if it takes the name of one, as at the end of an online schema change.
	// Until then it is an independent table, and no rule matches the names in Dormant.
	Models  []change.TableName `json:"models,omitempty"`
	Dormant *Lineage           `json:"dormant,omitempty"`

	// Err is set if the stored text cannot be read.
	Err error `json:"-"`
}

const (
	lineageVersion = 1
	// With lineagePrefix and hex encoding, a key is a single word that parseKey does not
	// read as a table name.
	lineagePrefix = "lineage_"
)

func (t *Tracker) lineageKey(name change.TableName) string {
	return lineagePrefix + hex.EncodeToString([]byte(keyOf(t.server.fold(name))))
}

// Lineage returns a copy of a table name's lineage, which may be empty.
func (t *Tracker) Lineage(name change.TableName) *Lineage {
	l := newLineage()
	text := t.stored.Get(t.lineageKey(name))
	if text == "" {
		return l
	}
	err := json.Unmarshal([]byte(text), l)
	switch newer := versioned.Check("the record of earlier column names of "+name.String(), l.Version, lineageVersion); {
	case newer != nil:
		l.Err = newer
	case err != nil || l.Version < 1 || l.Origins == nil || l.Doubts == nil:
		l.Err = fmt.Errorf("the stored earlier column names of %s are damaged; "+
			"write column rules for the current names, then run `millrace position set --reread '%[1]s'`", name)
	}
	if l.Err != nil {
		unreadable := newLineage()
		unreadable.Err = l.Err
		return unreadable
	}
	return l
}

func newLineage() *Lineage {
	return &Lineage{Origins: map[string][]ColumnName{}, Doubts: map[string][]ColumnName{}}
}

func (l *Lineage) isEmpty() bool {
	return l == nil || len(l.Origins)+len(l.Tables)+len(l.Former)+len(l.Doubts) == 0 && l.Dormant.isEmpty()
}

// dormantFrom adds models to Models, and returns Dormant for the caller to extend.
func (l *Lineage) dormantFrom(models ...change.TableName) *Lineage {
	dormant := newLineage()
	if old := l.Dormant; old != nil {
		maps.Copy(dormant.Origins, old.Origins)
		maps.Copy(dormant.Doubts, old.Doubts)
		dormant.Tables, dormant.Former = old.Tables, old.Former
	}
	l.Models, l.Dormant = union(l.Models, models), dormant
	return dormant
}

// SetLineage stores a lineage, unless it stands for one that could not be read.
func (t *Tracker) SetLineage(name change.TableName, l *Lineage) {
	var text []byte
	if l.Dormant.isEmpty() {
		l.Models, l.Dormant = nil, nil
	}
	if !l.isEmpty() {
		l.Version = lineageVersion
		text, _ = json.Marshal(l) // plain data cannot fail
	}
	if key := t.lineageKey(name); l.Err == nil && t.stored.Get(key) != string(text) {
		t.stored = t.stored.With(map[string]string{key: string(text)})
	}
}

// Lineages yields the table names that have a lineage. The Tracker may change meanwhile.
func (t *Tracker) Lineages() iter.Seq[change.TableName] {
	return func(yield func(change.TableName) bool) {
		for key := range t.stored.Since(nil) {
			digits, found := strings.CutPrefix(key, lineagePrefix)
			name, err := hex.DecodeString(digits)
			if found && err == nil && !yield(parseKey(string(name))) {
				return
			}
		}
	}
}

// Names returns the names by which rules match a column, its own first.
func (l *Lineage) Names(table change.TableName, column string) []ColumnName {
	names := append([]ColumnName{{table, column}}, l.Origins[strings.ToLower(column)]...)
	for _, earlier := range l.Tables {
		names = append(names, ColumnName{earlier, column})
	}
	return names
}

// Doubt returns the protected columns whose values a column may hold, if rules would send it unmasked.
func (l *Lineage) Doubt(table change.TableName, column string, rules Rules) []ColumnName {
	doubts := l.Doubts[strings.ToLower(column)]
	if len(doubts) == 0 || protectors(rules, l.Names(table, column)) != nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(doubts), func(name ColumnName) bool { return !rules.Judge(name).protects() })
}

// EachColumnName visits the names of all known columns, and their earlier names.
func (t *Tracker) EachColumnName(visit func(ColumnName)) {
	for table := range t.Names() {
		l, columns := t.columnsOf(table)
		for _, column := range columns {
			for _, name := range append(l.Names(table, column), l.Doubts[strings.ToLower(column)]...) {
				visit(name)
			}
		}
	}
}

// columnsOf returns a table's lineage, and the columns that it has or was last known to have.
func (t *Tracker) columnsOf(table change.TableName) (*Lineage, []string) {
	l := t.Lineage(table)
	if known := t.get(table).table; known != nil {
		return l, known.columnNames()
	}
	return l, l.Former
}

func (t *Table) columnNames() (names []string) {
	for i, column := range t.Columns {
		if !t.isInternal(i) {
			names = append(names, column.Name)
		}
	}
	return names
}

// addTo adds to a column's list the names that it lacks.
func addTo(lists map[string][]ColumnName, column string, names ...ColumnName) {
	key := strings.ToLower(column)
	for _, name := range names {
		if !slices.Contains(lists[key], name) {
			lists[key] = append(lists[key], name)
		}
	}
}

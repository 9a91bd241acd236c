// Package schema follows the DDL in a binlog, and so knows each table's
// definition at every point of it.
package schema

import (
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/pipeline/internal/charset"
	"github.com/millrace-cdc/millrace/pipeline/internal/schema/ddl"
	"github.com/millrace-cdc/millrace/pipeline/internal/schema/lex"
)

// Server holds the properties of the source that decide what DDL means.
type Server struct {
	MariaDB        bool
	Version        int // 80402, 101111
	LowerCaseNames int // lower_case_table_names, or -1 if that is not known
}

// caseAdvice is for binlog files, which do not give lower_case_table_names.
const caseAdvice = "end source.url with ?lower_case_table_names=0 or =1, as the server had it"

func (s Server) mysqlSince(version int) bool { return !s.MariaDB && s.Version >= version }

func (s Server) fold(name change.TableName) change.TableName {
	if s.LowerCaseNames <= 0 {
		return name
	}
	return lowerCase(name)
}

func lowerCase(name change.TableName) change.TableName {
	return change.TableName{Database: strings.ToLower(name.Database), Name: strings.ToLower(name.Name)}
}

func (s Server) foldAll(names []change.TableName, more ...change.TableName) []change.TableName {
	folded := append(append([]change.TableName(nil), names...), more...)
	for i, name := range folded {
		folded[i] = s.fold(name)
	}
	return folded
}

// ErrNoTable is wrapped in the error for a table that the Tracker has never seen, or has seen dropped.
var ErrNoTable = errors.New("no table is known")

// Tracker holds the definitions of a server's databases and tables. It assumes that a
// name it does not have does not exist. So anything that exists but cannot be read must
// be passed to Forget or ForgetDatabase. A Tracker is not safe for concurrent use.
type Tracker struct {
	server Server
	rules  Rules // nil unless lineages are kept
	zones  Zones // nil without a server
	stored *change.Definitions
	// entries overlays stored with what has been decoded or changed; nil is an absent name.
	entries map[change.TableName]*entry
	changed map[change.TableName]struct{}
}

// entry is a table, with its definition or the reason why that is unknown, or
// a database, with its character set if that is known. It is immutable.
type entry struct {
	table   *Table
	why     string
	charset string
	// untraced marks an unknown table that may have taken the place of any other.
	untraced bool
	// The rest is for DDL that may have been about temporary tables: see rival.go and temporary.go.
	rivals    []*Table
	moves     []move
	watermark Watermark
}

func unknown(format string, args ...any) *entry { return &entry{why: fmt.Sprintf(format, args...)} }

func (e *entry) err(name change.TableName) error {
	if e.table != nil {
		return nil
	}
	return fmt.Errorf("the definition of %s is unknown, because %s", name, e.why)
}

// NewTracker returns a Tracker that continues from stored, which may be nil.
func NewTracker(server Server, stored *change.Definitions) *Tracker {
	return &Tracker{server: server, stored: stored, entries: map[change.TableName]*entry{}, changed: map[change.TableName]struct{}{}}
}

// Table returns a table's definition: the same pointer until that changes.
func (t *Tracker) Table(name change.TableName) (*Table, error) {
	e := t.get(name)
	switch {
	case e != nil && name.Name != "":
		return e.table, e.err(name)
	case t.server.LowerCaseNames < 0:
		return nil, fmt.Errorf("%w as %s (if DDL has it in another letter case, %s)", ErrNoTable, name, caseAdvice)
	}
	return nil, fmt.Errorf("%w as %s", ErrNoTable, name)
}

// Define sets a table's definition from SHOW CREATE TABLE, read in UTF-8 under
// an empty sql_mode or ANSI_QUOTES. After an error the definition is unknown.
func (t *Tracker) Define(name change.TableName, showCreateTable string) error {
	dialect := lex.Dialect{MariaDB: t.server.MariaDB, Mode: lex.ANSIQuotes}
	s := parse(t.server, dialect, name.Database, showCreateTable)
	s.session.setDescribed()
	e := unknown("the server's description of it is no CREATE TABLE")
	if s.ddl != nil && s.ddl.Verb == ddl.CreateTable {
		e = t.created(s, name)
	}
	t.put(name, e)
	return e.err(name)
}

// DefineDatabase sets a database's default character set.
func (t *Tracker) DefineDatabase(name, charsetName string) {
	e := &entry{}
	if set := charset.Lookup(charsetName); set != nil {
		e.charset = set.Name
	}
	t.put(change.TableName{Database: name}, e)
}

// Forget makes a table's definition unknown. In errors, why follows the word "because".
func (t *Tracker) Forget(name change.TableName, why string) { t.put(name, &entry{why: why}) }

// unread is the reason recorded by NoteUnread. It is stored, so it must not change.
const unread = "it was not captured at the start"

// NoteUnread records that a table exists, without its definition.
func (t *Tracker) NoteUnread(name change.TableName) { t.Forget(name, unread) }

// IsTable reports whether a name is certainly a table, not a view.
func (t *Tracker) IsTable(name change.TableName) bool {
	e := t.get(name)
	return e != nil && (e.table != nil || e.why == unread)
}

// ForgetAll is for a statement that may have changed or renamed any table.
func (t *Tracker) ForgetAll(why string) {
	for name := range t.Names() {
		t.put(name, &entry{why: why, untraced: true})
	}
}

// ForgetDatabase makes a database's default character set unknown.
func (t *Tracker) ForgetDatabase(name string) { t.put(change.TableName{Database: name}, &entry{}) }

// Set stores a definition that was made from row metadata, or by Fit or WithLabel.
func (t *Tracker) Set(name change.TableName, table *Table) { t.put(name, &entry{table: table}) }

// Names yields the tables, known and unknown, in a fixed order. The Tracker may change meanwhile.
func (t *Tracker) Names() iter.Seq[change.TableName] {
	return func(yield func(change.TableName) bool) {
		for key := range t.Definitions().Since(nil) {
			if name := parseKey(key); name.Name != "" && !yield(name) {
				return
			}
		}
	}
}

func (t *Tracker) tablesIn(database string) (tables []change.TableName) {
	prefix := keyOf(change.TableName{Database: database}) + ".`"
	for key := range t.Definitions().Since(nil) {
		if strings.HasPrefix(key, prefix) {
			tables = append(tables, parseKey(key))
		}
	}
	return tables
}

// ForgetTouched is for definitions that were read after s ran, but are needed at a
// position before s. It forgets the ones that s may have changed, and returns those
// tables.
func (t *Tracker) ForgetTouched(s Statement, why string) []change.TableName {
	tables, databases := s.touches()
	switch {
	case s.ddl == nil:
	case s.Err() != nil:
		tables = slices.Collect(t.Names())
	case s.ddl.IfNotExists:
		return nil // it did nothing, or created what was read, or what the stream will see created
	case dropsDatabase(s.ddl):
		tables = t.tablesIn(databases[0])
	}
	for _, name := range tables {
		t.Forget(name, why)
	}
	for _, name := range databases {
		t.ForgetDatabase(name)
	}
	return tables
}

// Definitions returns all that the Tracker holds: the same pointer until that changes.
func (t *Tracker) Definitions() *change.Definitions {
	if len(t.changed) == 0 {
		return t.stored
	}
	texts := make(map[string]string, len(t.changed))
	for name := range t.changed {
		if key, text := keyOf(name), encode(t.entries[name]); text != t.stored.Get(key) {
			texts[key] = text
		}
		if t.entries[name] == nil { // otherwise every name that was ever dropped would be kept
			delete(t.entries, name)
		}
	}
	t.stored, t.changed = t.stored.With(texts), map[change.TableName]struct{}{}
	return t.stored
}

func (t *Tracker) get(name change.TableName) *entry {
	name = t.server.fold(name)
	e, ok := t.entries[name]
	if !ok {
		e = decode(t.stored.Get(keyOf(name)))
		if e != nil {
			t.entries[name] = e
		}
	}
	return e
}

// put replaces an entry by one that need not have the same columns.
func (t *Tracker) put(name change.TableName, e *entry) {
	if t.rules != nil && name.Name != "" {
		t.replace(t.server.fold(name), t.get(name), e)
	}
	t.store(name, e)
}

func (t *Tracker) store(name change.TableName, e *entry) {
	name = t.server.fold(name)
	t.entries[name], t.changed[name] = e, struct{}{}
}

// databaseCharset returns the default of a table's database, or "" if that is unknown.
func (t *Tracker) databaseCharset(table change.TableName) string {
	if e := t.get(change.TableName{Database: table.Database}); e != nil {
		return e.charset
	}
	return ""
}

package ddl

import (
	"strings"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/pipeline/internal/charset"
	"github.com/millrace-cdc/millrace/pipeline/internal/schema/lex"
)

// maxClauses is well above the 4096 columns and 64 indexes that a table can have.
const maxClauses = 10_000

type reader struct {
	*lex.Cursor
	*Statement
	dialect  lex.Dialect
	version  int
	database string
}

// Read reads the statement at c, in which bare table names belong to database. It
// returns nil, having consumed nothing, if the statement defines no table or database.
func Read(c *lex.Cursor, d lex.Dialect, version int, database string) *Statement {
	r := reader{c, &Statement{}, d, version, database}
	r.OrReplace = r.At("CREATE OR REPLACE")
	switch {
	case r.Take("CREATE TABLE", "CREATE OR REPLACE TABLE"):
		r.createTable()
	case r.Take("CREATE TEMPORARY TABLE", "CREATE OR REPLACE TEMPORARY TABLE"):
		r.begin(CreateTemporary, change.CreateTable)
		r.subject()
	case r.Take("CREATE SEQUENCE", "CREATE OR REPLACE SEQUENCE"):
		r.begin(CreateTable, change.CreateTable)
		r.subject()
		r.Sequence = new(true)
	case r.Take("ALTER TABLE", "ALTER ONLINE TABLE"):
		r.alterTable()
	case r.Take("ALTER IGNORE TABLE", "ALTER ONLINE IGNORE TABLE", "ALTER IGNORE ONLINE TABLE"):
		r.RemovesRows = true // those that break a new constraint
		r.alterTable()
	case r.Take("RENAME TABLE", "RENAME TABLES"):
		r.renameTables()
	case r.Take("DROP TABLE", "DROP TABLES"):
		r.dropTables()
	case r.Take("DROP VIEW"):
		r.dropTables()
		r.Verb = DropViews
	case r.Take("DROP SEQUENCE"):
		r.dropTables()
		r.OnlySequences = true
	case r.Take("TRUNCATE TABLE", "TRUNCATE"):
		r.begin(Truncate, change.TruncateTable)
		r.subject()
	case r.atCreateIndex():
		r.createIndex()
	case r.Take("DROP INDEX"):
		r.dropIndex()
	case r.Take("CREATE DATABASE", "CREATE SCHEMA", "CREATE OR REPLACE DATABASE", "CREATE OR REPLACE SCHEMA"):
		r.databaseStatement(CreateDatabase, change.CreateDatabase)
	case r.Take("ALTER DATABASE", "ALTER SCHEMA"):
		r.databaseStatement(AlterDatabase, change.AlterDatabase)
	case r.Take("DROP DATABASE", "DROP SCHEMA"):
		r.databaseStatement(DropDatabase, change.DropDatabase)
	default:
		return nil
	}
	r.Statement.Err = c.Err()
	if r.Statement.Err == nil {
		r.Statement.Err = parseColumns(r.Columns, d)
		r.addColumnIndexes()
	} else if r.Verb == AlterTable && len(r.Names) > 0 {
		r.salvageNewNames()
	}
	return r.Statement
}

// TableName reads a table's name, which belongs to database unless it says otherwise.
func TableName(c *lex.Cursor, database string) change.TableName {
	c.Take(".")
	name := change.TableName{Database: database, Name: c.Name()}
	if c.Take(".") {
		name.Database, name.Name = name.Name, c.Name()
	}
	if name.Database == "" {
		c.Fail("no database is selected for table %.64q", name.Name)
	}
	if c.Err() != nil {
		return change.TableName{}
	}
	return name
}

func (r reader) tableName() change.TableName { return TableName(r.Cursor, r.database) }

func (r reader) begin(verb Verb, kind change.StatementKind) {
	r.Verb, r.Kind = verb, kind
	r.IfExists, r.IfNotExists = r.Take("IF EXISTS"), r.Take("IF NOT EXISTS")
}

func (r reader) subject() {
	if name := r.tableName(); name.Name != "" {
		r.Names = append(r.Names, name)
	}
	if r.Take("WAIT") {
		r.Next()
	}
	r.Take("NOWAIT")
}

// endNames discards an incomplete list of names.
func (r reader) endNames() {
	if !r.Done() {
		r.Unexpected()
	}
	if r.Cursor.Err() != nil {
		r.Names = nil
	}
}

func (r reader) renameTables() {
	r.begin(RenameTables, change.RenameTable)
	for more := true; more; more = r.Take(",") {
		r.subject()
		r.Expect("TO")
		r.subject()
	}
	r.endNames()
}

func (r reader) dropTables() {
	r.begin(DropTables, change.DropTable)
	for more := true; more; more = r.Take(",") {
		r.subject()
	}
	r.Take("RESTRICT", "CASCADE")
	r.endNames()
}

func (r reader) databaseStatement(verb Verb, kind change.StatementKind) {
	r.begin(verb, kind)
	name := r.database
	unnamed := r.At("DEFAULT", "CHARACTER", "CHAR", "COLLATE", "READ ONLY") ||
		r.At("CHARSET", "ENCRYPTION", "COMMENT") && (!r.Peek(1).IsName() || r.Peek(2).Kind == lex.End)
	if verb != AlterDatabase || !unnamed {
		name = r.Name()
	}
	if name == "" {
		r.Fail("it names no database")
		return
	}
	r.Names = []change.TableName{{Database: name}}
	for !r.Done() {
		if !r.charsetOption(&r.Charset) {
			r.Skip()
		}
	}
}

func (r reader) createTable() {
	r.begin(CreateTable, change.CreateTable)
	r.subject()
	if r.Take("LIKE", "( LIKE") {
		r.Like = r.tableName()
		return
	}
	if !r.atSelect() && r.Take("(") {
		for more := true; more; more = r.Take(",") {
			r.element(false)
		}
		r.Expect(")")
	}
	for !r.Done() {
		switch {
		case r.atSelect():
			r.Selects = true
			r.Fail("its columns come from a SELECT")
		case r.Take("START TRANSACTION"):
			r.StartsTransaction = true
		case !r.tableOption():
			r.Skip()
		}
	}
	if len(r.Columns) == 0 {
		r.Fail("it has no columns")
	}
}

// atSelect looks past brackets, which may also open a partitioning expression.
func (r reader) atSelect() bool {
	n := 0
	for n < lex.MaxDepth && r.Peek(n).Is("(") {
		n++
	}
	word := r.Peek(n)
	return r.At("AS") || word.Is("SELECT") || word.Is("TABLE") || word.Is("VALUES") || word.Is("WITH") && !r.At("WITH SYSTEM")
}

// tableOption reads a relevant option, or any option with an equals sign, which all engine-specific
// options have.
func (r reader) tableOption() bool {
	switch {
	case r.charsetOption(&r.Charset):
	case r.Take("WITH SYSTEM VERSIONING"):
		r.AddVersioning = true
	case r.Take("ENGINE =", "ENGINE"):
		r.Engine = strings.ToLower(r.Next().Text)
	case r.Take("SEQUENCE =", "SEQUENCE"):
		r.Sequence = new(r.Next().Text == "1")
	case r.Peek(0).IsName() && r.Peek(1).Is("="):
		r.Next()
		r.Next()
		r.Skip()
	default:
		return false
	}
	return true
}

// charsetOption reads CHARACTER SET or COLLATE into name.
func (r reader) charsetOption(name *string) bool {
	collation := r.Take("COLLATE", "DEFAULT COLLATE")
	if !collation && !r.Take("CHARSET", "CHARACTER SET", "CHAR SET", "DEFAULT CHARSET", "DEFAULT CHARACTER SET", "DEFAULT CHAR SET") {
		return false
	}
	r.Take("=")
	given := strings.ToLower(r.Next().Text)
	// To MySQL 5.7, COLLATE DEFAULT is CHARSET DEFAULT, except in CONVERT TO. Later versions reject it.
	resets := given == DefaultCharset && !r.dialect.MariaDB && name != &r.ConvertTo
	if collation && !resets {
		if given == DefaultCharset || strings.HasPrefix(given, "uca1400_") {
			return true // these fit any character set
		}
		given, _, _ = strings.Cut(given, "_")
	}
	if set := charset.Lookup(given); set != nil {
		*name = set.Name
	} else if given == DefaultCharset || given == "binary" {
		*name = given
	} else {
		r.Fail("unknown character set %.64q", given)
	}
	return true
}

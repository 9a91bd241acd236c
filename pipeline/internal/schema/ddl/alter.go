package ddl

import "github.com/millrace-cdc/millrace/pipeline/change"

// Clauses of ALTER TABLE that change neither columns nor keys.
var (
	// These come last and may hold commas.
	partitionClauses = []string{
		"PARTITION BY", "REMOVE PARTITIONING", "ADD PARTITION", "DROP PARTITION", "DISCARD PARTITION", "IMPORT PARTITION",
		"TRUNCATE PARTITION", "COALESCE PARTITION", "REORGANIZE PARTITION", "EXCHANGE PARTITION", "ANALYZE PARTITION",
		"CHECK PARTITION", "OPTIMIZE PARTITION", "REBUILD PARTITION", "REPAIR PARTITION", "UPGRADE PARTITIONING",
		"SECONDARY_LOAD", "SECONDARY_UNLOAD",
	}
	idleClauses = []string{
		"ALTER INDEX", "ALTER KEY", "ALTER CHECK", "ALTER CONSTRAINT", "DROP CHECK",
		"DROP PERIOD FOR SYSTEM_TIME", "DROP PERIOD IF EXISTS FOR SYSTEM_TIME", "DISCARD TABLESPACE",
		"IMPORT TABLESPACE", "FORCE", "WITH VALIDATION", "WITHOUT VALIDATION",
	}
	// These take a value, with or without an equals sign.
	idleOptions = []string{
		"ALGORITHM", "LOCK", "AUTO_INCREMENT", "AUTOEXTEND_SIZE", "AVG_ROW_LENGTH", "CHECKSUM", "COMMENT", "COMPRESSION",
		"CONNECTION", "DATA DIRECTORY", "INDEX DIRECTORY", "DELAY_KEY_WRITE", "ENCRYPTION", "ENGINE_ATTRIBUTE", "INSERT_METHOD",
		"KEY_BLOCK_SIZE", "MAX_ROWS", "MIN_ROWS", "PACK_KEYS", "PAGE_CHECKSUM", "PASSWORD", "ROW_FORMAT", "SECONDARY_ENGINE",
		"SECONDARY_ENGINE_ATTRIBUTE", "STATS_AUTO_RECALC", "STATS_PERSISTENT", "STATS_SAMPLE_PAGES", "STORAGE", "TABLESPACE",
		"TABLE_CHECKSUM", "TRANSACTIONAL", "UNION",
	}
)

func (r reader) alterTable() {
	r.begin(AlterTable, change.AlterTable)
	r.subject()
	switch {
	case r.At("ADD INDEX", "ADD KEY", "ADD UNIQUE", "ADD FULLTEXT", "ADD SPATIAL"):
		r.Kind = change.CreateIndex
	case r.At("DROP INDEX", "DROP KEY"):
		r.Kind = change.DropIndex
	}
	for !r.Done() && !r.At(partitionClauses...) {
		switch {
		case r.Take("DISABLE KEYS", "ENABLE KEYS"):
		case r.newTableName():
		default:
			r.Redefines = true
			r.noteRows()
			r.alterClause()
		}
		r.Take(",")
	}
	r.noteRows()
	if r.Take("EXCHANGE PARTITION") {
		r.Name()
		r.Expect("WITH TABLE")
		r.Exchanged = r.tableName()
	}
}

// noteRows looks at the next clause. REORGANIZE drops the rows that a new list of values leaves
// out. A discarded tablespace cannot be read, so only the import that follows counts.
func (r reader) noteRows() {
	replaces := r.At("EXCHANGE PARTITION", "IMPORT PARTITION", "IMPORT TABLESPACE", "UNION")
	removes := r.At("DROP PARTITION", "TRUNCATE PARTITION", "REORGANIZE PARTITION", "CONVERT PARTITION")
	r.RemovesRows = r.RemovesRows || replaces || removes
	r.AddsRows = r.AddsRows || replaces || r.At("CONVERT TABLE")
}

func (r reader) newTableName() bool {
	if r.At("RENAME COLUMN", "RENAME INDEX", "RENAME KEY") || !r.Take("RENAME TO", "RENAME AS", "RENAME =", "RENAME") {
		return false
	}
	r.RenameTo, r.Kind = r.tableName(), change.RenameTable
	return true
}

// salvageNewNames looks past a clause that was not understood for new names of the
// table and its columns, which column rules must follow. CHANGE and RENAME are reserved words.
func (r reader) salvageNewNames() {
	for r.Resume(); !r.Done(); r.Resume() {
		switch {
		case r.newTableName():
		case len(r.Edits) < maxClauses && r.Take("CHANGE COLUMN", "CHANGE", "RENAME COLUMN"):
			edit := Edit{Action: RenameColumn, IfExists: r.Take("IF EXISTS"), Name: r.columnName()}
			r.Take("TO")
			edit.To = r.columnName()
			r.Edits = append(r.Edits, edit)
		default:
			r.Next()
		}
	}
}

func (r reader) alterClause() {
	switch {
	case r.Take(idleClauses...):
		r.SkipClause()
	case r.Take("ORDER BY"):
		for !r.Done() {
			r.Skip()
		}
	case r.Take(idleOptions...):
		r.Take("=")
		r.Skip()
	case r.Take("ADD SYSTEM VERSIONING"):
		r.AddVersioning = true
	case r.Take("DROP SYSTEM VERSIONING"):
		r.DropVersioning = true
	case r.Take("ADD"):
		r.add()
	case r.Take("CHANGE COLUMN", "CHANGE"):
		r.column(&Column{IfExists: r.Take("IF EXISTS"), Replaces: r.columnName(), Name: r.columnName()})
	case r.Take("MODIFY COLUMN", "MODIFY"):
		column := &Column{IfExists: r.Take("IF EXISTS"), Name: r.columnName()}
		column.Replaces = column.Name
		r.column(column)
	case r.Take("DROP"):
		r.drop()
	case r.Take("ALTER COLUMN", "ALTER"):
		r.alterColumn()
	case r.Take("RENAME COLUMN"):
		r.rename(RenameColumn)
	case r.Take("RENAME INDEX", "RENAME KEY"):
		r.rename(RenameIndex)
	case r.Take("CONVERT TO"):
		for r.charsetOption(&r.ConvertTo) {
		}
		if !r.dialect.MariaDB { // only there does an earlier CHARSET remain the table's default
			r.Charset = ""
		}
	case r.Take("CONVERT PARTITION"):
		r.Name()
		r.Expect("TO TABLE")
		r.Detached = r.tableName()
	case r.Take("CONVERT TABLE"):
		r.Attached = r.tableName()
		r.SkipClause()
	case !r.tableOption():
		r.Unexpected()
	}
}

func (r reader) add() {
	r.Take("COLUMN")
	ifNotExists := r.Take("IF NOT EXISTS")
	if !r.Take("(") {
		r.element(ifNotExists)
		return
	}
	for more := true; more; more = r.Take(",") {
		r.element(ifNotExists)
	}
	r.Expect(")")
}

func (r reader) drop() {
	switch {
	case r.Take("PRIMARY KEY", "CONSTRAINT PRIMARY KEY"):
		r.edit(Edit{Action: DropIndex, Name: Primary})
	case r.Take("INDEX", "KEY"):
		r.edit(Edit{Action: DropIndex, IfExists: r.Take("IF EXISTS"), Name: r.columnName()})
	case r.Take("CONSTRAINT"):
		r.edit(Edit{Action: DropConstraint, IfExists: r.Take("IF EXISTS"), Name: r.Name()})
	case r.Take("FOREIGN KEY"):
		r.edit(Edit{Action: DropForeignKey, IfExists: r.Take("IF EXISTS"), Name: r.Name()})
	case r.Take("PERIOD FOR", "PERIOD IF EXISTS FOR"):
		r.edit(Edit{Action: DropPeriod, Name: r.Name()})
	default:
		r.Take("COLUMN")
		r.edit(Edit{Action: DropColumn, IfExists: r.Take("IF EXISTS"), Name: r.columnName()})
		r.Take("RESTRICT", "CASCADE")
	}
}

func (r reader) alterColumn() {
	edit := Edit{Action: SetDefault, IfExists: r.Take("IF EXISTS"), Name: r.columnName()}
	switch {
	case r.Take("SET DEFAULT"):
		edit.Default = r.defaultValue()
		r.edit(edit)
	case r.Take("DROP DEFAULT"):
		r.edit(edit)
	default:
		r.Expect("SET VISIBLE", "SET INVISIBLE")
	}
}

func (r reader) rename(action Action) {
	edit := Edit{Action: action, IfExists: r.Take("IF EXISTS"), Name: r.Name()}
	r.Expect("TO")
	edit.To = r.Name()
	r.edit(edit)
}

func (r reader) edit(e Edit) {
	r.Edits = append(r.Edits, e)
	r.checkSize()
}

func (r reader) checkSize() {
	if len(r.Columns)+len(r.Indexes)+len(r.Edits)+len(r.Periods) > maxClauses {
		r.Fail("it has more than %d clauses", maxClauses)
	}
}

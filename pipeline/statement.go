package pipeline

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/pipeline/internal/binlog"
	"github.com/millrace-cdc/millrace/pipeline/internal/schema"
)

// statement handles SQL text in the binlog. Errors never quote it, because it
// can hold row values and passwords.
func (p *parser) statement(header binlog.Header, s *schema.Statement, database []byte) error {
	if p.delivered {
		return nil
	}
	switch s.Kind {
	case schema.Savepoint:
		return p.buffer.mark(s.Name)
	case schema.RollbackTo:
		p.query.unbuffered = true
		return p.buffer.rollBackTo(s.Name)
	case schema.DDL:
		return p.define(header, s, string(database))
	case schema.DML:
		if truncate, ok := p.tables.tracker.AsTruncate(*s); ok {
			return p.define(header, &truncate, string(database))
		}
		if !s.Certain || slices.ContainsFunc(s.Tables, p.tables.mayBeCaptured) {
			if name, found := p.tables.firstVersionedByTransaction(s.Tables); found {
				return fmt.Errorf("table %s: %w; once it is versioned by time, %s and repair the table with `millrace verify --repair`",
					name, errVersionedByTransaction, skipAdvice)
			}
			return fmt.Errorf("a change that may affect a captured table was logged as a statement, not as rows; "+
				"set binlog_format=ROW and reconnect the session that wrote it (thread %d), "+
				"then %s and repair the tables with `millrace verify --repair`",
				p.walker.tx.Thread, skipAdvice)
		}
	case schema.Unknown:
		return fmt.Errorf("cannot tell what kind of statement this is; inspect it with mysqlbinlog, and if it changes no table, %s", skipAdvice)
	}
	return nil
}

// define applies DDL. If a table's new definition can be neither derived nor read from the
// server, it becomes unknown. That stops the stream only at the table's next row, and only
// if the table is captured then.
func (p *parser) define(header binlog.Header, s *schema.Statement, database string) error {
	effect, err := p.tables.apply(s, p.walker.tx.Position, p.walker.explicit)
	if err != nil {
		return err
	}
	if effect.Err != nil {
		p.spoilAll()
	}
	if effect.Err != nil && p.OnSilentChange != nil {
		p.reportAllSilent()
	}
	emptied := effect.Kind == change.TruncateTable || effect.Kind == change.CreateTable
	statement := &change.Statement{SQL: s.SQL, Kind: effect.Kind, Database: database, Target: effect.Target}
	for _, c := range effect.Changes {
		from, to := p.tables.ifCaptured(c.OldName, c.Old), p.tables.ifCaptured(c.NewName, c.New)
		name := cmp.Or(to, from)
		if name.Name == "" {
			continue
		}
		p.spoil(from)
		p.spoil(to)
		if p.Copier != nil && (from != to || emptied) {
			p.Copier.TableMoved(from, to, p.ahead())
		}
		if p.OnSilentChange != nil {
			p.reportSilent(from, to, &c)
		}
		if c.Err != nil {
			p.Log.Warn("the table's definition is unknown from here on", "table", name, "position", p.walker.tx.Position, "cause", c.Err)
		}
		statement.Changes = append(statement.Changes, change.TableChange{
			Name: name, Old: p.tables.describe(c.OldName, c.Old), New: p.tables.describe(c.NewName, c.New),
		})
	}
	if len(statement.Changes) > 0 {
		p.buffer.statements = append(p.buffer.statements, bufferedStatement{statement, p.origin(&header)})
	}
	return nil
}

var errVersionedByTransaction = errors.New("it is system-versioned by transaction id, " +
	"and MariaDB logs changes to such tables as statements regardless of binlog_format: " +
	"version it by TIMESTAMP(6), or add it to source.exclude_tables")

func versionedByTransaction(definition *schema.Table) bool {
	return definition.RowEnd >= 0 && definition.Columns[definition.RowEnd].Type == change.BigInt
}

// firstVersionedByTransaction looks only at captured tables.
func (t *tables) firstVersionedByTransaction(names []change.TableName) (_ change.TableName, found bool) {
	for _, name := range names {
		if definition, err := t.tracker.Table(name); err == nil && t.captures(name, definition) && versionedByTransaction(definition) {
			return name, true
		}
	}
	return change.TableName{}, false
}

package pipeline

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/pipeline/history"
	"github.com/millrace-cdc/millrace/pipeline/internal/binlog"
	"github.com/millrace-cdc/millrace/pipeline/internal/schema"
)

// A Rehearsal is a dry run. It follows a binlog's DDL and binds its tables with the same
// code as a stream, but decodes no rows. It shows whether a stream would know the definition
// of every captured table that it meets.
//
// Deprecated: Exported only for Millrace's own packages.
type Rehearsal struct {
	// These are as in Config.
	Source Source
	Server Server
	From   *change.Checkpoint
	Filter Filter
	Live   LiveServer
	// Later, if set, holds the definitions at the position that the stream is being rewound from.
	Later *change.Definitions
}

// Verdict is what a Rehearsal found.
//
// Deprecated: Exported only for Millrace's own packages.
type Verdict struct {
	// Stop is the first transaction with a table that cannot be bound, or nil.
	// If its cause is ErrUnmasked, a stream would not stop by itself.
	Stop *TransactionError
	// Obstacle is the first other reason for which a stream would stop, or nil. An operator
	// can deal with it once the stream gets there.
	Obstacle error
}

// ErrUnmasked means that a column would be sent unmasked, although it was protected
// under an earlier name and is protected under its current name.
//
// Deprecated: Exported only for Millrace's own packages.
var ErrUnmasked = errors.New("a protected column would be sent unmasked")

// Run runs the rehearsal, and closes the source. It returns only the source's errors.
func (r Rehearsal) Run(ctx context.Context) (Verdict, error) {
	defer r.Source.Close()
	past, err := history.Open(r.Server.History(), r.From)
	if err != nil {
		return Verdict{}, err
	}
	a := &actor{Rehearsal: r, renamed: NewCatalog(r.Server, r.Later).protectedAnew(r.Filter)}
	a.walker = walker{server: r.Server.schema(), identity: r.Server.Identity, visitor: a}
	defer a.walker.payload.Close()
	a.tables = newTables(ctx, &Config{Server: r.Server, Filter: r.Filter, Live: r.Live, Log: slog.New(slog.DiscardHandler)}, past, &a.walker)
	reader := eventReader{source: r.Source}
	for b := new(block); err == nil; b.reset() {
		reader.read(b)
		if b.err != nil {
			err = a.walker.explain(b.err)
		} else {
			err = a.walker.step(&b.events[0])
		}
	}
	switch {
	case ctx.Err() != nil:
		return Verdict{}, ctx.Err()
	case isSourceError(err):
		return a.verdict, err
	case errors.Is(err, io.EOF):
	case a.unbound:
		a.verdict.Stop, _ = errors.AsType[*TransactionError](err)
	default:
		a.note(err)
	}
	return a.verdict, nil
}

// actor is a Rehearsal's visitor.
type actor struct {
	Rehearsal
	walker  walker
	tables  *tables
	verdict Verdict
	// renamed maps each earlier name that has lost its rule to the name that has one.
	renamed map[schema.ColumnName]schema.ColumnName
	// passed is true if the open transaction is before From.
	passed bool
	// unbound is true if the walk has ended at a table map.
	unbound bool
}

func (a *actor) note(err error) {
	if a.verdict.Obstacle == nil {
		a.verdict.Obstacle = err
	}
}

func (a *actor) begin() {
	a.passed = a.Server.Passed(a.From, &a.walker.tx)
	a.tables.beginTransaction()
}

func (a *actor) tableMap(body []byte) error {
	if a.passed {
		return nil
	}
	err := a.tables.mapTable(a.walker.format, body)
	if errors.Is(err, ErrMaybeRenamed) {
		return a.obstacle(err)
	}
	if err == nil && len(a.renamed) > 0 {
		err = a.checkMasks(body)
	}
	a.unbound = err != nil
	return err
}

// checkMasks fails for a column that has not yet been renamed to the name that its rule now uses.
func (a *actor) checkMasks(tableMap []byte) error {
	bound, err := a.tables.bindingOf(tableMap)
	if err != nil || bound.projection == nil {
		return err
	}
	for i, column := range bound.table.Columns {
		name := schema.ColumnName{TableName: bound.table.TableName, Column: column.Name}
		later, found := a.renamed[name]
		if !found || slices.ContainsFunc(bound.masks, func(m maskedColumn) bool { return m.index == i }) {
			continue
		}
		if !a.has(later) { // after the rename, the earlier name belongs to another column
			return fmt.Errorf("%w: %s is still named %s at this position; add a rule for that name", ErrUnmasked, later, name)
		}
	}
	return nil
}

func (a *actor) has(name schema.ColumnName) bool {
	table, _ := a.tables.tracker.Table(name.TableName)
	return table != nil && slices.ContainsFunc(table.Columns, func(c change.Column) bool { return c.Name == name.Column })
}

func (a *actor) statement(_ binlog.Header, s *schema.Statement, _ []byte) (err error) {
	if !a.passed && s.Kind == schema.DDL {
		_, err = a.tables.apply(s, a.walker.tx.Position, a.walker.explicit)
	}
	return err
}

func (a *actor) obstacle(err error) error {
	if !a.passed {
		a.note(a.walker.locate(a.walker.eventStart, err))
	}
	return nil
}

func (a *actor) end(how outcome, _ string) error {
	if how == torn {
		a.tables.undoTransaction()
	}
	a.tables.endTransaction()
	return nil
}

func (a *actor) rows(*binlog.Header, []byte) error { return nil }
func (a *actor) previous(change.GTIDSet)           {}
func (a *actor) moved()                            {}

package pipeline

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/pipeline/history"
	"github.com/millrace-cdc/millrace/pipeline/internal/binlog"
	"github.com/millrace-cdc/millrace/pipeline/internal/schema"
)

// A LiveServer is the binlog's server in its current state, which may be far ahead of
// the stream. Its errors are treated like the Source's.
//
// Deprecated: Exported only for Millrace's own packages.
type LiveServer interface {
	// Define adds a table's current definition to catalog, or does nothing if there is no
	// such table. When it returns, any DDL that the definition reflects must be in the
	// binlog.
	Define(ctx context.Context, catalog *Catalog, table change.TableName) error
	// Binlog reads from the start of the transaction at from, or earlier, to the current
	// end of the binlog.
	Binlog(ctx context.Context, from change.Position) (Source, error)
	// ConvertZone is CONVERT_TZ, with "" for NULL.
	ConvertZone(ctx context.Context, datetime, from, to string) (string, error)
}

// zoneAsker gives a Tracker a server's time zones, and keeps the error that the Tracker cannot return.
type zoneAsker struct {
	convert func(datetime, from, to string) (string, error) // nil without a server
	err     error
}

func zonesOf(ctx context.Context, live LiveServer) zoneAsker {
	if live == nil {
		return zoneAsker{}
	}
	return zoneAsker{convert: func(datetime, from, to string) (string, error) {
		converted, err := live.ConvertZone(ctx, datetime, from, to)
		if err != nil {
			return "", liveError(ctx, "look up a time zone on the server", err)
		}
		return converted, nil
	}}
}

func (z *zoneAsker) ask(datetime, from, to string) (converted string) {
	if z.convert != nil && z.err == nil {
		converted, z.err = z.convert(datetime, from, to)
	}
	return converted
}

func liveError(ctx context.Context, action string, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return &sourceError{fmt.Errorf("%s: %w", action, err)}
}

// errDDLAhead means that a table's current definition may differ from the one at the stream's position.
var errDDLAhead = errors.New("later DDL may have changed the table")

// rereader reads from the server the definitions that the stream cannot derive.
//
// It reads a definition first, and then the binlog from the stream's position to the
// end. If no DDL in that range names the table, the definition is also valid at the
// stream's position. The binlog is scanned only once, however many tables are
// requested.
type rereader struct {
	ctx    context.Context
	live   LiveServer // nil for binlog files
	server Server
	walker *walker

	upcoming *schema.Upcoming
	// scanned is the transaction boundary up to which upcoming is complete.
	scanned change.Position

	labels binlog.Decoder
	// unsettled is the last table whose labels the server could not supply.
	unsettled *projection
}

// read returns a table's definition at the walker's position. The error wraps
// schema.ErrNoTable if there is no such table.
func (r *rereader) read(name change.TableName) (*schema.Table, error) {
	if r.live == nil {
		return nil, errors.New("the source is binlog files, not a server")
	}
	r.upcoming.Pass(r.walker.position)
	if err := r.checkUntouched(name); err != nil {
		return nil, err
	}
	catalog := NewCatalog(r.server, nil)
	if err := r.live.Define(r.ctx, catalog, name); err != nil {
		return nil, liveError(r.ctx, "read the definition of "+name.String(), err)
	}
	if err := r.scan(); err != nil {
		return nil, liveError(r.ctx, "look for later DDL on "+name.String(), err)
	}
	if err := r.checkUntouched(name); err != nil {
		return nil, err
	}
	return catalog.tracker.Table(name)
}

func (r *rereader) checkUntouched(name change.TableName) error {
	if at, touched := r.upcoming.Touches(name); touched {
		return fmt.Errorf("%w, in the statement that ends at %s", errDDLAhead, at)
	}
	return nil
}

func (r *rereader) scan() error {
	from := r.walker.position
	if r.walker.open {
		from = r.walker.tx.Position
	}
	if r.scanned.File != "" && r.scanned.Compare(from) > 0 {
		from = r.scanned
	}
	source, err := r.live.Binlog(r.ctx, from)
	if err != nil {
		return err
	}
	found, err := Scan{Source: source, Server: r.server, Starts: func(*change.Transaction) bool { return false }, upcoming: r.upcoming}.Run()
	if err == nil {
		r.scanned = found.Start.Position
		r.upcoming.Pass(r.walker.position)
	}
	return err
}

// ask is like rereader.read, but reuses the earlier answer if the stream has read this
// transaction before.
func (t *tables) ask(name change.TableName) (*schema.Table, error) {
	w := t.rereader.walker
	if !w.open {
		return t.rereader.read(name)
	}
	question := history.Question{Name: t.tracker.Key(name), Position: w.tx.Position, GTID: w.tx.GTID, AfterDDL: t.afterDDL}
	if definition := schema.DecodeTable(t.history.Recall(question)); definition != nil {
		return definition, nil
	}
	definition, err := t.rereader.read(name)
	if err == nil {
		t.history.Remember(question, schema.EncodeTable(definition))
	}
	return definition, err
}

// reread replaces a definition that is unknown or wrong for the given cause.
func (t *tables) reread(name change.TableName, cause error) (*schema.Table, error) {
	definition, err := t.ask(name)
	if err != nil {
		return nil, err
	}
	t.tracker.Reread(name, definition)
	t.log.Info("read the table's definition from the server; no later DDL has changed it",
		"table", name, "position", t.rereader.walker.position, "cause", cause)
	return definition, nil
}

// rereadChanged reads the definitions of captured tables that a statement has made
// unknown. This is the best time: later DDL is least likely, and the DDL message gets
// the tables' columns. If it fails, the table's next row tries again.
func (t *tables) rereadChanged(changes []schema.Change) {
	last := map[change.TableName]*schema.Change{}
	for i, c := range changes {
		delete(last, c.OldName)
		last[c.NewName] = &changes[i]
	}
	for i := range changes {
		if c := &changes[i]; c.Err != nil && last[c.NewName] == c && t.captures(c.NewName, nil) {
			if definition, err := t.reread(c.NewName, c.Err); err == nil {
				c.New, c.Err = definition, nil
			}
		}
	}
}

// settleLabels returns the binding for rows of a table that has uncertain ENUM or SET
// labels. A row that uses one is the first chance to learn its text, which the server shows
// only in rows. If the label stays uncertain, the decoder refuses the row.
func (t *tables) settleLabels(format binlog.Format, bound *binding, rows binlog.Rows) (*binding, error) {
	r, name := &t.rereader, bound.table.TableName
	if r.unsettled == bound.projection || !r.usesDoubtfulLabel(bound, rows) {
		return bound, nil
	}
	r.unsettled = bound.projection
	today, err := t.ask(name)
	if isSourceError(err) || errors.Is(err, context.Canceled) {
		return nil, err
	}
	settled := bound.definition
	for _, label := range settled.Doubtful {
		if today != nil && sameLabels(today, settled, label.Column) && !slices.Contains(today.Doubtful, label) {
			settled = settled.WithLabel(label, today.Columns[label.Column].Labels[label.Index])
		}
	}
	if settled == bound.definition {
		return bound, nil
	}
	t.log.Info("read ENUM or SET labels from the table's rows", "table", name)
	t.tracker.Set(name, settled)
	body := t.mapped[bound.tableID].body
	delete(t.mapped, bound.tableID)
	if err := t.mapTable(format, body); err != nil {
		return nil, err
	}
	return t.mapped[bound.tableID].binding, nil
}

func sameLabels(a, b *schema.Table, column int) bool {
	return len(a.Columns) == len(b.Columns) && a.Columns[column].Name == b.Columns[column].Name &&
		len(a.Columns[column].Labels) == len(b.Columns[column].Labels)
}

// usesDoubtfulLabel leaves damaged rows for the decoder to report.
func (r *rereader) usesDoubtfulLabel(bound *binding, rows binlog.Rows) bool {
	var scratch [2][]change.Value
	for r.labels.Reset(bound.layout, rows); ; {
		before, after, err := r.labels.Next()
		if err != nil {
			return false
		}
		if bound.rowEnd >= 0 {
			before, after = bound.current(before, &scratch[0]), bound.current(after, &scratch[1])
		}
		if bound.checkLabels(before) != nil || bound.checkLabels(after) != nil {
			return true
		}
	}
}

package pipeline

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/pipeline/history"
	"github.com/millrace-cdc/millrace/pipeline/internal/binlog"
	"github.com/millrace-cdc/millrace/pipeline/internal/schema"
)

// tables binds each rows event to the table definition at its position.
type tables struct {
	tracker      *schema.Tracker
	history      *history.History
	server       schema.Server
	filter       Filter
	log          *slog.Logger
	destinations []Destination
	hiddenRowIDs bool
	noShadowing  bool
	rereader     rereader
	zones        zoneAsker

	// settled holds the definitions from before the open transaction, if that transaction
	// has DDL. A restart reads the DDL again, so a checkpoint must not reflect it yet.
	settled   *change.Definitions
	unsettled bool
	// afterDDL is true if the open transaction has had DDL.
	afterDDL bool

	projections map[change.TableName]*projection
	// mapped caches table maps by id. Servers reuse ids, so an entry is valid only for a
	// map with the same bytes, and only for rows of the transaction that logged the map.
	mapped      map[uint64]*mapping
	transaction uint64
}

type mapping struct {
	body        []byte
	transaction uint64
	binding     *binding
}

// binding is all that a worker needs to decode a table's rows. It is immutable.
type binding struct {
	// projection is nil for a table that is not captured.
	*projection
	layout   *binlog.Layout
	tableID  uint64
	audience audience
}

func (b *binding) explain(err error) error { return fmt.Errorf("table %s: %w", b.table.TableName, err) }

// maxMapped bounds the cache of table maps, because ids keep growing while a server runs.
const maxMapped = 1 << 14

func newTables(ctx context.Context, config *Config, past *history.History, at *walker) *tables {
	t := &tables{
		history:  past,
		rereader: rereader{ctx: ctx, live: config.Live, server: config.Server, walker: at, upcoming: schema.NewUpcoming(config.Server.schema())},
		zones:    zonesOf(ctx, config.Live),
		server:   config.Server.schema(), filter: config.Filter, log: config.Log, destinations: config.Destinations,
		projections: map[change.TableName]*projection{}, mapped: map[uint64]*mapping{},
		hiddenRowIDs: config.Server.HiddenRowIDs, noShadowing: config.Server.NoShadowing,
	}
	t.track(past.Tables())
	return t
}

func (t *tables) track(definitions *change.Definitions) {
	t.tracker = schema.NewTracker(t.server, definitions).Follow(rulesOf(t.filter)).Ask(t.zones.ask)
}

func (t *tables) beginTransaction() {
	t.transaction++
	t.afterDDL = false
	if len(t.mapped) > maxMapped {
		clear(t.mapped)
	}
}

func (t *tables) endTransaction() { t.settled, t.unsettled = nil, false }

// undoTransaction reverts the DDL of a transaction that never committed, and reports
// whether it had any.
func (t *tables) undoTransaction() bool {
	if !t.unsettled {
		return false
	}
	t.track(t.settled)
	clear(t.mapped)
	clear(t.projections)
	t.endTransaction()
	return true
}

func (t *tables) definitions() *change.Definitions {
	if t.unsettled {
		return t.settled
	}
	return t.tracker.Definitions()
}

// apply applies DDL. If the DDL is part of a longer transaction, checkpoints do not
// reflect it until the transaction ends.
func (t *tables) apply(s *schema.Statement, at change.Position, inTransaction bool) (schema.Effect, error) {
	if inTransaction {
		t.settled, t.unsettled = t.definitions(), true
	}
	t.afterDDL = true
	effect := t.tracker.Apply(*s)
	if effect.Err != nil {
		t.log.Warn("cannot tell which tables a DDL statement changes, so all table definitions are unknown from here on", "position", at, "cause", effect.Err)
		t.tracker.ForgetAll(unreadableAt(at))
	}
	t.rereadChanged(effect.Changes)
	if effect.Err != nil || len(effect.Changes) > 0 {
		clear(t.mapped)
	}
	t.logInherited(effect.Inherited, at)
	// A new projection tells a running snapshot about DDL that the definition does not
	// show, such as a collation change, which reorders the key.
	for _, c := range effect.Changes {
		delete(t.projections, c.OldName)
		delete(t.projections, c.NewName)
		t.warnOfLostFilter(c.OldName, c.NewName, at)
	}
	return effect, t.zones.err
}

func unreadableAt(at change.Position) string {
	return fmt.Sprintf("the statement at %s cannot be read and may have changed it", at)
}

func (t *tables) logInherited(inherited []schema.Inheritance, at change.Position) {
	for _, i := range inherited {
		about := []any{"column", i.Column.String(), "rule_of", i.From.String(), "position", at}
		switch {
		case !t.filter.Table(i.Column.TableName):
		case i.Dormant:
			t.log.Warn("a table was created LIKE one with a masked or excluded column, but its own column is sent unmasked: "+
				"add a rule if it will hold sensitive values", about...)
		default:
			t.log.Info("a column inherits the mask or exclusion of another name; "+
				"`millrace position set --forget-names TABLE` removes the inherited rule", about...)
		}
	}
}

func (t *tables) captures(name change.TableName, definition *schema.Table) bool {
	return name.Name != "" && (definition == nil || !definition.Sequence) && t.filter.Table(name)
}

// ifCaptured returns name if the table is captured, and otherwise the zero name.
func (t *tables) ifCaptured(name change.TableName, definition *schema.Table) change.TableName {
	if !t.captures(name, definition) {
		return change.TableName{}
	}
	return name
}

func (t *tables) captured() (names []change.TableName) {
	for name := range t.tracker.Names() {
		if !t.filter.Table(name) {
			continue
		}
		if definition, _ := t.tracker.Table(name); t.captures(name, definition) {
			names = append(names, name)
		}
	}
	return names
}

// selectable returns a table's projection, or nil and no error if there is no such table.
func (t *tables) selectable(name change.TableName) (*projection, error) {
	definition, err := t.tracker.Table(name)
	if err == nil {
		err = t.ambiguity(name, definition, nil)
	}
	if err != nil && !errors.Is(err, schema.ErrNoTable) {
		if t.rereader.live != nil && t.rereader.walker.fileCreated == 0 { // the stream has no position here yet
			return nil, ErrStale
		}
		definition, err = t.reread(name, err)
	}
	switch {
	case errors.Is(err, schema.ErrNoTable), err == nil && definition.Sequence:
		return nil, nil
	case errors.Is(err, errDDLAhead):
		return nil, ErrStale
	case err != nil:
		return nil, err
	}
	p := t.project(name, definition)
	if p.err != nil {
		return nil, p.err
	}
	return p, nil
}

// mayBeCaptured reports whether writing to name can write to a captured table. A name
// that is not a known table may be a view of one.
func (t *tables) mayBeCaptured(name change.TableName) bool {
	definition, _ := t.tracker.Table(name)
	return t.captures(name, definition) || !t.tracker.IsTable(name) && name.Database != "mysql"
}

// describe returns a definition as a DDL message shows it.
func (t *tables) describe(name change.TableName, definition *schema.Table) *change.Table {
	if definition == nil {
		return nil
	}
	return project(name, definition, t.filter, t.tracker.Lineage(name)).table
}

// project returns the same *change.Table until DDL or row metadata changes the table.
func (t *tables) project(name change.TableName, definition *schema.Table) *projection {
	p := t.projections[name]
	if p == nil || p.definition != definition {
		p = project(name, definition, t.filter, t.tracker.Lineage(name))
		t.projections[name] = p
	}
	return p
}

func (t *tables) mapTable(format binlog.Format, body []byte) error {
	id, err := binlog.TableID(body)
	if err != nil {
		return err
	}
	if m := t.mapped[id]; m != nil && bytes.Equal(m.body, body) {
		m.transaction = t.transaction
		return nil
	}
	tableMap, err := binlog.ParseTableMap(format, body)
	if err != nil {
		return err
	}
	bound, err := t.bind(tableMap)
	if err != nil {
		return err
	}
	bound.tableID = id
	t.mapped[id] = &mapping{body: bytes.Clone(body), transaction: t.transaction, binding: bound}
	return nil
}

func (t *tables) bindingOf(rowsBody []byte) (*binding, error) {
	id, err := binlog.TableID(rowsBody)
	if err != nil {
		return nil, err
	}
	m := t.mapped[id]
	if m == nil || m.transaction != t.transaction {
		return nil, fmt.Errorf("a rows event for table id %d has no table map, so the binlog is damaged", id)
	}
	return m.binding, nil
}

// bind checks a table map against the tracked definition. If they agree, it uses the tracked
// definition, which has more detail: unique keys, hidden columns, UUID types. If they
// disagree, it asks the server. If that fails, it relies on full row metadata.
func (t *tables) bind(m *binlog.TableMap) (*binding, error) {
	definition, err := t.tracker.Table(m.Name)
	if !t.captures(m.Name, definition) {
		return &binding{}, nil
	}
	if err == nil {
		var bound *binding
		if bound, err = t.bindTracked(m, definition); err == nil {
			return bound, bound.err
		}
	}
	bound, unread := t.bindReread(m, err)
	if bound != nil {
		return bound, unread
	}
	columns, key, full := m.Definition()
	if !full && (isSourceError(unread) || errors.Is(unread, context.Canceled)) {
		return nil, unread
	}
	if !full {
		if errors.Is(err, schema.ErrNoTable) {
			err = fmt.Errorf("%w, perhaps because the user had no SELECT privilege on it (`millrace check` tests that)", err)
		}
		return nil, &DefinitionError{Table: m.Name, Err: fmt.Errorf("%w; it cannot be read from the server either (%s)", err, unread.Error())}
	}
	t.log.Info("took the table's definition from the binlog's row metadata", "table", m.Name, "cause", err)
	columns, key = withoutRowID(columns, key)
	definition = loggedDefinition(columns, key, t.server.MariaDB)
	t.tracker.Replacing(m.Name, definition)
	if bound, err = t.layOut(m, definition); err != nil {
		return nil, fmt.Errorf("table %s: %w", m.Name, err)
	}
	return bound, bound.err
}

// bindReread binds a table map to the server's definition, or returns nil and the reason.
func (t *tables) bindReread(m *binlog.TableMap, cause error) (*binding, error) {
	definition, err := t.reread(m.Name, cause)
	if err != nil {
		return nil, err
	}
	if definition.Sequence {
		return &binding{}, nil
	}
	bound, err := t.layOut(m, definition)
	if err != nil {
		return nil, fmt.Errorf("the server's current definition disagrees with the binlog: %w", err)
	}
	return bound, bound.err
}

func rereadAdvice(name change.TableName) string {
	return fmt.Sprintf("read its definition from the server with `millrace position set --reread '%s'`", name)
}

// layOut also stores any details that the table map adds to the definition.
func (t *tables) layOut(m *binlog.TableMap, tracked *schema.Table) (*binding, error) {
	definition, fits := tracked.Fit(t.definedWidth(m, tracked))
	if !fits {
		return nil, fmt.Errorf("the binlog has %d columns, but the definition has %d", m.Width(), len(tracked.Columns))
	}
	if len(definition.Doubtful) > 0 {
		definition = withLoggedLabels(definition, m)
	}
	p := t.project(m.Name, definition)
	layout, err := binlog.NewLayout(m, definition.Columns, p.wanted)
	if err != nil {
		return nil, err
	}
	if known, _ := t.tracker.Table(m.Name); known != definition {
		t.tracker.Set(m.Name, definition)
	}
	return &binding{projection: p, layout: layout, audience: audienceOf(t.destinations, m.Name)}, nil
}

func withLoggedLabels(definition *schema.Table, m *binlog.TableMap) *schema.Table {
	columns, _, full := m.Definition()
	for _, label := range definition.Doubtful {
		if full && label.Index < len(columns[label.Column].Labels) {
			definition = definition.WithLabel(label, columns[label.Column].Labels[label.Index])
		}
	}
	return definition
}

// loggedDefinition builds a definition from row metadata. The metadata does not mark
// the server's hidden columns, so they are recognized by their reserved names.
func loggedDefinition(columns []change.Column, key []int, mariaDB bool) *schema.Table {
	definition := &schema.Table{Columns: columns, Key: key, KeyIsPrimary: len(key) > 0, RowEnd: -1, Internal: make([]bool, len(columns))}
	for i, column := range columns {
		if !mariaDB {
			definition.Internal[i] = strings.HasPrefix(column.Name, "!hidden!")
			continue
		}
		definition.Internal[i] = strings.HasPrefix(column.Name, "DB_ROW_HASH_") && column.Type == change.BigInt
		periodEnd := column.Name == "row_end" && column.Declared == "timestamp(6)" && i > 0 && columns[i-1].Name == "row_start"
		if periodEnd && (len(key) == 0 || key[len(key)-1] == i) {
			definition.Internal[i-1], definition.Internal[i], definition.RowEnd = true, true, i
			definition.Key = key[:max(len(key)-1, 0)]
		}
	}
	return definition
}

package pipeline

import (
	"cmp"
	"errors"
	"io"
	"slices"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/pipeline/internal/binlog"
	"github.com/millrace-cdc/millrace/pipeline/internal/schema"
)

// Scan describes a quick pass over a binlog that decodes no rows. It finds where
// a stream would start, and which definitions have changed since.
//
// Deprecated: Exported only for Millrace's own packages.
type Scan struct {
	Source Source
	Server Server
	// GTIDs are the transactions before the source's first event. They are not needed if
	// the source starts at the beginning of a file, which lists them.
	GTIDs change.GTIDSet
	// After, if set, is the stream's checkpoint. The scan skips what it covers, and carries
	// its definitions and XA transactions forward to the new start.
	After *change.Checkpoint
	// Filter, if set, has the column rules that are to follow renames in After's definitions.
	Filter Filter
	// Starts is called for each transaction in turn, until it returns true for the stream's first one.
	Starts func(*change.Transaction) bool
	// SkipOne replaces Starts: the stream starts right after the first transaction.
	SkipOne bool
	// Catalog, if set, holds the current definitions. The scan then continues to the end of
	// the source, and makes the catalog forget the tables that DDL has touched since the
	// start.
	Catalog *Catalog
	// Until, if set, is the position of the Catalog's definitions. The scan ends there.
	Until *change.Checkpoint
	// Captures, if set, makes a scan with a Catalog find Forgotten.Unreadable.
	Captures func(change.TableName) bool
	// ConvertZone, if set, is LiveServer.ConvertZone. It is used to apply skipped DDL to After's
	// definitions.
	ConvertZone func(datetime, from, to string) (string, error)

	// upcoming, if set, receives every statement.
	upcoming *schema.Upcoming
}

// ScanResult is what a Scan found.
//
// Deprecated: Exported only for Millrace's own packages.
type ScanResult struct {
	// Start is the checkpoint before the transaction that was picked, or at the source's
	// end. It has definitions only if After does.
	Start *change.Checkpoint
	// Passed counts the transactions before Start.
	Passed int
	// Touched counts the names that the catalog was made to forget.
	Touched int
	// Forgotten lists those names. It is nil if there are none.
	Forgotten *Forgotten
	// Skipped is the transaction that SkipOne passed, or nil if there is none.
	Skipped *Skipped
}

// Forgotten lists the tables that a scan made its catalog forget.
//
// Deprecated: Exported only for Millrace's own packages.
type Forgotten struct {
	// Tables lists a table once for each time that it was forgotten.
	Tables []change.TableName
	// Unreadable are the captured tables that have rows before that DDL. A stream would stop at those
	// rows.
	Unreadable []change.TableName
}

// Skipped describes a transaction for the operator who skips it.
//
// Deprecated: Exported only for Millrace's own packages.
type Skipped struct {
	change.Transaction
	// Tables are the tables that it has rows for, captured or not.
	Tables []change.TableName
	HasDDL bool
}

// Run scans, and closes the source.
func (scan Scan) Run() (ScanResult, error) {
	defer scan.Source.Close()
	s := &scanner{Scan: scan, at: change.Checkpoint{Server: scan.Server.Identity, GTIDs: scan.GTIDs.Clone()}}
	s.zones.convert, s.written = scan.ConvertZone, map[change.TableName]bool{}
	s.walker = walker{server: scan.Server.schema(), identity: scan.Server.Identity, visitor: s}
	defer s.walker.payload.Close()
	if scan.After != nil {
		s.at.Prepared = scan.After.Prepared
		s.tracker = schema.NewTracker(scan.Server.schema(), scan.After.Definitions).Follow(rulesOf(scan.Filter)).Ask(s.zones.ask)
	}
	reader := eventReader{source: scan.Source}
	for b := new(block); !s.done(); b.reset() {
		reader.read(b)
		if errors.Is(b.err, io.EOF) {
			break
		} else if b.err != nil {
			return ScanResult{}, s.walker.explain(b.err)
		}
		if err := s.walker.step(&b.events[0]); err != nil {
			return ScanResult{}, err
		}
	}
	s.start()
	return s.result, s.zones.err
}

type scanner struct {
	Scan
	walker  walker
	at      change.Checkpoint
	result  ScanResult
	tracker *schema.Tracker
	pending []schema.Statement // the open transaction's DDL
	mapped  []change.TableName // the open transaction's tables, for SkipOne and Captures
	zones   zoneAsker
	// written has the captured tables that have rows, and false for those that were created first.
	written map[change.TableName]bool
	// anonymous is true if a transaction had no GTID, so no set describes the start.
	anonymous bool
}

func (s *scanner) done() bool {
	if s.result.Start == nil {
		return false
	}
	return s.Catalog == nil || s.Until != nil && s.Server.History().Reached(&s.at, s.Until)
}

func (s *scanner) start() {
	if s.result.Start != nil {
		return
	}
	start := s.at
	start.GTIDs = start.GTIDs.Clone()
	if s.anonymous || !s.Server.GTIDs {
		start.GTIDs = change.GTIDSet{}
	}
	if s.tracker != nil {
		start.Definitions = s.tracker.Definitions()
	}
	s.result.Start = &start
}

func (s *scanner) tableMap(body []byte) error {
	if !s.SkipOne && s.Captures == nil {
		return nil
	}
	// An unreadable table map may be the reason for the skip.
	if m, err := binlog.ParseTableMap(s.walker.format, body); err == nil && !slices.Contains(s.mapped, m.Name) {
		s.mapped = append(s.mapped, m.Name)
	}
	return nil
}

func (s *scanner) begin()                            { s.pending, s.mapped = nil, nil }
func (s *scanner) rows(*binlog.Header, []byte) error { return nil }
func (s *scanner) obstacle(error) error              { return nil }

func (s *scanner) previous(set change.GTIDSet) {
	if s.result.Start == nil {
		s.at.GTIDs = s.at.GTIDs.Union(set)
	}
}

func (s *scanner) moved() {
	if s.walker.fileBegun {
		s.at.Position, s.at.FileCreated = s.walker.position, s.walker.fileCreated
	}
	if s.result.Skipped != nil {
		s.start()
	}
}

func (s *scanner) statement(_ binlog.Header, statement *schema.Statement, _ []byte) error {
	if s.upcoming != nil {
		s.upcoming.Note(*statement, s.walker.position)
	}
	if statement.Kind == schema.DDL {
		s.pending = append(s.pending, *statement)
	}
	return nil
}

func (s *scanner) end(how outcome, xid string) error {
	tx := &s.walker.tx
	switch {
	case how == torn:
	case s.result.Start == nil && s.After != nil && s.Server.Passed(s.After, tx):
		s.pass(tx)
	case s.result.Start == nil && (s.SkipOne || !s.Starts(tx)):
		if s.SkipOne {
			s.result.Skipped = &Skipped{Transaction: *tx, Tables: s.mapped, HasDDL: len(s.pending) > 0}
		}
		s.pass(tx)
		s.result.Passed++
		s.carry(how, xid)
	default:
		s.start()
		if s.Catalog != nil {
			s.forgetTouched(tx)
			s.pass(tx)
		}
	}
	return nil
}

func (s *scanner) forgetTouched(tx *change.Transaction) {
	why := "DDL has changed it since the stream's start, at "
	if s.Until != nil {
		why = "the schema history begins only after the DDL that changed it at "
	}
	for _, statement := range s.pending {
		for _, name := range s.Catalog.tracker.ForgetTouched(statement, why+tx.Position.String()) {
			forgotten := cmp.Or(s.result.Forgotten, new(Forgotten))
			forgotten.Tables = append(forgotten.Tables, name)
			s.result.Touched, s.result.Forgotten = len(forgotten.Tables), forgotten
			if s.written[name] && !slices.Contains(forgotten.Unreadable, name) {
				forgotten.Unreadable = append(forgotten.Unreadable, name)
			}
			if statement.Creates() {
				s.written[name] = false
			}
		}
	}
	for _, name := range s.mapped {
		if _, seen := s.written[name]; !seen && s.Captures != nil && s.Captures(name) {
			s.written[name] = true
		}
	}
}

func (s *scanner) pass(tx *change.Transaction) {
	s.at.GTIDs.Add(tx.GTID)
	s.at.Time, s.anonymous = tx.Time, tx.GTID.IsZero()
}

// carry applies a skipped transaction to After's definitions and XA transactions, so
// that they stay correct.
func (s *scanner) carry(how outcome, xid string) {
	if s.After == nil {
		return
	}
	for _, statement := range s.pending {
		if s.tracker.Apply(statement).Err != nil {
			s.tracker.ForgetAll(unreadableAt(s.walker.tx.Position))
		}
	}
	if how == xaCommitted || how == xaRolledBack {
		s.at.Prepared = withoutXA(s.at.Prepared, xid)
	}
}

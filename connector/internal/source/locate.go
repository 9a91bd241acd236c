package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/millrace-cdc/millrace/pipeline"
	"github.com/millrace-cdc/millrace/pipeline/change"
)

// Pin resolves a start at the binlog's end to the current position, so that nothing committed
// during a slow start is missed. The position stays fixed as long as the server is the same.
func (s *Source) Pin(ctx context.Context, start Start) (_ Start, err error) {
	if s.Server != nil && start.atEnd() && (start.pinned == nil || start.pinned.Server != s.Describe().Identity) {
		start.pinned, err = s.committedEnd(ctx)
	}
	return start, err
}

// Locate returns the checkpoint of a start, with the table definitions at that position.
//
// No lock prevents DDL meanwhile. So Locate reads the definitions first, and then scans the binlog
// from the start to its end. It discards the definition of any table that DDL touches in that range.
func (s *Source) Locate(ctx context.Context, start Start) (*change.Checkpoint, error) {
	const tries = 5
	for try := 1; ; try++ {
		found, catalog, err := s.locateWithDefinitions(ctx, start)
		if err != nil {
			return nil, err
		}
		if found.Forgotten == nil || len(found.Forgotten.Unreadable) == 0 || try == tries {
			found.Start.Definitions = catalog.Definitions()
			return found.Start, nil
		}
		s.options.log().Warn("a captured table was written to and then altered before its definition could be read; "+
			"starting at the binlog's new end instead", "table", found.Forgotten.Unreadable[0], "skipped_from", found.Start.Position)
		start.pinned = nil
	}
}

func (s Start) atEnd() bool {
	return !s.Earliest && s.Position.File == "" && s.GTIDs.IsZero() && s.Time.IsZero()
}

func (s *Source) locateWithDefinitions(ctx context.Context, start Start) (found pipeline.ScanResult, catalog *pipeline.Catalog, err error) {
	if start, err = s.Pin(ctx, start); err != nil {
		return found, nil, err
	}
	catalog = pipeline.NewCatalog(s.Describe(), nil)
	if s.Server == nil || s.options.SchemaFile != "" {
		if err = s.loadSchemaFile(catalog); err == nil {
			found, err = s.locate(ctx, start, nil)
		}
		return found, catalog, err
	}
	if err = s.Server.defineAll(catalog); err != nil {
		return found, nil, err
	}
	if !start.atEnd() {
		found, err = s.locate(ctx, start, catalog)
		return found, catalog, err
	}
	end := *start.pinned
	found, err = s.forgetTouched(ctx, &end, catalog)
	found.Start = &end
	return found, catalog, err
}

func (s *Source) loadSchemaFile(catalog *pipeline.Catalog) error {
	if s.options.SchemaFile == "" {
		return nil
	}
	file, err := os.Open(s.options.SchemaFile)
	if err == nil {
		defer file.Close()
		err = catalog.Load(file)
	}
	if err != nil {
		return fmt.Errorf("source.schema_file %s: %w", s.options.SchemaFile, err)
	}
	return nil
}

// committedEnd is the end of the binlog as a complete checkpoint.
func (s *Source) committedEnd(ctx context.Context) (*change.Checkpoint, error) {
	end, err := s.end()
	if err != nil {
		return nil, err
	}
	if s.Server == nil || s.Describe().MariaDB { // only the binlog says which GTIDs precede a position
		if end.GTIDs, err = s.gtidsAt(ctx, end.Position); err != nil {
			return nil, err
		}
	}
	end.Time = time.Now()
	end.FileCreated, err = s.created(ctx, end.Position.File)
	return end, err
}

func (s *Source) gtidsAt(ctx context.Context, position change.Position) (gtids change.GTIDSet, err error) {
	if s.Server != nil && s.Describe().MariaDB && position.Offset < 1<<32 {
		err = s.Server.conn.Patient(func() error {
			gtids, err = s.Server.gtidSet(mariaGTIDsAt(position))
			return err
		})
		return gtids, err
	}
	found, err := s.scanTo(ctx, position, nil)
	if err != nil {
		return gtids, err
	}
	return found.Start.GTIDs, nil
}

func mariaGTIDsAt(position change.Position) string {
	return fmt.Sprintf("BINLOG_GTID_POS(X'%x', %d)", position.File, position.Offset)
}

// forgetTouched makes the catalog forget what DDL has changed since a checkpoint.
func (s *Source) forgetTouched(ctx context.Context, since *change.Checkpoint, catalog *pipeline.Catalog) (pipeline.ScanResult, error) {
	return s.scanFrom(ctx, since, pipeline.Scan{Catalog: catalog, Captures: s.options.Captures, Starts: func(*change.Transaction) bool { return true }})
}

// readToEnd reads the binlog from a checkpoint, or earlier, to its current end.
func (s *Source) readToEnd(ctx context.Context, from change.Checkpoint) (pipeline.Source, error) {
	if from.Server == s.Describe().Identity && s.Describe().MariaDB {
		from.GTIDs = change.GTIDSet{} // the position is equivalent, and needs no search
	}
	return s.readFrom(ctx, &from, false)
}

func (s *Source) scanFrom(ctx context.Context, from *change.Checkpoint, scan pipeline.Scan) (found pipeline.ScanResult, err error) {
	if scan.Source, err = s.readToEnd(ctx, *from); err != nil {
		return found, err
	}
	defer context.AfterFunc(ctx, scan.Source.Close)()
	scan.Server, scan.GTIDs, scan.After = s.Describe(), from.GTIDs, from
	if s.Server != nil {
		scan.ConvertZone = func(datetime, from, to string) (string, error) { return s.Server.ConvertZone(ctx, datetime, from, to) }
	}
	return scan.Run()
}

// Reread returns a checkpoint's definitions, with the chosen tables' replaced by their current
// ones. It also returns those tables, and the ones among them that DDL has touched since the checkpoint.
func (s *Source) Reread(ctx context.Context, at *change.Checkpoint, chosen func(change.TableName) bool) (
	definitions *change.Definitions, tables, touched []change.TableName, err error,
) {
	if s.Server == nil {
		return nil, nil, nil, errors.New("table definitions can be reread only from a server")
	}
	catalog := pipeline.NewCatalog(s.Describe(), at.Definitions)
	if tables, err = s.Server.patientTables(); err != nil {
		return nil, nil, nil, err
	}
	tables = slices.DeleteFunc(tables, func(name change.TableName) bool { return !chosen(name) })
	if err = s.Server.define(s.Server.conn, catalog, tables); err != nil {
		return nil, nil, nil, err
	}
	definitions = catalog.Definitions()
	for _, name := range tables {
		if err := catalog.Check(name); err != nil {
			return nil, nil, nil, err
		}
	}
	if _, err := s.forgetTouched(ctx, at, catalog); err != nil {
		return nil, nil, nil, err
	}
	touched = slices.DeleteFunc(slices.Clone(tables), func(name change.TableName) bool { return catalog.Check(name) == nil })
	return definitions, tables, touched, nil
}

func (s *Source) scan(ctx context.Context, position change.Position, gtids change.GTIDSet, catalog *pipeline.Catalog,
	starts func(*change.Transaction) bool,
) (pipeline.ScanResult, error) {
	stream, err := s.read(ctx, position, gtids, false)
	if err != nil {
		return pipeline.ScanResult{}, err
	}
	defer context.AfterFunc(ctx, stream.Close)()
	return pipeline.Scan{Source: stream, Server: s.Describe(), GTIDs: gtids, Starts: starts, Catalog: catalog}.Run()
}

// scanTo finds the transaction boundary at or before a position. It reads the file from its
// beginning, which also yields the GTID set.
func (s *Source) scanTo(ctx context.Context, position change.Position, catalog *pipeline.Catalog) (pipeline.ScanResult, error) {
	return s.scan(ctx, change.Position{File: position.File}, change.GTIDSet{}, catalog, func(tx *change.Transaction) bool {
		return position.Compare(change.Position{File: tx.Position.File, Offset: tx.End}) < 0
	})
}

// locate finds a start. A file's Previous_gtids lacks what SET gtid_purged has added, and MySQL
// rejects a GTID set that lacks those transactions. So locate adds gtid_purged. It reads the
// variable first, because more may be purged during the search.
func (s *Source) locate(ctx context.Context, start Start, catalog *pipeline.Catalog) (found pipeline.ScanResult, err error) {
	var purged change.GTIDSet
	if server := s.Describe(); s.Server != nil && server.GTIDs && !server.MariaDB && !start.atEnd() {
		if purged, err = s.Server.gtidSet("@@global.gtid_purged"); err != nil {
			return found, err
		}
	}
	found, err = s.locateInBinlog(ctx, start, catalog)
	if err == nil && !found.Start.GTIDs.IsZero() {
		found.Start.GTIDs = found.Start.GTIDs.Union(purged)
	}
	return found, err
}

func (s *Source) locateInBinlog(ctx context.Context, start Start, catalog *pipeline.Catalog) (found pipeline.ScanResult, err error) {
	files, err := s.files()
	if err != nil {
		return found, err
	}
	switch {
	case start.Earliest:
		return s.scanTo(ctx, change.Position{File: files[0].File}, catalog)
	case start.Position.File != "":
		i := slices.IndexFunc(files, func(file change.Position) bool { return file.File == start.Position.File })
		if i < 0 || files[i].Offset < start.Position.Offset {
			return found, fmt.Errorf("there is no position %s: the binlog runs from %s to %s", start.Position, files[0].File, files[len(files)-1])
		}
		if start.Cursor != nil {
			return s.locateCursor(ctx, *start.Cursor, catalog)
		}
		return s.scanTo(ctx, start.Position, catalog)
	case !start.GTIDs.IsZero():
		return s.locateGTIDs(ctx, start.GTIDs, catalog)
	case !start.Time.IsZero():
		return s.locateTime(ctx, files, start.Time, catalog)
	case start.pinned != nil:
		return pipeline.ScanResult{Start: new(*start.pinned)}, nil
	}
	found.Start, err = s.committedEnd(ctx)
	return found, err
}

func (s *Source) locateGTIDs(ctx context.Context, gtids change.GTIDSet, catalog *pipeline.Catalog) (found pipeline.ScanResult, err error) {
	switch {
	case !s.Describe().GTIDs:
		err = errors.New("the start is a GTID set, but the server's gtid_mode is not ON; start from FILE:POS")
	case s.Server != nil:
		err = cmp.Or(s.Server.checkExecuted(gtids), s.Server.checkNotPurged(gtids))
	default:
		err = s.checkFilesFollow(ctx, gtids)
	}
	if err != nil {
		return found, err
	}
	return s.scan(ctx, change.Position{}, gtids, catalog, func(tx *change.Transaction) bool { return !gtids.Contains(tx.GTID) })
}

// locateTime scans from the newest file that was created before the time.
func (s *Source) locateTime(ctx context.Context, files []change.Position, at time.Time, catalog *pipeline.Catalog) (found pipeline.ScanResult, err error) {
	var oldest time.Time
	later, _ := slices.BinarySearchFunc(files, at, func(file change.Position, at time.Time) int {
		begun, begunErr := s.firstTime(ctx, file.File)
		err, oldest = errors.Join(err, begunErr), cmp.Or(begun, at)
		return oldest.Compare(at.Truncate(time.Second))
	})
	if err != nil {
		return found, err
	}
	if later == 0 && oldest.After(at) {
		return found, fmt.Errorf("the binlog begins at %s, after the requested start time; choose a later time, "+
			"earliest or snapshot", oldest.UTC().Format(time.RFC3339))
	}
	return s.scan(ctx, change.Position{File: files[max(later-1, 0)].File}, change.GTIDSet{}, catalog, func(tx *change.Transaction) bool {
		if tx.Time.Nanosecond() == 0 { // only the second is logged
			return !tx.Time.Before(at.Truncate(time.Second))
		}
		return !tx.Time.Before(at)
	})
}

// Package source reads a MySQL or MariaDB server: it checks the
// settings, reads table definitions and follows the binlog. It also reads
// binlog files with no server. It never writes to a source.
package source

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strconv"
	"time"

	"github.com/millrace-cdc/millrace/connector/internal/mysqlconn"
	"github.com/millrace-cdc/millrace/pipeline"
	"github.com/millrace-cdc/millrace/pipeline/change"
)

// Options say how a source is read.
type Options struct {
	ServerID  uint32
	Heartbeat time.Duration
	SemiSync  bool
	Security  mysqlconn.Security
	// Queries is true if the stream needs the text of the statements that changed rows.
	Queries bool
	// SchemaFile, if set, gives the definitions at the start.
	SchemaFile string
	// NoShadowing becomes pipeline.Server.NoShadowing.
	NoShadowing bool
	Captures    func(change.TableName) bool
	// Log receives the warnings of Follow.
	Log *slog.Logger
}

func (o Options) log() *slog.Logger { return cmp.Or(o.Log, slog.Default()) }

// silentHeartbeats is how many heartbeats may be missed before the connection is considered dead.
const silentHeartbeats = 10

// Dialer returns the dialer for a server.
func (o Options) Dialer(address mysqlconn.Address) mysqlconn.Dialer {
	return mysqlconn.Dialer{Address: address, Security: o.Security, Timeout: silentHeartbeats * o.Heartbeat}
}

// Source is an open binlog, on a server or in a directory.
type Source struct {
	binlog
	// Server is nil for a directory.
	Server  *Server
	options Options
}

type binlog interface {
	// Describe describes the server that wrote the binlog.
	Describe() pipeline.Server
	// files returns the end of each file, oldest first. There is at least one.
	files() ([]change.Position, error)
	end() (*change.Checkpoint, error)
	// read starts at or before the first transaction that is not in gtids, or at or before position
	// if gtids is empty. Unless follow is set, it stops at the binlog's current end. A directory
	// uses both: it starts at position, and may lack the transactions in gtids.
	read(ctx context.Context, position change.Position, gtids change.GTIDSet, follow bool) (pipeline.Source, error)
	close()
}

// Open connects and checks the settings. The source is closed when ctx ends.
func Open(ctx context.Context, address mysqlconn.Address, options Options) (*Source, error) {
	if address.Dir != "" {
		dir, err := openDirectory(address.Dir, address.LowerCaseNames)
		return &Source{binlog: dir, options: options}, err
	}
	server, err := openServer(ctx, address, options)
	return &Source{binlog: server, Server: server, options: options}, err
}

// Describe describes the server that wrote the binlog.
func (s *Source) Describe() pipeline.Server {
	server := s.binlog.Describe()
	server.NoShadowing = s.options.NoShadowing
	return server
}

// Watermark returns the server's latest thread id. It returns nil for files, and if the server does not say.
func (s *Source) Watermark() (*pipeline.Watermark, error) {
	if s.Server == nil {
		return nil, nil
	}
	end, err := s.end()
	if err != nil {
		return nil, err
	}
	// CONNECTION_ID() could be that of an old session in a proxy's pool.
	row, err := s.Server.conn.QueryRow("SHOW GLOBAL STATUS LIKE 'Connections'", 2)
	if mysqlconn.IsLost(err) {
		return nil, err
	}
	var thread uint64
	if err == nil {
		thread, err = strconv.ParseUint(row[1], 10, 32)
	}
	if err != nil {
		s.options.log().Info("cannot read the server's latest thread id, so DDL that may refer to a temporary table stays ambiguous", "error", err)
		return nil, nil
	}
	return &pipeline.Watermark{Since: end.Position, Thread: uint32(thread)}, nil
}

// Close closes the source, but not the streams that Follow returned.
func (s *Source) Close() { s.close() }

// End returns a checkpoint, without definitions, that includes everything committed so far.
func (s *Source) End() (*change.Checkpoint, error) { return s.end() }

// Follow streams everything after a checkpoint, or says why it cannot. It returns the checkpoint
// again, with GTIDs if and only if they can be used.
//
// Afterwards, only these may be called: Describe, Close, and the Server's Dial, Oldest, ReadClock
// and pipeline.LiveServer methods.
func (s *Source) Follow(ctx context.Context, from change.Checkpoint) (pipeline.Source, *change.Checkpoint, error) {
	server := s.Describe()
	if !server.GTIDs {
		from.GTIDs = change.GTIDSet{}
	}
	if s.Server != nil {
		if err := s.Server.checkPromoted(from.GTIDs); err != nil {
			return nil, nil, err
		}
	}
	trails, err := s.positionTrails(ctx, &from)
	if err != nil {
		return nil, nil, err
	}
	if trails {
		from.Server = "" // so that only the GTIDs count
	}
	stream, err := s.readFrom(ctx, beforePrepared(from), true)
	if err != nil {
		return nil, nil, err
	}
	if server.GTIDs && from.GTIDs.IsZero() { // they may have been turned on since the checkpoint
		if from.GTIDs, err = s.gtidsAt(ctx, from.Position); err != nil {
			stream.Close()
			return nil, nil, err
		}
	}
	if s.Server != nil {
		stream = s.Server.watch(ctx, stream)
	}
	return stream, &from, nil
}

// positionTrails reports whether a stream switched from a server to MariaDB binlog files, and then
// stopped among transactions that it had already delivered. On MariaDB, the pipeline would treat
// everything after the position as new.
func (s *Source) positionTrails(ctx context.Context, from *change.Checkpoint) (bool, error) {
	if server := s.Describe(); s.Server != nil || !server.MariaDB || from.Server != server.Identity {
		return false, nil
	}
	if err := s.checkNotPurged(from.Position); err != nil {
		return false, err
	}
	reached, err := s.gtidsAt(ctx, from.Position)
	return err == nil && !reached.ContainsAll(from.GTIDs), err
}

// beforePrepared goes back to the oldest prepared XA transaction, whose rows are read again.
func beforePrepared(from change.Checkpoint) *change.Checkpoint {
	if len(from.Prepared) > 0 {
		oldest := from.Prepared[0]
		from.Server, from.Position = oldest.Server, oldest.Position
		if !from.GTIDs.IsZero() {
			from.GTIDs = oldest.GTIDs
		}
	}
	return &from
}

// readFrom reads from a checkpoint or earlier. It fails unless the source has everything after the
// checkpoint.
func (s *Source) readFrom(ctx context.Context, start *change.Checkpoint, follow bool) (_ pipeline.Source, err error) {
	byPosition := start.GTIDs.IsZero() || !s.Describe().GTIDs || s.Server == nil && start.Server == s.Describe().Identity
	if server := s.Describe(); !byPosition && s.Server != nil && server.MariaDB && start.Server == server.Identity {
		// Without gtid_strict_mode, MariaDB's sequence numbers can go backwards, and it then
		// rejects its own GTIDs.
		byPosition = errors.Is(s.Server.checkLogged(start.GTIDs), ErrDiverged)
	}
	if !byPosition && s.Server != nil && s.Server.replication.Filtered && start.Server == s.Describe().Identity {
		// MySQL counts transactions that it applies without logging as purged, and then rejects any
		// GTID set that lacks them.
		byPosition = errors.Is(s.Server.checkNotPurged(start.GTIDs), ErrPurged)
	}
	switch {
	case byPosition:
		if err := cmp.Or(s.checkSameServer(start), s.checkNotPurged(start.Position)); err != nil {
			return nil, err
		}
		if s.Server != nil {
			return s.read(ctx, start.Position, change.GTIDSet{}, follow)
		}
		return s.read(ctx, start.Position, start.GTIDs, follow)
	case s.Server != nil:
		err = s.Server.checkNotPurged(start.GTIDs)
	default:
		err = s.checkFilesFollow(ctx, start.GTIDs)
	}
	if err != nil {
		return nil, err
	}
	return s.read(ctx, change.Position{}, start.GTIDs, follow)
}

// firstTime returns the first timestamp in the binlog from a file on, or the zero time if there is
// none. That is the file's creation time, unless Galera has omitted it.
func (s *Source) firstTime(ctx context.Context, file string) (time.Time, error) {
	stream, err := s.read(ctx, change.Position{File: file}, change.GTIDSet{}, false)
	if err != nil {
		return time.Time{}, err
	}
	defer stream.Close()
	for {
		event, _, err := stream.Next(nil)
		if errors.Is(err, io.EOF) {
			return time.Time{}, nil
		} else if err != nil {
			return time.Time{}, err
		}
		if seconds := binary.LittleEndian.Uint32(event); seconds != 0 {
			return time.Unix(int64(seconds), 0), nil
		}
	}
}

// created returns a file's creation time, or 0 if the file does not record it.
func (s *Source) created(ctx context.Context, file string) (uint32, error) {
	stream, err := s.read(ctx, change.Position{File: file}, change.GTIDSet{}, false)
	if err != nil {
		return 0, err
	}
	event, err := formatEvent(stream)
	if err != nil {
		return 0, err
	}
	return binary.LittleEndian.Uint32(event), nil
}

func (s *Source) checkNotPurged(position change.Position) error {
	files, err := s.files()
	switch {
	case err != nil || slices.ContainsFunc(files, func(file change.Position) bool { return file.File == position.File }):
		return err
	case s.Server == nil && position.Compare(files[0]) > 0:
		return fmt.Errorf("%w: the stream is at %s, and that file is missing; add it", ErrBinlogGap, position)
	}
	return fmt.Errorf("%w: the stream needs %s but the oldest file is %s; %s", ErrPurged, position, files[0].File, purgedAdvice)
}

// checkFilesFollow makes sure that no transaction is missing between a set and the first file.
func (s *Source) checkFilesFollow(ctx context.Context, gtids change.GTIDSet) error {
	found, err := s.locate(ctx, Start{Earliest: true}, nil)
	if err == nil && !gtids.ContainsAll(found.Start.GTIDs) {
		err = fmt.Errorf("%w: the files begin after %s but the stream is at %s; add the older files", ErrPurged, found.Start.GTIDs, gtids)
	}
	return err
}

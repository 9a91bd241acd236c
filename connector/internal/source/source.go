package source

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/millrace-cdc/millrace/pipeline"
	"github.com/millrace-cdc/millrace/pipeline/change"
)

// Options say how a source is read.
type Options struct {
	ServerID  uint32
	Heartbeat time.Duration
	SemiSync  bool
	Security  Security
	// SchemaFile, if set, gives the definitions at the start.
	SchemaFile string
	Captures   func(change.TableName) bool
}

// silentHeartbeats is how many heartbeats may fail to come before a link is dead.
const silentHeartbeats = 10

// Dialer returns the dialer for a server.
func (o Options) Dialer(address Address) Dialer {
	return Dialer{Address: address, Security: o.Security, Timeout: silentHeartbeats * o.Heartbeat}
}

// Source is an open binlog, on a server or in a folder.
type Source struct {
	binlog
	// Server is nil for a folder.
	Server  *Server
	options Options
}

type binlog interface {
	// Describe tells what wrote the binlog.
	Describe() pipeline.Server
	// files returns the end of each file, oldest first. There is at least one.
	files() ([]change.Position, error)
	end() (*change.Checkpoint, error)
	// read starts no later than after gtids, or if that is empty than at position.
	// Unless it is to follow the binlog, it ends where that ends now.
	read(ctx context.Context, position change.Position, gtids change.GTIDSet, follow bool) (pipeline.Source, error)
	close()
}

// Open connects and checks the settings. The source is closed when ctx ends.
func Open(ctx context.Context, address Address, options Options) (*Source, error) {
	if address.Dir != "" {
		folder, err := openFolder(address.Dir, address.LowerCaseNames)
		return &Source{binlog: folder, options: options}, err
	}
	server, err := openServer(ctx, address, options)
	return &Source{binlog: server, Server: server, options: options}, err
}

// Close leaves open the streams that Follow returned.
func (s *Source) Close() { s.close() }

// End returns a checkpoint, without definitions, that passes all that is committed now.
func (s *Source) End() (*change.Checkpoint, error) { return s.end() }

// Follow streams all that comes after a checkpoint, or says why it cannot. It
// returns the checkpoint again, with GTIDs if and only if they can be used.
func (s *Source) Follow(ctx context.Context, from change.Checkpoint) (pipeline.Source, *change.Checkpoint, error) {
	server := s.Describe()
	if !server.GTIDs {
		from.GTIDs = change.GTIDSet{}
	}
	stream, err := s.readFrom(ctx, beforePrepared(from), true)
	if err != nil || !server.GTIDs || !from.GTIDs.IsZero() {
		return stream, &from, err
	}
	// GTIDs may have been turned on since the checkpoint.
	if from.GTIDs, err = s.gtidsAt(ctx, from.Position); err != nil {
		stream.Close()
	}
	return stream, &from, err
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

// readFrom reads from no later than a checkpoint, if all that follows it is here.
func (s *Source) readFrom(ctx context.Context, start *change.Checkpoint, follow bool) (_ pipeline.Source, err error) {
	byPosition := start.GTIDs.IsZero() || !s.Describe().GTIDs || s.Server == nil && start.Server == s.Describe().Identity
	if server := s.Describe(); !byPosition && s.Server != nil && server.MariaDB && start.Server == server.Identity {
		// Without gtid_strict_mode its numbers can go backwards, and then it disowns its own GTIDs.
		byPosition = errors.Is(s.Server.checkLogged(start.GTIDs), ErrDiverged)
	}
	switch {
	case byPosition:
		if err := cmp.Or(s.checkSameServer(start), s.checkNotPurged(start.Position)); err != nil {
			return nil, err
		}
		return s.read(ctx, start.Position, change.GTIDSet{}, follow)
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

func (s *Source) checkSameServer(checkpoint *change.Checkpoint) error {
	if identity := s.Describe().Identity; checkpoint.Server != identity {
		return fmt.Errorf("%w: %s is a position of server %s, this is %s, and without GTIDs it means nothing here; %s; "+
			"or go on from a position that you have worked out, with `millrace position set FILE:POS`",
			ErrDiverged, checkpoint.Position, checkpoint.Server, identity, divergedAdvice)
	}
	return nil
}

// CheckDelivered fails unless all that a checkpoint has passed is in the source's history.
func (s *Source) CheckDelivered(ctx context.Context, checkpoint *change.Checkpoint) error {
	// The file is better proof than gtid_executed, which lacks a commit that still
	// waits for our semi-sync ack.
	if proven, err := s.checkFile(ctx, checkpoint); proven || err != nil {
		return err
	}
	if checkpoint.GTIDs.IsZero() || !s.Describe().GTIDs {
		return s.checkSameServer(checkpoint)
	}
	if s.Server == nil {
		return nil
	}
	delivered := checkpoint.GTIDs.Clone()
	for partial := checkpoint.Partial; partial != nil; partial = partial.Next {
		delivered.Add(partial.GTID)
	}
	return s.Server.checkExecuted(delivered)
}

// checkFile fails if the checkpoint is this server's and its binlog has since
// been reset or has lost its end. It reports whether the checkpoint's file proves
// that neither has happened.
func (s *Source) checkFile(ctx context.Context, checkpoint *change.Checkpoint) (proven bool, err error) {
	if checkpoint.Server != s.Describe().Identity {
		return false, nil
	}
	files, err := s.files()
	if err != nil {
		return false, err
	}
	at := checkpoint.Position
	i := slices.IndexFunc(files, func(file change.Position) bool { return file.File == at.File })
	switch {
	case i < 0 && at.Compare(files[0]) < 0:
		return false, nil
	case i < 0 || files[i].Offset < at.Offset:
		if i < 0 {
			i = len(files) - 1
		}
		return false, fmt.Errorf("%w: the stream had come to %s and the binlog ends at %s, so it was reset or lost its end in a crash; %s",
			ErrDiverged, at, files[i], divergedAdvice)
	case checkpoint.FileCreated == 0:
		return false, nil
	}
	created, err := s.created(ctx, at.File)
	if err == nil && created != checkpoint.FileCreated {
		err = fmt.Errorf("%w: its %s was begun at %s and the checkpoint's at %s, so the binlog was reset; %s", ErrDiverged, at.File,
			time.Unix(int64(created), 0).UTC().Format(time.RFC3339), time.Unix(int64(checkpoint.FileCreated), 0).UTC().Format(time.RFC3339),
			divergedAdvice)
	}
	return err == nil, err
}

// created returns the time at which a file was begun.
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
	if err == nil && !slices.ContainsFunc(files, func(file change.Position) bool { return file.File == position.File }) {
		err = fmt.Errorf("%w: it needs %s and the oldest file is %s; %s", ErrPurged, position, files[0].File, purgedAdvice)
	}
	return err
}

// checkFilesFollow makes sure that no transaction lies between a set and the first file.
func (s *Source) checkFilesFollow(ctx context.Context, gtids change.GTIDSet) error {
	found, err := s.locate(ctx, Start{Earliest: true}, nil)
	if err == nil && !gtids.ContainsAll(found.Start.GTIDs) {
		err = fmt.Errorf("%w: the files begin after %s and the stream is at %s; add the older ones", ErrPurged, found.Start.GTIDs, gtids)
	}
	return err
}

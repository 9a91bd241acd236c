package source

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/millrace-cdc/millrace/pipeline"
	"github.com/millrace-cdc/millrace/pipeline/change"
)

func (s *Source) checkSameServer(checkpoint *change.Checkpoint) error {
	if identity := s.Describe().Identity; checkpoint.Server != identity {
		return fmt.Errorf("%w: %s is a position on server %s, but this is server %s, "+
			"and without GTIDs a position does not carry over; %s; or work out the matching position, "+
			"and run `millrace position set FILE:POS`",
			ErrDiverged, checkpoint.Position, checkpoint.Server, identity, divergedAdvice)
	}
	return nil
}

// CheckDelivered fails unless everything that a checkpoint has passed is in the source's history.
func (s *Source) CheckDelivered(ctx context.Context, checkpoint *change.Checkpoint) error {
	// The file is better proof than gtid_executed, which lacks a commit that still
	// waits for our semi-sync ack.
	if proven, err := s.checkFile(ctx, checkpoint); proven || err != nil {
		return err
	}
	if checkpoint.GTIDs.IsZero() || !s.Describe().GTIDs {
		return s.checkSameServer(checkpoint)
	}
	if s.Server != nil && s.Server.galera == ownGTIDs && checkpoint.Server != s.Describe().Identity && checkpoint.Server != filesIdentity {
		return fmt.Errorf("%w: the stream was on server %s, and this is a Galera node without wsrep_gtid_mode, where the same GTIDs "+
			"can name other transactions; %s", ErrDiverged, checkpoint.Server, divergedAdvice)
	}
	if err := s.checkGTIDsNotReused(ctx, checkpoint); err != nil {
		return err
	}
	if s.Server == nil {
		return s.checkRelated(ctx, checkpoint)
	}
	delivered := checkpoint.GTIDs.Clone()
	for partial := checkpoint.Partial; partial != nil; partial = partial.Next {
		delivered.Add(partial.GTID)
	}
	return s.Server.checkExecuted(delivered)
}

// checkFile fails if the checkpoint belongs to this server and its binlog has since been reset or
// truncated. It reports whether the checkpoint's file proves that neither has happened.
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
	case i < 0 && at.Compare(files[len(files)-1]) < 0 && (s.Server == nil || at.Compare(files[0]) < 0):
		return false, nil
	case i < 0 || files[i].Offset < at.Offset:
		if i < 0 {
			i = len(files) - 1
		}
		return false, fmt.Errorf("%w: the stream had reached %s but the binlog ends at %s, "+
			"so the binlog was reset or lost its end in a crash; %s",
			ErrDiverged, at, files[i], divergedAdvice)
	case checkpoint.FileCreated == 0:
		return false, nil
	}
	created, err := s.created(ctx, at.File)
	if err == nil && created != checkpoint.FileCreated {
		err = fmt.Errorf("%w: the source's %s was created at %s but the checkpoint's at %s, so the binlog was reset; %s", ErrDiverged, at.File,
			time.Unix(int64(created), 0).UTC().Format(time.RFC3339), time.Unix(int64(checkpoint.FileCreated), 0).UTC().Format(time.RFC3339),
			divergedAdvice)
	}
	return err == nil, err
}

// checkGTIDsNotReused fails if GTIDs that the checkpoint has passed now name other transactions,
// which the stream would skip. A server reuses GTIDs after a reset or a restore, so their presence
// in gtid_executed proves nothing.
func (s *Source) checkGTIDsNotReused(ctx context.Context, checkpoint *change.Checkpoint) error {
	files, err := s.files()
	if err != nil {
		return err
	}
	oldest := files[0].File
	if s.Server == nil || checkpoint.Server != s.Describe().Identity {
		return s.checkNotCommittedSince(ctx, checkpoint, oldest)
	}
	if checkpoint.Position.File == oldest || checkpoint.Position.Compare(files[0]) > 0 {
		return nil
	}
	// The checkpoint's file is gone, so everything that the checkpoint has passed must precede the
	// oldest file.
	purged, err := s.purgedGTIDs(ctx, oldest)
	if err == nil && !purged.ContainsAll(checkpoint.GTIDs) {
		err = fmt.Errorf("%w: the stream had reached %s with %s, but the later file %s follows only %q, "+
			"so the binlog was reset or the server restored; %s",
			ErrDiverged, checkpoint.Position, checkpoint.GTIDs, oldest, purged, divergedAdvice)
	}
	return err
}

// purgedGTIDs returns the transactions that precede a server's oldest file.
func (s *Source) purgedGTIDs(ctx context.Context, oldest string) (change.GTIDSet, error) {
	if s.Describe().MariaDB {
		return s.gtidsAt(ctx, change.Position{File: oldest, Offset: firstOffset})
	}
	// Previous_gtids lacks what SET gtid_purged has added.
	return s.Server.gtidSet("@@global.gtid_purged")
}

// checkNotCommittedSince detects reused GTIDs for a checkpoint whose position belongs to another
// source. A transaction has the same commit time on every server, so a transaction that the
// checkpoint has passed cannot be newer than the checkpoint. A session can set that time, so the
// check fails only if the transaction's file is newer too.
func (s *Source) checkNotCommittedSince(ctx context.Context, checkpoint *change.Checkpoint, oldest string) error {
	made := time.Unix(int64(checkpoint.FileCreated), 0)
	if checkpoint.Time.After(made) {
		made = checkpoint.Time
	}
	created, err := s.created(ctx, oldest)
	if err != nil || created <= checkpoint.FileCreated || int64(created) < made.Unix() {
		return err
	}
	stream, err := s.read(ctx, change.Position{File: oldest}, change.GTIDSet{}, false)
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, stream.Close)()
	var first change.Transaction
	_, err = pipeline.Scan{Source: stream, Server: s.Describe(), Starts: func(tx *change.Transaction) bool {
		first = *tx
		return true
	}}.Run()
	if err == nil && checkpoint.GTIDs.Contains(first.GTID) && first.Time.After(made) {
		err = fmt.Errorf("%w: the stream had passed %s by %s, but on this source that transaction committed at %s, "+
			"so the binlog was reset; %s",
			ErrDiverged, first.GTID, made.UTC().Format(time.RFC3339), first.Time.UTC().Format(time.RFC3339), divergedAdvice)
	}
	return err
}

// checkRelated fails if the binlog files come from a server outside the checkpoint's replication
// group. That is the case if they share no GTID source with the checkpoint or, on MariaDB, if
// another server wrote the checkpoint's last transaction.
func (s *Source) checkRelated(ctx context.Context, checkpoint *change.Checkpoint) error {
	earliest, err := s.locate(ctx, Start{Earliest: true}, nil)
	if err != nil {
		return err
	}
	passed, lasts := checkpoint.GTIDs, parseGTIDs(checkpoint.GTIDs.String())
	conflicts := func(g change.GTID) bool {
		return s.Describe().MariaDB && slices.ContainsFunc(lasts, func(last change.GTID) bool {
			return g.Source == last.Source && g.Number == last.Number && g.Server != last.Server
		})
	}
	related := !passed.Intersection(earliest.Start.GTIDs).IsZero()
	conflict := slices.ContainsFunc(parseGTIDs(earliest.Start.GTIDs.String()), conflicts)
	found, err := s.scan(ctx, change.Position{}, passed, nil, func(tx *change.Transaction) bool {
		related = related || passed.Contains(tx.GTID) || passed.Contains(change.GTID{Source: tx.GTID.Source, Number: 1})
		conflict = conflict || conflicts(tx.GTID)
		return conflict || related && !passed.Contains(tx.GTID)
	})
	if err == nil && (conflict || !related && found.Passed > 0) {
		err = fmt.Errorf("%w: the stream is at %s, but the files are from a server without those transactions; "+
			"point the stream at the right files", ErrDiverged, passed)
	}
	return err
}

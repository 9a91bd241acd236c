// Package pipeline turns a binlog into batches of encoded records. It has the four stages of Alibaba
// Canal's multi-stage coprocessor, bounded in bytes and working on runs (groups of consecutive
// transactions):
//
//	receive ─ring→ parse ─runs→ decode × workers ─runs, in order→ store
//
// Most programs want package connector, which wires it to a source and senders. This package has three
// parts:
//
//   - [Run] streams from a [Source] to each [Sink].
//   - [Scan], [Cursor] and [Catalog] build the checkpoint that a stream starts from, and a [Rehearsal] tests it.
//   - A [Copier] puts snapshot rows into the stream, through a [Merger].
package pipeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"sync"

	"github.com/hashicorp/go-multierror"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/pipeline/history"
	"github.com/millrace-cdc/millrace/pipeline/internal/schema"
)

// A Source yields binlog events as a server sends them to a replica: first a
// rotate event that names the file, then its format description.
type Source interface {
	// Next appends one whole event to dst. It returns io.EOF at a source's end.
	Next(dst []byte) (extended []byte, wantsAck bool, err error)
	// Buffered reports whether Next has an event without waiting.
	Buffered() bool
	// Ack tells a semi-sync source that everything up to the position is durable. It is
	// called concurrently with Next.
	Ack(change.Position)
	// Close makes Next fail. It may be called more than once, and concurrently with Next.
	Close()
}

// A Sink is what the pipeline needs of a sender.
type Sink interface {
	NewEncoder() change.Encoder
	Send(ctx context.Context, batch *change.Batch) error
}

// Destination is a Sink and the checkpoint that it has stored. Changes before that
// checkpoint are not sent to it again.
type Destination struct {
	Sink Sink
	Held *change.Checkpoint
}

// A Filter chooses what is captured.
type Filter interface {
	Table(change.TableName) bool
	Column(table change.TableName, column string, inKey bool) bool
	// Mask returns nil for a column that is not masked.
	Mask(table change.TableName, column string) *Mask
}

// Server describes the server that wrote a binlog.
type Server struct {
	// Identity becomes Checkpoint.Server.
	Identity string
	MariaDB  bool
	// GTIDs is true if the server's transactions have GTIDs, so that checkpoints should
	// hold a GTID set.
	GTIDs bool
	// Version is 80402 for 8.4.2.
	Version int
	// LowerCaseNames is lower_case_table_names, or -1 if that is not known.
	LowerCaseNames int
	// HiddenRowIDs is true if the rows of a table with no primary key may end in a BIGINT
	// that is in no definition, as on Aliyun's RDS.
	HiddenRowIDs bool
	// NoShadowing is true if the operator says that no temporary table has a permanent table's name.
	NoShadowing bool
}

func (s Server) schema() schema.Server {
	return schema.Server{MariaDB: s.MariaDB, Version: s.Version, LowerCaseNames: s.LowerCaseNames}
}

// History returns the server's description for package history.
func (s Server) History() history.Server {
	return history.Server{Identity: s.Identity, MariaDB: s.MariaDB, GTIDs: s.GTIDs}
}

// Config describes one call of Run.
type Config struct {
	// Source may start at any transaction boundary up to From, and must start
	// early enough to repeat From's prepared XA transactions.
	Source Source
	Server Server
	// From is a checkpoint that every destination has reached, with a Seq that
	// none has passed.
	From         *change.Checkpoint
	Destinations []Destination
	Filter       Filter

	// Live, if set, is queried for what the binlog does not contain.
	Live LiveServer
	// Watermark, if set, is from the end of the binlog.
	Watermark *Watermark
	// Oldest, if set, returns where the source's binlog begins, or nil if that is not
	// known. It must not block. The schema history from before that position is dropped.
	Oldest func() *change.Checkpoint

	// Copier may be nil. With one, there are at most 64 destinations.
	Copier Copier
	// OnSilentChange, if set, is called as the Copier's methods are, and may move its Progress.
	OnSilentChange func(SilentChange)

	// Clock, if set, keeps Checkpoint.CaughtUp moving.
	Clock *Clock

	// Until, if set, ends Run once the stream has reached it.
	Until *change.Checkpoint

	// Workers is the number of decode workers; 0 means one for each core.
	Workers int
	// Buffer bounds the raw and encoded bytes in all stages together.
	Buffer int64
	// Pool, if set, bounds the bytes of several streams together.
	Pool *Pool
	// SpillDir holds transactions that are too large for Buffer.
	SpillDir string

	// Overdue, if set, is called with an error that Run has still not returned after ten
	// seconds. That happens if a sink is slow, or if an encoder blocks outside
	// [change.Event.Wait].
	Overdue func(error)

	Log   *slog.Logger
	Stats *Stats
}

// Run streams until the source ends, Until is reached or ctx is cancelled, and then
// returns nil. Otherwise it returns at the first error. It closes the source.
//
// Before returning, Run delivers all earlier transactions, unless a sink has failed or
// an encoder is still waiting. So after a [TransactionError] the checkpoint is right
// before that transaction. After an error from Source.Next, no Send is in doubt and a
// new Run can follow.
func Run(ctx context.Context, config Config) error {
	if config.Workers == 0 {
		config.Workers = runtime.GOMAXPROCS(0)
	}
	past, err := history.Open(config.Server.History(), config.From)
	if err != nil {
		config.Source.Close()
		return err
	}
	limits := newLimits(config.Buffer, config.Pool)
	end := newEnding(ctx, config.Overdue)
	defer end.close()
	ring := newRing(limits, config.Stats)
	runs := newConveyor(limits, config.Workers, len(config.Destinations), config.Stats)
	defer runs.room.close()

	var stages sync.WaitGroup
	var lost, sourceErr, copyErr error
	parser := newParser(end.intake, end.work, &config, past, limits, runs)
	stages.Go(func() {
		context.AfterFunc(end.intake, config.Source.Close)
		// While an encoder waits, the parser may never reach this error.
		if err := receive(end.intake, config.Source, ring); isSourceError(err) && end.intake.Err() == nil {
			lost = err
			end.sourceLost()
		}
	})
	stages.Go(func() {
		defer runs.close()
		err := parser.parse(ring)
		end.endIntake()
		if isSourceError(err) {
			sourceErr = err
			end.sourceLost()
		} else if err != nil {
			end.fail(afterAllRuns, err)
		}
		parser.finish(err) // may wait for the decoders, so their waits must be ending by now
	})
	if config.Copier != nil {
		stages.Go(func() {
			if err := config.Copier.Copy(end.intake, &Merger{parser}); end.intake.Err() == nil {
				copyErr = err
				end.stopFor(err)
			}
		})
	}
	if config.Clock != nil {
		stages.Go(func() { (&Merger{parser}).followClock(end.intake) })
	}
	for range config.Workers {
		stages.Go(func() { newDecoder(&config, end, runs).run() })
	}
	store := newStore(&config, limits, runs, end)
	sendErr := store.run(end.work)
	if store.abandoned.Load() {
		config.Log.Warn("timed out waiting for a batch during shutdown; the next start will send it", "waited", stopGrace)
	}
	end.abort()
	stages.Wait()
	config.Source.Close()

	failure := end.firstFailure()
	if _, named := errors.AsType[*TransactionError](failure); named && !store.complete {
		failure = fmt.Errorf("%w; %w", failure, ErrUndelivered)
	}
	if !store.complete && end.stopping.Err() == nil {
		sourceErr = cmp.Or(sourceErr, lost)
	}
	if cmp.Or(failure, sendErr, copyErr) == nil {
		return sourceErr // only if it is the sole error, because it tells the caller to Run again
	}
	return together(multierror.Append(failure, sendErr, copyErr))
}

// together combines errors into one. It returns a single error unchanged.
func together(errs *multierror.Error) error {
	if errs != nil && errs.Len() == 1 {
		return errs.Errors[0]
	}
	return errs.ErrorOrNil()
}

// limits divides Config.Buffer. Each stage has its own share. Otherwise the receiver
// would fill the buffer and leave the decoders no room to work.
//
// In a Pool, only runs borrow memory. Everything else stays within the stream's share.
type limits struct {
	ring        int64 // raw events that await the parser
	transaction int   // an open transaction's rows, before they go to disk
	runs        int64 // runs from the parser to the end of Send
	batch       int64 // half of that, so the next batch is encoded during a Send
	own         int64 // the part of runs that is not borrowed from pool
	block, run  int   // the units of work before and after the parser
	part        int   // the unit of work after the decoders
	pool        *Pool
}

func newLimits(buffer int64, pool *Pool) limits {
	share := pool.Share(buffer)
	unit := int(min(max(min(buffer/256, share/32), 1<<10), 256<<10))
	return limits{
		ring: share / 8, transaction: int(share / 8), runs: buffer * 3 / 4, batch: buffer * 3 / 8, own: share * 3 / 4,
		block: unit, run: unit, part: 8 * unit, pool: pool,
	}
}

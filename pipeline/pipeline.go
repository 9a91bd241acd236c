// Package pipeline turns a binlog into batches of encoded records. It has the
// four stages of Alibaba Canal's multi-stage coprocessor, bounded in bytes and
// working on runs of events:
//
//	receive ─ring→ parse ─runs→ decode × workers ─runs, in order→ store
//
// Most programs want package connector, which wires it to a source and senders.
// It is made of three parts here:
//
//   - [Run] streams from a [Source] to each [Sink].
//   - [Scan], [Cursor] and [Catalog] make the checkpoint that a stream starts from, and a [Rehearsal] tests it.
//   - A [Copier] puts the rows of tables into the stream, through a [Merger].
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
	// Ack tells a semi-sync source that all up to the position is durable. It is
	// called while Next runs.
	Ack(change.Position)
	// Close makes Next fail. It may be called more than once, and while Next runs.
	Close()
}

// A Sink is what the pipeline needs of a sender.
type Sink interface {
	NewEncoder() change.Encoder
	Send(ctx context.Context, batch *change.Batch) error
}

// Destination is a Sink and what it already holds, which it is not sent again.
type Destination struct {
	Sink Sink
	Held *change.Checkpoint
}

// A Filter chooses what is captured.
type Filter interface {
	Table(change.TableName) bool
	Column(table change.TableName, column string, inKey bool) bool
	// Mask returns nil for a column that is left as it is.
	Mask(table change.TableName, column string) *Mask
}

// Server describes the server that wrote a binlog.
type Server struct {
	// Identity becomes Checkpoint.Server.
	Identity string
	MariaDB  bool
	// GTIDs says that its transactions have them, so checkpoints should hold a set.
	GTIDs bool
	// Version is 80402 for 8.4.2.
	Version int
	// LowerCaseNames is lower_case_table_names, or -1 if that is not known.
	LowerCaseNames int
	// HiddenRowIDs says that the rows of a table with no primary key may end in a BIGINT
	// that no definition shows, as on Aliyun's RDS.
	HiddenRowIDs bool
}

func (s Server) schema() schema.Server {
	return schema.Server{MariaDB: s.MariaDB, Version: s.Version, LowerCaseNames: s.LowerCaseNames}
}

// History returns the server as a schema history needs to know it.
func (s Server) History() history.Server {
	return history.Server{Identity: s.Identity, MariaDB: s.MariaDB, GTIDs: s.GTIDs}
}

// Config describes one run of the pipeline.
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

	// Live, if set, is asked for what the binlog does not say.
	Live LiveServer
	// Oldest, if set, returns where the source's binlog begins, or nil if that is not
	// known. It must not wait. The schema history from before that place is dropped.
	Oldest func() *change.Checkpoint

	// Copier may be nil. With one, there are at most 64 destinations.
	Copier Copier
	// OnSilentChange, if set, is called as the Copier's methods are, and may move its Progress.
	OnSilentChange func(SilentChange)

	// Clock, if set, keeps Checkpoint.CaughtUp moving.
	Clock *Clock

	// Until, if set, ends the run once the stream has come that far.
	Until *change.Checkpoint

	// Workers is the number of decode workers; 0 means one for each core.
	Workers int
	// Buffer bounds the raw and encoded bytes in all stages together.
	Buffer int64
	// Pool, if set, bounds those of several streams together.
	Pool *Pool
	// SpillDir takes transactions that are too large for Buffer.
	SpillDir string

	// Overdue, if set, is told of an error that Run has yet to return ten seconds
	// later, because a sink is slow or an encoder blocks outside [change.Event.Wait].
	Overdue func(error)

	Log   *slog.Logger
	Stats *Stats
}

// Run streams until the source ends, Until is reached or ctx is cancelled, and
// then returns nil; or until the first error. It closes the source.
//
// Whatever the reason, it first delivers the transactions that precede it, unless a
// sink failed or an encoder is kept waiting. So the checkpoint stands right before
// the transaction of a [TransactionError], and after an error of Source.Next no Send
// is in doubt and a new Run can follow.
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
		// The parser may not get as far as this error while an encoder waits.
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
		return sourceErr // beside another error it would invite another Run
	}
	return together(multierror.Append(failure, sendErr, copyErr))
}

// together reports errors as one, and a lone error as itself.
func together(errs *multierror.Error) error {
	if errs != nil && errs.Len() == 1 {
		return errs.Errors[0]
	}
	return errs.ErrorOrNil()
}

// limits divides Config.Buffer. Each stage has a share of its own: undivided,
// the receiver would fill it and leave the decoders no room to work.
//
// In a Pool, only runs borrow. All else keeps within the stream's share.
type limits struct {
	ring        int64 // raw events that await the parser
	transaction int   // an open transaction's rows, before they go to disk
	runs        int64 // runs from the parser to the end of Send
	batch       int64 // half of that, so the next batch is encoded during a Send
	own         int64 // as much of runs as needs no loan from pool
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

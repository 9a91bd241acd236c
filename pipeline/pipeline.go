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
//   - [Scan], [Cursor] and [Catalog] make the checkpoint that a stream starts from.
//   - A [Copier] puts the rows of tables into the stream, through a [Merger].
package pipeline

import (
	"cmp"
	"context"
	"log/slog"
	"runtime"
	"sync"
	"time"

	"github.com/hashicorp/go-multierror"

	"github.com/millrace-cdc/millrace/pipeline/change"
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
}

func (s Server) schema() schema.Server {
	return schema.Server{MariaDB: s.MariaDB, Version: s.Version, LowerCaseNames: s.LowerCaseNames}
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

	// Copier may be nil. With one, there are at most 64 destinations.
	Copier Copier

	// Until, if set, ends the run once the stream has come that far.
	Until *change.Checkpoint

	// Workers is the number of decode workers; 0 means one for each core.
	Workers int
	// Buffer bounds the raw and encoded bytes in all stages together.
	Buffer int64
	// SpillDir takes transactions that are too large for Buffer.
	SpillDir string

	Log   *slog.Logger
	Stats *Stats
}

// stopGrace is how long batches under way may take once the stream must stop.
const stopGrace = 10 * time.Second

// Run streams until the source ends, Until is reached or ctx is cancelled, and
// then returns nil; or until the first error. It closes the source.
//
// Whatever the reason, it first delivers the transactions that it had read
// whole, unless a sink failed. So the checkpoint stands right before a
// transaction that cannot be read, and after an error of Source.Next no Send is
// in doubt and a new Run can follow.
func Run(ctx context.Context, config Config) error {
	if config.Workers == 0 {
		config.Workers = runtime.GOMAXPROCS(0)
	}
	limits := newLimits(config.Buffer)

	// Stopping has two steps. Intake ends first and lets the later stages run
	// dry; work ends on a failure in those, or when they take too long.
	work, abort := context.WithCancel(context.WithoutCancel(ctx))
	defer abort()
	intake, endIntake := context.WithCancel(work)
	defer endIntake()
	stopping, stop := context.WithCancel(ctx)
	defer stop()

	ring := newRing(limits, config.Stats)
	runs := newConveyor(limits, config.Workers, len(config.Destinations), config.Stats)

	var stages sync.WaitGroup
	var parseErr, copyErr error
	parser := newParser(intake, work, &config, limits, runs)
	stages.Go(func() {
		select {
		case <-stopping.Done():
			endIntake()
		case <-work.Done():
		}
		select {
		case <-time.After(stopGrace):
			abort()
		case <-work.Done():
		}
	})
	stages.Go(func() {
		context.AfterFunc(intake, config.Source.Close)
		receive(intake, config.Source, ring)
	})
	stages.Go(func() {
		defer runs.close()
		defer endIntake()
		parseErr = parser.parse(ring)
		if parseErr != nil && !isSourceError(parseErr) {
			stop()
		}
	})
	if config.Copier != nil {
		stages.Go(func() {
			if err := config.Copier.Copy(intake, &Merger{parser}); intake.Err() == nil {
				copyErr = err
				stop()
			}
		})
	}
	for range config.Workers {
		stages.Go(func() { newDecoder(config.Destinations, config.Stats).run(runs) })
	}
	storeErr := newStore(&config, limits, runs).run(work)
	if storeErr != nil && work.Err() != nil {
		config.Log.Warn("stopped without waiting any longer for a batch; the next start sends it", "waited", stopGrace)
		storeErr = nil
	}
	abort()
	stages.Wait()
	config.Source.Close()

	if isSourceError(parseErr) && cmp.Or(storeErr, copyErr) != nil {
		parseErr = nil // it would invite another Run
	}
	return together(multierror.Append(storeErr, copyErr, parseErr))
}

// together reports errors as one, and a lone error as itself.
func together(errs *multierror.Error) error {
	if errs != nil && errs.Len() == 1 {
		return errs.Errors[0]
	}
	return errs.ErrorOrNil()
}

// limits divides Config.Buffer. Each stage has a share of its own: with one
// pool, the receiver would fill it and leave the decoders no room to work.
type limits struct {
	ring        int64 // raw events that await the parser
	transaction int   // an open transaction's rows, before they go to disk
	runs        int64 // runs from the parser to the end of Send
	batch       int64 // half of that, so the next batch is encoded during a Send
	block, run  int   // the units of work before and after the parser
}

func newLimits(buffer int64) limits {
	unit := int(min(max(buffer/256, 1<<10), 256<<10))
	return limits{
		ring: buffer / 8, transaction: int(buffer / 8), runs: buffer * 3 / 4, batch: buffer * 3 / 8,
		block: unit, run: unit,
	}
}

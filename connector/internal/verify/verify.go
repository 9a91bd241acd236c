// Package verify compares a sink's topics with their source tables, while both change. A round goes
// like this:
//
//  1. Let the stream catch up, and read the topics to their ends.
//  2. Wait until SELECT can see every change that was read.
//  3. Select the rows, and then read the binlog's end.
//  4. Let the stream pass that end, and read the topics' new messages.
//
// Each row was then selected at a moment between the two reads, so it must equal one of the
// versions that its key had in the topic between the two. Rows are encoded by the sink's own
// encoder and decoded like its messages, so nothing here knows a format.
package verify

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/millrace-cdc/millrace/connector/internal/mysqlconn"
	"github.com/millrace-cdc/millrace/connector/internal/snapshot"
	"github.com/millrace-cdc/millrace/connector/internal/source"
	"github.com/millrace-cdc/millrace/pipeline"
	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks"
	"github.com/millrace-cdc/millrace/sinks/kafka"
)

// Verifier compares the topics of one sink.
type Verifier struct {
	Server *source.Server
	// Replica, if set, is the server that the tables are read from.
	Replica *source.Replica
	Filter  pipeline.Filter
	// Captured lists all of the stream's tables, because they may share topics.
	Captured []change.TableName
	// MaxRowsPerSecond is unlimited if zero.
	MaxRowsPerSecond int

	Sink    *kafka.Config
	Reader  *kafka.Reader
	Encoder change.Encoder
	Decoder *sinks.Decoder

	// Inspect returns the sink's progress, and the stream's requests by id.
	Inspect func(context.Context) (sinks.Progress, map[string][]byte, error)
	// Patience is how long to wait for a stream that makes no progress.
	Patience time.Duration

	// SoleWriter treats every message as the stream's own, whichever producer wrote it.
	SoleWriter bool
	// Siblings holds the same sink of every other shard, if the stream is a shard.
	Siblings Shards

	// Post, if set, enables repairs. The stream sends a repair to all of its sinks, so the repair
	// must be valid for Others too.
	Post   func(context.Context, snapshot.Request) error
	Others []Target

	Log *slog.Logger
}

// Target is a sink to which a repair goes.
type Target struct {
	Name    string
	Encoder change.Encoder
	// Reader is nil unless it is a Kafka sink. Decoder is also nil if verify cannot decode the
	// sink's format.
	Reader  *kafka.Reader
	Decoder *sinks.Decoder
}

// Result is connector.Verification, which describes it.
type Result struct {
	Stream, Shard, Sink               string
	Table                             change.TableName
	Topic, Verdict                    string
	Rows, Missing, Stale, Extra       uint64
	MissingKeys, StaleKeys, ExtraKeys []json.RawMessage
	Unowned                           uint64
	UnownedKeys                       []json.RawMessage
	Repairs                           uint64
	Notes                             []string
}

// Verdicts.
const (
	Equal     = "equal"
	Different = "different"
	Unproven  = "unproven"
	Skipped   = "skipped"
)

// rounds limits how many times a table is compared if DDL or errors keep invalidating the
// comparison.
const rounds = 3

// Run returns a result for each table, in their order.
func (v *Verifier) Run(ctx context.Context, names []change.TableName) ([]Result, error) {
	results := map[change.TableName]Result{}
	left := names
	for number := 1; len(left) > 0; number++ {
		r := v.newRound(ctx)
		r.number = number
		err := r.run(left)
		r.entries.close()
		if err != nil {
			return nil, err
		}
		left = nil
		var finished []*table
		for _, t := range r.tables {
			if r.repeats(t) {
				v.Log.Info("comparing again", "table", t.Table)
				left = append(left, t.Table)
				continue
			}
			t.conclude()
			finished = append(finished, t)
		}
		r.spareSharedKeys(finished)
		for _, t := range finished {
			if err := r.repair(t); err != nil {
				return nil, fmt.Errorf("requesting a repair of %s: %w", t.Table, err)
			}
			results[t.Table] = t.Result
		}
	}
	ordered := make([]Result, len(names))
	for i, name := range names {
		ordered[i] = results[name]
	}
	return ordered, nil
}

// round is one comparison of some tables.
type round struct {
	*Verifier
	ctx    context.Context
	number int

	tables  []*table
	topics  map[string]*topic
	entries *spill
	own     ownership
	// siblings has the producer ids of the other shards, where they are needed.
	siblings map[int64]bool
	// keyRoom is the memory that is left for the keys of repairs.
	keyRoom int
	// asSent caches the selections of findDeletion.
	asSent map[batchID]pipeline.Selection

	conn *mysqlconn.Conn
	// These are reused from entry to entry.
	encoded    change.Buffer
	row        digests
	key, value []byte
}

func (v *Verifier) newRound(ctx context.Context) *round {
	return &round{Verifier: v, ctx: ctx, entries: newSpill(), keyRoom: maxRepairBytes, asSent: map[batchID]pipeline.Selection{}}
}

var errRedefined = errors.New("DDL changed the table while it was being read")

// foldBudget is the memory for the keys that are being judged.
const foldBudget = 16 << 20

func (r *round) run(names []change.TableName) error {
	defer r.hangUp()
	before, err := r.catchUp(names)
	if err != nil {
		return err
	}
	if err := r.plan(names, before); err != nil || len(r.topics) == 0 {
		return err
	}
	if err := r.readTopics(earlier); err != nil {
		return err
	}
	scanTables := r.scanOnSource
	if r.Replica != nil {
		scanTables = r.scanOnReplica
	}
	if err := scanTables(); err != nil {
		return err
	}
	after, err := r.catchUp(nil)
	if err != nil {
		return err
	}
	catalog := pipeline.NewCatalog(r.Server.Describe(), after.Definitions)
	for _, t := range r.tables {
		if now, err := catalog.Selection(t.Table, r.Filter); t.Verdict == "" && (err != nil || !reflect.DeepEqual(now.Table(), t.selection.Table())) {
			t.err = errRedefined
		}
	}
	if err := r.readTopics(meanwhile); err != nil {
		return err
	}
	if err := r.checkRetention(); err != nil {
		return err
	}
	if r.own, err = r.ownershipOf(r.Reader); err != nil {
		return err
	}
	if r.siblings, err = r.siblingProducers(); err != nil {
		return err
	}
	return r.entries.fold(r.ctx, foldBudget, r.judge)
}

func (r *round) repeats(t *table) bool {
	if t.err != nil {
		return r.number < rounds
	}
	return r.number == 1 && t.unsettled > 0
}

// plan builds the round's tables and topics. A table that cannot be compared gets its verdict at
// once.
func (r *round) plan(names []change.TableName, at *change.Checkpoint) error {
	copies, err := snapshot.ParseState(at.Snapshot)
	if err != nil {
		return err
	}
	catalog := pipeline.NewCatalog(r.Server.Describe(), at.Definitions)
	var earlier map[change.TableName][]pipeline.Selection
	if r.Post != nil {
		if earlier, err = pipeline.EarlierSelections(r.Server.Describe(), at, r.Filter, names); err != nil {
			return err
		}
	}
	r.topics = map[string]*topic{}
	for i, name := range names {
		t := &table{Result: Result{Sink: r.Sink.Name, Shard: r.Sink.Shard.Name, Table: name}, index: i, space: i}
		t.meetsShards = MeetsShards(r.Reader, name)
		r.tables = append(r.tables, t)
		found, err := r.Reader.Topic(r.ctx, name)
		if err != nil {
			return err
		}
		t.Topic = found.Name
		switch err := t.define(catalog, r.Filter); {
		case found.Name == "":
			t.dismiss(Skipped, "it is an outbox table, whose rows are sent as events")
		case err != nil:
			t.dismiss(Unproven, err.Error())
		case len(t.sent.Key) == 0:
			t.dismiss(Skipped, "it has no primary key and no unique key of NOT NULL columns")
		case copies.Awaits(name):
			t.dismiss(Unproven, "a snapshot of it is running or waiting; "+
				"verify when `millrace snapshot status` shows none")
		default:
			if r.topics[t.Topic] == nil {
				r.topics[t.Topic] = &topic{name: t.Topic, tables: map[change.TableName]*table{}, producers: map[int64]bool{}}
			}
			r.topics[t.Topic].tables[name] = t
			t.definitions = append([]pipeline.Selection{t.selection}, earlier[name]...)
		}
	}
	return r.findSharers(names)
}

func (r *round) sortedTopics() []*topic {
	var topics []*topic
	for _, name := range slices.Sorted(maps.Keys(r.topics)) {
		topics = append(topics, r.topics[name])
	}
	return topics
}

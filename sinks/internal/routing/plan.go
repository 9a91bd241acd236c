package routing

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/pipeline/direct"
	"github.com/millrace-cdc/millrace/sinks/internal/format/maxwell"
)

// Plan routes the rows of one table definition. It is not safe for concurrent use.
//
// With the Java partitioner, the partitioning columns are added to the key. A key then
// determines its partition, so its changes stay in order whichever column is updated.
// With Canal's and Maxwell's partitioners the keys are not changed, because consumers
// depend on them. In both cases, a row that moves to another partition is deleted from
// its old one.
type Plan struct {
	// Table is the definition to hand to the format, with the key that the rules give it.
	Table *change.Table
	Topic string

	hash    rowHash
	reads   []int // the columns that hash may read
	named   []int // the columns that the rules name, which the binlog must contain
	movers  []int // partitioning columns that are not in the format's key
	merged  []change.Value
	derived [2]change.Event
	// byRecord is true if a record's key decides its route, so that no column need be decoded.
	byRecord bool
}

// Plan fails if the table lacks a column that its rules name.
func (r *Router) Plan(table *change.Table) (*Plan, error) {
	s := r.lookUp(table.TableName)
	p := &Plan{Table: table, Topic: s.Topic.Topic(table.TableName)}
	key, err := findColumns(table, s.Key, "a route's key")
	if err != nil {
		return nil, err
	}
	by, columns := s.Partitioning.By, []int(nil)
	if by == ByColumns {
		columns, err = findColumns(table, s.Partitioning.Columns, "partition_columns")
		if err != nil && s.Partitioning.Fallback == 0 {
			return nil, fmt.Errorf("%w, or set partition_fallback", err)
		}
		if r.ExactCase && s.Partitioning.Fallback != 0 {
			columns = slices.DeleteFunc(columns, func(column int) bool {
				return !slices.ContainsFunc(s.Partitioning.Columns, func(name string) bool { return strings.TrimSpace(name) == table.Columns[column].Name })
			})
		}
		if len(columns) == 0 {
			by = s.Partitioning.Fallback
		}
	}
	p.named = slices.Concat(key, columns)
	if len(key) > 0 {
		p.rekey(key, true)
	}
	p.movers = slices.DeleteFunc(slices.Clone(columns), func(column int) bool { return slices.Contains(p.Table.Key, column) })
	if r.Partitioner == Java && len(p.Table.Key) > 0 && len(p.movers) > 0 {
		p.rekey(slices.Concat(p.Table.Key, p.movers), p.Table.KeyIsPrimary)
	}
	if r.Partitioner != Java || by == ByColumns {
		p.reads, p.merged = slices.Concat(p.Table.Key, columns), make([]change.Value, len(table.Columns))
	}
	if by == ByKey {
		columns = p.Table.Key
	}
	p.hash = r.newHash(&s, by, p.Table, columns)
	p.byRecord = r.Partitioner == Java && by != ByColumns && len(p.named) == 0
	return p, nil
}

// findColumns returns the columns that it finds, even with an error.
func findColumns(table *change.Table, names []string, setting string) (columns []int, err error) {
	for _, name := range names {
		if column, missing := FindColumn(table, name, setting); missing == nil {
			columns = append(columns, column)
		} else if err == nil {
			err = missing
		}
	}
	return columns, err
}

// NeedsMoreThanKey reports whether the rules name a column that is not in the key.
func (p *Plan) NeedsMoreThanKey() bool {
	return slices.ContainsFunc(p.named, func(column int) bool { return !slices.Contains(p.Table.Key, column) })
}

func (p *Plan) rekey(key []int, primary bool) {
	derived := *p.Table
	derived.Key, derived.KeyIsPrimary = key, primary
	p.Table = &derived
}

// Encode adds the routed records that format makes of a row.
func (p *Plan) Encode(e *change.Event, out *change.Buffer, format change.Encoder) error {
	if len(p.named) == 0 {
		return p.encode(e, out, format)
	}
	image := e.Before // an update's after image lacks only what did not change
	if image == nil {
		image = e.After
	}
	for _, column := range p.named {
		if image[column].State == change.Absent {
			return AbsentError(e, column)
		}
	}
	defer clear(p.derived[:])
	arrives, leaves := &p.derived[0], &p.derived[1]
	*arrives = *e
	arrives.Table = p.Table
	if !p.moves(e) {
		return p.encode(arrives, out, format)
	}
	*leaves = *arrives
	leaves.Op, leaves.After, leaves.Last = change.Delete, nil, false
	arrives.Seq++
	if !slices.ContainsFunc(e.After, func(v change.Value) bool { return v.State == change.Absent }) {
		arrives.Op, arrives.Before = change.Insert, nil
	}
	if err := p.encode(leaves, out, format); err != nil {
		return err
	}
	return p.encode(arrives, out, format)
}

// EncodeDirect is Encode for a row that is not decoded. It declines if the rules read columns.
func (p *Plan) EncodeDirect(e *change.Event, row direct.Row, out *change.Buffer, format direct.Encoder) bool {
	first := len(out.Records)
	if !p.byRecord || !format.EncodeDirect(e, row, out) {
		return false
	}
	for i := first; i < len(out.Records); i++ {
		r := &out.Records[i]
		r.Route = change.Route{Topic: p.Topic, Hash: p.hash(r.Key, nil)}
	}
	return true
}

func (p *Plan) moves(e *change.Event) bool {
	return e.Op == change.Update && slices.ContainsFunc(p.movers, func(column int) bool {
		return e.After[column].State != change.Absent && !e.After[column].Equal(e.Before[column])
	})
}

func (p *Plan) encode(e *change.Event, out *change.Buffer, format change.Encoder) error {
	first := len(out.Records)
	if err := format.Encode(e, out); err != nil {
		return err
	}
	for i := first; i < len(out.Records); i++ {
		// If a format splits a key update, all records except the last belong to the old key.
		r, image := &out.Records[i], e.Before
		if e.After != nil && (e.Before == nil || i == len(out.Records)-1) {
			image = p.after(e)
		}
		r.Route = change.Route{Topic: p.Topic, Hash: p.hash(r.Key, image)}
	}
	return nil
}

// after returns the columns that the hash reads, with their values after the change.
func (p *Plan) after(e *change.Event) []change.Value {
	if e.Before == nil {
		return e.After
	}
	for _, column := range p.reads {
		p.merged[column] = e.After[column]
		if e.After[column].State == change.Absent {
			p.merged[column] = e.Before[column]
		}
	}
	return p.merged
}

// ErrNeedsRow means that a record cannot be routed once it is encoded.
var ErrNeedsRow = errors.New("its key or partition depends on column values, but a file sink's dump stores only encoded messages")

// ErrOtherKeys means that a record's key has a different form than the keys in its topic.
var ErrOtherKeys = errors.New("the dump's keys differ from the topic's: " +
	"a file sink's keys always have a shard's __shard and never a key_field")

// ByRecordKey returns a function that routes a table's records by their keys alone.
func (r *Router) ByRecordKey(name change.TableName) (func(key []byte) change.Route, error) {
	s := r.lookUp(name)
	by := s.Partitioning.By
	if len(s.Key) > 0 || by == ByColumns || by == ByKey && r.Partitioner != Java {
		return nil, ErrNeedsRow
	}
	if m := r.Merging(name); len(m.KeyFields) > 0 || m.ShardsApart && s.Topic.naming.Shard != "" {
		return nil, ErrOtherKeys
	}
	keyless, keyed := &change.Table{TableName: name}, &change.Table{TableName: name, Key: []int{0}}
	topic, hashKeyless, hashKeyed := s.Topic.Topic(name), r.newHash(&s, by, keyless, nil), r.newHash(&s, by, keyed, nil)
	return func(key []byte) change.Route {
		if maxwell.IsKeyless(key) {
			return change.Route{Topic: topic, Hash: hashKeyless(key, nil)}
		}
		return change.Route{Topic: topic, Hash: hashKeyed(key, nil)}
	}, nil
}

package pipeline

import (
	"encoding/binary"
	"strings"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/pipeline/internal/resultset"
)

// A Selection says how to SELECT a table's rows so that they match the stream's rows
// byte for byte. The session must use utf8mb4 and UTC.
//
// Deprecated: Exported only for Millrace's own packages.
type Selection struct {
	projection *projection
}

// Table returns the captured columns as the server has them, before any mask.
func (s Selection) Table() *change.Table { return s.projection.stored }

// Sent returns the table as it appears in events.
func (s Selection) Sent() *change.Table { return s.projection.table }

// Unfiltered returns the selection of all rows, with only the columns of Table.
func (s Selection) Unfiltered() Selection {
	p := s.projection
	return Selection{&projection{definition: p.definition, stored: p.stored, table: p.table, masks: p.masks, read: p.stored.Columns}}
}

// AsSent returns a selection for rows that are already masked. key lists the columns of
// Sent that identify them, and becomes the key of the result's Table.
func (s Selection) AsSent(key []int) Selection {
	p, keyed := s.projection, *s.projection.table
	keyed.Key = key
	return Selection{&projection{definition: p.definition, stored: &keyed, table: p.table, read: keyed.Columns, rowEnd: -1}}
}

// Unlogged returns why the binlog never contains the table's rows, or nil.
func (s Selection) Unlogged() error {
	if versionedByTransaction(s.projection.definition) {
		return errVersionedByTransaction
	}
	return nil
}

// Columns returns the list that follows SELECT: the columns of Table, and then any others that a Condition reads.
func (s Selection) Columns() string {
	var list []string
	for i := range s.projection.read {
		list = append(list, resultset.Expression(&s.projection.read[i]))
	}
	return strings.Join(list, ", ")
}

// Cost estimates the share of Config.Buffer that rows need. Judging by the table's last
// chunk, their encoded size is at most four times their cost. No batch can end inside a
// chunk, so the Copier must use Cost to bound a chunk's records.
func (s Selection) Cost(bytes, rows int) int {
	const yieldAllowed = 4
	return int(float64(s.projection.cost(bytes, rows)) * max(s.projection.chunkYield.Load()/yieldAllowed, 1))
}

// Each calls visit with a Read event for each of rows that the stream would send. Rows
// are the payloads of the result's row packets, one after another.
func (s Selection) Each(rows []byte, visit func(*change.Event) error) error {
	return s.EachRow(rows, func(e *change.Event, _ []byte) error { return visit(e) })
}

// EachRow is like Each, but also passes the row that each event was made from.
func (s Selection) EachRow(rows []byte, visit func(e *change.Event, row []byte) error) error {
	var decoder resultset.Decoder
	var masks masker
	var sieve sieve
	p := s.projection
	e := change.Event{Op: change.Read, Table: p.table, Tx: &change.Transaction{}}
	for len(rows) > 0 {
		image, rest, err := decoder.Next(p.read, rows)
		if err != nil {
			return err
		}
		matches, err := sieve.matches(p, image)
		if matches {
			e.After = p.captured(image)
			masks.apply(p, nil, e.After)
			err = visit(&e, rows[:len(rows)-len(rest)])
		}
		if err != nil {
			return err
		}
		rows = rest
	}
	return nil
}

// appendKey appends bytes that are equal for two rows if and only if their keys are.
// Columns that a partial image lacks are taken from the earlier image.
func appendKey(dst []byte, key []int, image, earlier []change.Value) (_ []byte, known bool) {
	for _, i := range key {
		v := &image[i]
		if v.State == change.Absent && earlier != nil {
			v = &earlier[i]
		}
		if v.State == change.Absent {
			return dst, false
		}
		dst = append(binary.AppendUvarint(binary.AppendUvarint(dst, v.Num), uint64(len(v.Data))), v.Data...)
	}
	return dst, true
}

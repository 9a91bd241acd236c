package pipeline

import (
	"encoding/binary"
	"strings"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/pipeline/internal/resultset"
)

// A Selection says how to SELECT a table's rows so that they come out byte for
// byte as the stream gives them. The session must use utf8mb4 and UTC.
type Selection struct {
	projection *projection
}

// Table returns the captured columns as the server has them, before any mask.
func (s Selection) Table() *change.Table { return s.projection.stored }

// Unlogged returns why the binlog never has the table's rows, or nil.
func (s Selection) Unlogged() error {
	if versionedByTransaction(s.projection.definition) {
		return errVersionedByTransaction
	}
	return nil
}

// Columns returns the list that follows SELECT.
func (s Selection) Columns() string {
	var list []string
	for i := range s.Table().Columns {
		list = append(list, resultset.Expression(&s.Table().Columns[i]))
	}
	return strings.Join(list, ", ")
}

// Cost weighs rows against Config.Buffer. Going by the table's last chunk, they
// are encoded to at most four times their cost. No batch can end inside a chunk, so
// it is the Copier that bounds a chunk's records, by this.
func (s Selection) Cost(bytes, rows int) int {
	const yieldAllowed = 4
	return int(float64(s.projection.cost(bytes, rows)) * max(s.projection.chunkYield.Load()/yieldAllowed, 1))
}

// Each calls visit with a Read event for each of rows, which are the payloads of
// the result's row packets, one after another.
func (s Selection) Each(rows []byte, visit func(*change.Event) error) (err error) {
	var decoder resultset.Decoder
	var masks masker
	e := change.Event{Op: change.Read, Table: s.projection.table, Tx: &change.Transaction{}}
	for len(rows) > 0 {
		if e.After, rows, err = decoder.Next(s.Table().Columns, rows); err != nil {
			return err
		}
		masks.apply(s.projection, nil, e.After)
		if err := visit(&e); err != nil {
			return err
		}
	}
	return nil
}

// appendKey appends bytes that are equal for two rows if and only if their keys
// are. Columns that a partial image lacks are taken from the earlier one.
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

package verify

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/millrace-cdc/millrace/pipeline"
	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks"
)

var errNoDefinition = errors.New("no definition in the schema history makes such a key, as after a change of the format, the routes or the masks")

// findDeletion returns a row whose deletion the sink sends under a record key, using the newest
// definition that gives the same bytes. It leaves the records in r.encoded.
func (r *round) findDeletion(t *table, recordKey []byte) (_ batchID, row []byte, refusal error) {
	refusal = errNoDefinition
	for i, definition := range t.definitions {
		decoded, err := r.Decoder.DecodeKey(definition.Sent(), recordKey)
		if err != nil {
			continue
		}
		var columns []int
		for _, c := range decoded {
			columns = append(columns, c.Index)
		}
		id := batchID{t.index, i, fmt.Sprint(columns)}
		if _, made := r.asSent[id]; !made {
			r.asSent[id] = definition.AsSent(columns)
		}
		// A key's text does not tell NULL from the word.
		for _, null := range []string{"", "null"} {
			row := rowOf(definition.Sent(), decoded, null)
			switch same, err := r.deletes(r.asSent[id], row, recordKey); {
			case same:
				return id, row, nil
			case err != nil && i == 0:
				refusal = fmt.Errorf("the sink cannot send a deletion that has only the key, as after a change of a route's key (%w)", err)
			}
		}
	}
	return batchID{}, nil, refusal
}

// rowOf writes a key as a row in which all else is NULL, as is any value spelled like null.
func rowOf(table *change.Table, key []sinks.KeyColumn, null string) []byte {
	const nullCell = 0xFB
	cells := slices.Repeat([][]byte{{nullCell}}, len(table.Columns))
	for _, c := range key {
		if null == "" || string(c.Text) != null {
			cells[c.Index] = mysql.PutLengthEncodedString(cellOf(&table.Columns[c.Index], c.Text))
		}
	}
	return slices.Concat(cells...)
}

// deletes reports whether the sink sends a row's deletion under a record key.
func (r *round) deletes(keys pipeline.Selection, row, recordKey []byte) (same bool, err error) {
	r.encoded.Reset()
	// Its error would only say that the cells are no values of their columns.
	_ = keys.Each(row, func(e *change.Event) error {
		asDeletion(e, keys.Table().Key)
		err = r.Encoder.Encode(e, &r.encoded)
		return nil
	})
	return err == nil && len(r.encoded.Records) > 0 && bytes.Equal(r.encoded.Records[0].Key, recordKey), err
}

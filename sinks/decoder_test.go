package sinks

import (
	"errors"
	"testing"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

// FuzzDecoder gives every format the records of all formats, and mutations of them.
func FuzzDecoder(f *testing.F) {
	table := &change.Table{TableName: change.TableName{Database: "shop", Name: "t"}, Key: []int{0, 1, 2, 3}, Columns: []change.Column{
		{Name: "n", Type: change.Int}, {Name: "d", Type: change.Decimal, Length: 9, Scale: 2},
		{Name: "at", Type: change.Timestamp}, {Name: "s", Type: change.VarChar},
	}}
	image := func(n uint64, texts ...string) []change.Value {
		values := []change.Value{{State: change.Present, Num: n}}
		for _, text := range texts {
			values = append(values, change.Value{State: change.Present, Data: []byte(text)})
		}
		return values
	}
	before, after := image(1, "-1.50", "2024-02-29 23:00:00", "\x1b😀\""), image(2, "0.00", "2024-03-01 00:00:00", "")
	tableOf := func(change.TableName) *change.Table { return table }

	var decoders []*Decoder
	for _, name := range []string{"json", "canal-json", "canal-protobuf", "debezium-json", "maxwell"} {
		encoding := DefaultEncoding()
		encoding.Format, encoding.Canal.TimeZone = name, "+08:00"
		decoder, err := encoding.NewDecoder()
		if err != nil {
			f.Fatal(err)
		}
		decoders = append(decoders, decoder)

		// An update with a partial image stays one message, which must lead to the old key.
		wide := *table
		wide.Columns = append(wide.Columns[:4:4], change.Column{Name: "absent", Type: change.Blob})
		var out change.Buffer
		for _, e := range []change.Event{
			{Op: change.Insert, After: append(before, change.Value{})},
			{Op: change.Update, Before: append(before, change.Value{}), After: append(after, change.Value{})},
		} {
			e.Table, e.Tx = &wide, &change.Transaction{}
			if err := encoding.NewEncoder(Env{Stream: "s"}).Encode(&e, &out); err != nil {
				f.Fatal(err)
			}
		}
		inserted, updated := out.Records[0], out.Records[1]
		if row, err := decoder.Decode(updated.Key, updated.Value, tableOf); err != nil || string(row.OldKey) != string(inserted.Key) {
			f.Errorf("%s: got %+v and %v, want the old key %s", name, row, err, inserted.Key)
		}
		f.Add(updated.Key, updated.Value)
	}
	f.Fuzz(func(t *testing.T, key, value []byte) {
		for _, decoder := range decoders {
			_, err := decoder.Decode(key, value, tableOf)
			_, keyErr := decoder.DecodeKey(table, key)
			for _, err := range []error{err, keyErr} {
				if err != nil && !errors.Is(err, ErrForeign) {
					t.Error(err)
				}
			}
		}
	})
}

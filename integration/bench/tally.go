package main

import "bytes"

// A tally identifies a set of row changes well enough to notice a lost or repeated one.
type tally struct {
	Rows int
	// IDs is the sum of their primary keys. It is 0 for sysbench, which draws its own.
	IDs int
}

// span is the tally of count rows with consecutive keys.
func span(first, count int) tally { return tally{count, count*first + count*(count-1)/2} }

func (t tally) plus(other tally) tally { return tally{t.Rows + other.Rows, t.IDs + other.IDs} }

func (t tally) matches(written tally) bool {
	return t.Rows == written.Rows && (t.IDs == written.IDs || written.IDs == 0)
}

// tallyOf reads a message in any contender's format. Each begins a row with its key. Canal quotes
// the key and puts many rows in a message. In the other formats, a second row is the same one after
// an update.
func tallyOf(message []byte) (t tally) {
	for {
		var found, quoted bool
		_, message, found = bytes.Cut(message, []byte(`{"id":`))
		if !found {
			return t
		}
		message, quoted = bytes.CutPrefix(message, []byte(`"`))
		id, length := 0, 0
		for ; length < len(message) && '0' <= message[length] && message[length] <= '9'; length++ {
			id = id*10 + int(message[length]-'0')
		}
		switch {
		case length == 0: // a column's type
		case quoted:
			t = t.plus(span(id, 1))
		case t.Rows == 0:
			return span(id, 1)
		}
	}
}

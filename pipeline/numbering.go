package pipeline

import "github.com/millrace-cdc/millrace/pipeline/change"

// This file gives encoders their change.Numbering.
//
// Invariant: a Numbering sees every row of its transaction, in order. So the pieces of a
// large transaction share one Numbering, and are decoded sequentially. If a destination
// already has part of a transaction, those rows are encoded again and discarded.

// newNumberings returns a Numbering for each destination in the set, and nil for the others.
func newNumberings(set DestinationSet, destinations int) []*change.Numbering {
	numberings := make([]*change.Numbering, destinations)
	for i := range numberings {
		if set.Has(i) {
			numberings[i] = new(change.Numbering)
		}
	}
	return numberings
}

// numberWith sets the Numbering of the following events. Nil means none.
func (d *decoder) numberWith(numberings []*change.Numbering) {
	for i := range d.outlets {
		d.outlets[i].numbering = nil
		if numberings != nil {
			d.outlets[i].numbering = numberings[i]
		}
	}
}

func (d *decoder) beginNumbering(r *run, s *step) {
	if !s.hasRows {
		d.numberWith(nil)
		return
	}
	d.numberWith(r.numberings)
	for _, numbering := range r.numberings {
		if numbering != nil {
			numbering.Reset(d.event.Tx, s.origin.Offset)
		}
	}
}

// resumesNumbering reports whether a destination numbers the current transaction and already has
// part of it.
func (d *decoder) resumesNumbering(r *run, destination int) bool {
	return d.outlets[destination].numbering != nil && r.held != nil && r.held[destination] != nil &&
		r.held[destination].Inside(d.event.Tx)
}

// recount lets an outlet's encoder number the current row, which its destination has already.
func (d *decoder) recount(o *outlet) error {
	defer d.discarded.Reset()
	return o.encode(&d.event, &d.discarded)
}

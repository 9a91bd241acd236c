package pipeline

import "github.com/millrace-cdc/millrace/pipeline/change"

// A SelectiveSink is a Sink whose encoders drop some row events. Any other Sink is
// assumed to send all of them.
//
// Deprecated: Exported only for Millrace's own packages.
type SelectiveSink interface {
	// Passes reports whether the encoders send a table's events of one kind.
	Passes(table change.TableName, op change.Op) bool
}

// audience says which destinations receive each kind of row event of one table.
type audience struct{ inserts, updates, deletes, reads DestinationSet }

func audienceOf(destinations []Destination, table change.TableName) audience {
	taking := func(op change.Op) (set DestinationSet) {
		for i, destination := range destinations {
			if sink, selective := destination.Sink.(SelectiveSink); !selective || sink.Passes(table, op) {
				set |= 1 << i
			}
		}
		return set
	}
	return audience{taking(change.Insert), taking(change.Update), taking(change.Delete), taking(change.Read)}
}

// of returns the destinations that receive a change with these images.
func (a audience) of(before, after []change.Value) DestinationSet {
	switch {
	case before == nil:
		return a.inserts
	case after == nil:
		return a.deletes
	}
	return a.updates
}

// withhold hides a keyless table's changes from the destinations whose snapshot will
// include them. A snapshot does not include a row that is deleted before it is taken.
// So a destination that keeps deleted rows gets such a row as an insert.
func (p *parser) withhold(s *step) {
	if len(s.binding.table.Key) > 0 {
		return
	}
	a := s.binding.audience
	s.skip = p.Copier.Withheld(s.binding.table.TableName) & a.reads
	s.rescue = s.skip & a.inserts &^ a.deletes
}

// rescue encodes the row of the current delete as an insert, only for the destinations in step.rescue.
func (d *decoder) rescue(r *run, s *step) error {
	e, skip := &d.event, s.skip
	s.skip, e.Before, e.After = ^s.rescue, nil, e.Before
	err := d.encode(r, s, change.Insert)
	s.skip, e.Before, e.After = skip, e.After, nil
	return err
}

package pipeline

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/pipeline/internal/binlog"
	"github.com/millrace-cdc/millrace/pipeline/internal/condition"
)

// A sieve turns a change of a table into a change of its captured rows. Those are the
// rows that meet the table's conditions and are not history rows of a system-versioned
// table. A row that enters that set is inserted, and a row that leaves it is deleted.
//
// Invariant: the parser, the snapshot windows and the decoders all see changes through a
// sieve, so each of them sees a table that has only those rows.
//
// A sieve is not safe for concurrent use.
type sieve struct {
	before, after, completed []change.Value
	scratch                  condition.Scratch
}

// sifts reports whether the configuration drops any of the table's changes.
func (p *projection) sifts() bool { return p.tests != nil || p.skipsUnchanged }

// narrow returns the images that remain of a change. If both are nil, the change is dropped.
func (s *sieve) narrow(p *projection, before, after []change.Value) (_, _ []change.Value, err error) {
	if p.rowEnd >= 0 {
		before, after = p.current(before, &s.before), p.current(after, &s.after)
	}
	if !p.sifts() {
		return before, after, nil
	}
	completed := s.complete(p, before, after)
	was, errBefore := s.matches(p, before)
	is, errAfter := s.matches(p, completed)
	switch {
	case errBefore != nil || errAfter != nil:
		return nil, nil, cmp.Or(errBefore, errAfter)
	case was && is && (!p.skipsUnchanged || !p.unchanged(before, after)):
		return before, after, nil
	case was == is:
		return nil, nil, nil
	case was:
		return before, nil, nil
	case before != nil:
		return nil, completed, p.checkWhole(completed)
	}
	return nil, after, nil
}

const partialAdvice = "set binlog_row_image=FULL, also in the session that wrote this row, " +
	"and run `millrace verify --repair` if you skip the transaction"

// matches returns false for a nil image.
func (s *sieve) matches(p *projection, image []change.Value) (bool, error) {
	if image == nil || p.tests == nil {
		return image != nil, nil
	}
	if err := p.checkLabels(image); err != nil {
		return false, err
	}
	for _, test := range p.tests {
		holds, err := test.Matches(image, &s.scratch)
		if err != nil {
			return false, fmt.Errorf("%w: %s", err, partialAdvice)
		}
		if !holds {
			return false, nil
		}
	}
	return true, nil
}

func isAbsent(v change.Value) bool { return v.State == change.Absent }

// complete fills in the columns that an update's after image lacks from its before
// image. Only a generated column can be omitted even though it has changed.
func (s *sieve) complete(p *projection, before, after []change.Value) []change.Value {
	if before == nil || p.tests == nil || !slices.ContainsFunc(after, isAbsent) {
		return after
	}
	s.completed = append(s.completed[:0], after...)
	for i := range after {
		if isAbsent(after[i]) && !p.read[i].Generated {
			s.completed[i] = before[i]
		}
	}
	return s.completed
}

// checkWhole fails if a row that enters the filter is missing a value, because no sink has
// that value either.
func (p *projection) checkWhole(image []change.Value) error {
	for i := range p.stored.Columns {
		if column := &p.stored.Columns[i]; isAbsent(image[i]) && !column.Generated {
			return fmt.Errorf("a row now matches its row filter, but the binlog omits its column %s: %s", column.Name, partialAdvice)
		}
	}
	return nil
}

// unchanged reports whether an update leaves each captured column as it was, once masked.
func (p *projection) unchanged(before, after []change.Value) bool {
	for i := range p.stored.Columns {
		if isAbsent(after[i]) || before[i].Equal(after[i]) {
			continue
		}
		masked := slices.IndexFunc(p.masks, func(m maskedColumn) bool { return m.index == i })
		if masked < 0 || !p.masks[masked].hidesChange(before[i], after[i]) {
			return false
		}
	}
	return true
}

func opOf(before, after []change.Value) change.Op {
	switch {
	case before != nil && after != nil:
		return change.Update
	case before != nil:
		return change.Delete
	case after != nil:
		return change.Insert
	}
	return 0
}

// tally counts the rows of one rows event that pass a sieve.
type tally struct {
	rows int
	// last is the index of the last such row.
	last int
	// sifted is true if a row is dropped, or becomes another operation.
	sifted bool
}

// counter tallies rows events for the parser. Formats mark a transaction's first and last
// row. Those rows may go to different decoders, so only the parser can tell which they
// are. As a benefit, the decoders never get an event whose rows are all dropped, and an
// unchanged event can use direct encoding.
type counter struct {
	plain   []byte // the event
	decoder binlog.Decoder
	sieve   sieve
}

func (c *counter) count(e *entry) (t tally, err error) {
	rows, err := binlog.ParsePlainRows(c.plain)
	if err != nil || e.binding.tests == nil && rows.Op != change.Update {
		return e.whole(), err
	}
	c.decoder.Reset(e.binding.layout, rows)
	for index := 0; ; index++ {
		before, after, err := c.decoder.Next()
		if errors.Is(err, io.EOF) {
			return t, nil
		}
		if err == nil {
			before, after, err = c.sieve.narrow(e.binding.projection, before, after)
		}
		if err != nil {
			return t, err
		}
		op := opOf(before, after)
		if op != 0 {
			t.rows, t.last = t.rows+1, index
		}
		t.sifted = t.sifted || op != rows.Op
	}
}

// whole returns the tally of an event that is not filtered.
func (e *entry) whole() tally { return tally{rows: int(e.rows), last: int(e.rows) - 1} }

// tally counts the rows of the entry being replayed. If its table is filtered, the rows are
// then in p.counter.
func (p *parser) tally(buffer *txBuffer, e *entry) (t tally, err error) {
	if !e.binding.sifts() {
		return e.whole(), nil
	}
	c := &p.counter
	if c.plain, err = buffer.appendRows(c.plain[:0], e); err != nil {
		return t, err
	}
	if t, err = c.count(e); err != nil {
		return t, fmt.Errorf("%w; if the cause cannot be fixed, %s", e.binding.explain(err), skipAdvice)
	}
	p.Stats.FilteredRows.Add(uint64(int(e.rows) - t.rows))
	return t, nil
}

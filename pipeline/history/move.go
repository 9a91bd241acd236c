package history

import (
	"slices"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

// Rewind rewinds a history that is at from to target. It returns the nearest place
// whose definitions it knows, together with those definitions:
//
//   - the target itself;
//   - an earlier place, if the target lies in a gap or after from;
//   - a later place, if the target precedes the history.
//
// It returns nil, and changes nothing, if the stream never passed through the target
// and never will. An example is a GTID set that has a table's second ALTER but not its
// first.
func (h *History) Rewind(from, target *change.Checkpoint) *change.Checkpoint {
	now, then := placeOf(from), placeOf(target)
	if h.server.reached(then, now) {
		known := *from
		known.Definitions, known.Partial = h.tables, nil
		return &known
	}
	if !h.server.reached(now, then) {
		return nil
	}
	undone := func(r record) bool { return r.Answer == nil && !h.server.reached(then, r.At) }
	known, earlier, kept := then, map[string]string{}, map[string]bool{}
	for _, r := range slices.Backward(h.records) {
		switch {
		case r.Answer != nil:
		case !undone(r):
			kept[r.Name] = true
		case r.GapFrom != nil:
			if h.server.reached(then, *r.GapFrom) {
				known = *r.GapFrom
			}
		case kept[r.Name]:
			return nil
		default:
			earlier[r.Name] = r.text()
		}
	}
	h.removeAll(undone)
	h.apply(earlier)
	h.tables = h.tables.With(earlier)
	if !h.server.reached(then, h.head.Since) {
		known = h.head.Since
	}
	return known.checkpoint(h.tables)
}

// BeginsBefore reports whether the history reaches further back than a place.
func (h *History) BeginsBefore(at *change.Checkpoint) bool {
	return !h.server.reached(h.head.Since, placeOf(at))
}

// Jump moves a history that is at from to a checkpoint whose definitions the stream has
// not derived itself. The range between the two becomes a gap. If to is earlier, the
// history restarts there.
func (h *History) Jump(from, to *change.Checkpoint) {
	start, end := placeOf(from), placeOf(to)
	forward := h.server.reached(end, start)
	if forward && !h.server.reached(start, end) {
		h.add(record{At: end, GapFrom: &start}, "")
	}
	h.change(end, withoutHistory(to.Definitions))
	if !forward {
		h.removeAll(func(r record) bool { return r.Answer == nil })
		h.setHead(end, h.head.Sum)
	}
}

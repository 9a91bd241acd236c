package pipeline

import (
	"maps"
	"slices"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

// A MoveKeeper is a Copier that supports destinations which receive snapshots but no updates.
//
// Deprecated: Exported only for Millrace's own packages.
type MoveKeeper interface {
	// MovedRows returns a destination's MovedRows while its snapshot of the whole table is
	// in progress, and otherwise nil. Only the parser calls it.
	MovedRows(destination int, table change.TableName) *MovedRows
}

// MovedRows tracks the rows whose key changes during a table's snapshot, for one
// destination that receives no updates. Such a row may move behind the snapshot's
// cursor, and only the server can compare keys. So each moved row is sent with the next
// chunk, using its binlog image, and later chunks omit it.
//
// The rows are kept only in memory. The Copier stores Owes with its progress. It
// snapshots the table again if Owes was true at a restart, or once Lost is true. The
// zero value is ready for use.
//
// Deprecated: Exported only for Millrace's own packages.
type MovedRows struct {
	projection *projection
	// owed has the current image of each row that awaits a chunk, by key.
	owed map[string][]change.Value
	// sent has the current keys of the owed rows that have been sent. If a key is
	// forgotten, its row is sent twice.
	sent               map[string]struct{}
	owedSize, sentSize int
	lost               bool
}

// Owes reports whether a moved row is yet to be sent.
func (m *MovedRows) Owes() bool { return m.lost || len(m.owed) > 0 }

// Lost reports whether a moved row was forgotten before it could be sent.
func (m *MovedRows) Lost() bool { return m.lost }

// use forgets what was recorded with another definition of the table.
func (m *MovedRows) use(p *projection) {
	if m.projection != p {
		*m = MovedRows{projection: p, owed: map[string][]change.Value{}, sent: map[string]struct{}{}, lost: m.Owes()}
	}
}

// follow handles an update or a delete. It reports whether the change moved a row that
// the destination gets, or got, through m.
func (m *MovedRows) follow(c *rowChange, room int) bool {
	image, owed := m.owed[string(c.oldKey)]
	_, sent := m.sent[string(c.oldKey)]
	if m.lost || !owed && !sent && (!c.moves() || !c.whole) {
		return false
	}
	delete(m.owed, string(c.oldKey))
	delete(m.sent, string(c.oldKey))
	m.owedSize -= imageSize(image)
	switch {
	case c.after == nil:
	case sent:
		m.sent[string(c.newKey)] = struct{}{}
	default:
		image = overlay(image, c.after)
		m.owed[string(c.newKey)] = image
		m.owedSize += imageSize(image)
	}
	if m.owedSize > room && len(m.owed) > 1 {
		m.owed, m.lost = nil, true
	}
	return c.moves()
}

// take returns the owed rows in a fixed order, and counts them as sent.
func (m *MovedRows) take(room int) (images [][]change.Value) {
	if m.sentSize > room {
		clear(m.sent)
		m.sentSize = 0
	}
	for _, key := range slices.Sorted(maps.Keys(m.owed)) {
		images = append(images, m.owed[key])
		m.sent[key] = struct{}{}
		m.sentSize += len(key) + noteOverhead
	}
	clear(m.owed)
	m.owedSize = 0
	return images
}

// mover is a destination and its MovedRows.
type mover struct {
	only DestinationSet
	*MovedRows
}

// movers returns the destinations in among whose snapshot of the table is in progress.
func (p *parser) movers(table *projection, among DestinationSet) (movers []mover) {
	keeper, keeps := p.Copier.(MoveKeeper)
	if !keeps || among == 0 || len(table.stored.Key) == 0 {
		return nil
	}
	for i := range p.Destinations {
		if !among.Has(i) {
			continue
		}
		if rows := keeper.MovedRows(i, table.stored.TableName); rows != nil {
			rows.use(table)
			movers = append(movers, mover{1 << i, rows})
		}
	}
	return movers
}

// overlay returns a copy of an image, with the columns that it lacks taken from base.
func overlay(base, image []change.Value) []change.Value {
	copied := slices.Clone(image)
	for i := range copied {
		if copied[i].State == change.Absent && base != nil {
			copied[i] = base[i]
		} else {
			copied[i].Data = slices.Clone(copied[i].Data)
		}
	}
	return copied
}

// noteOverhead is the approximate memory of a map entry or a change.Value, excluding its bytes.
const noteOverhead = 48

func imageSize(image []change.Value) (size int) {
	for _, value := range image {
		size += len(value.Data) + noteOverhead
	}
	return size
}

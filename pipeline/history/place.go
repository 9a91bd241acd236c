package history

import "github.com/millrace-cdc/millrace/pipeline/change"

// place is a point between transactions. The place after one of the stream's
// transactions has only that transaction's GTID, so that it compares correctly on a
// server that committed in a different order.
type place struct {
	Server   string          `json:"server"`
	Position change.Position `json:"position"`
	GTIDs    change.GTIDSet  `json:"gtids,omitzero"`
}

func placeOf(c *change.Checkpoint) place {
	return place{Server: c.Server, Position: c.Position, GTIDs: c.GTIDs.Clone()}
}

func (p place) checkpoint(tables *change.Definitions) *change.Checkpoint {
	return &change.Checkpoint{Server: p.Server, Position: p.Position, GTIDs: p.GTIDs, Definitions: tables}
}

// Reached reports whether c lies at d or after it. Unlike [change.Checkpoint.Reached]
// it ignores partial transactions, and never compares the positions of two servers.
func (s Server) Reached(c, d *change.Checkpoint) bool {
	return s.reached(place{c.Server, c.Position, c.GTIDs}, place{d.Server, d.Position, d.GTIDs})
}

func (s Server) reached(p, q place) bool {
	switch {
	case p.Server == q.Server && p.Position.Compare(q.Position) >= 0:
		return true
	case p.Server == q.Server && s.MariaDB: // without gtid_strict_mode its numbers can go backwards
		return false
	}
	return !q.GTIDs.IsZero() && p.GTIDs.ContainsAll(q.GTIDs)
}

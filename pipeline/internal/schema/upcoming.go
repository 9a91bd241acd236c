package schema

import (
	"maps"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

// Upcoming indexes DDL that a stream has yet to read, by what it may change.
type Upcoming struct {
	server Server
	// last has the last position for each table and each dropped database. The zero name
	// has the position of the last statement that may have changed anything.
	last map[change.TableName]change.Position
}

// NewUpcoming returns an empty index.
func NewUpcoming(server Server) *Upcoming {
	return &Upcoming{server: server, last: map[change.TableName]change.Position{}}
}

// Note takes statements in the binlog's order.
func (u *Upcoming) Note(s Statement, at change.Position) {
	tables, databases := s.touches()
	switch {
	case s.Kind == Unknown || s.Err() != nil:
		tables = []change.TableName{{}}
	case s.ddl == nil || s.ddl.IfNotExists: // this does not change an existing table
		return
	case dropsDatabase(s.ddl):
		tables = []change.TableName{{Database: databases[0]}}
	}
	for _, name := range tables {
		u.last[name] = at
	}
}

// Pass drops the statements up to a position.
func (u *Upcoming) Pass(now change.Position) {
	maps.DeleteFunc(u.last, func(_ change.TableName, at change.Position) bool { return at.Compare(now) <= 0 })
}

// Touches returns the position of a statement that may change a table, if there is one.
func (u *Upcoming) Touches(table change.TableName) (change.Position, bool) {
	table = u.server.fold(table)
	for _, name := range []change.TableName{table, {Database: table.Database}, {}} {
		if at, found := u.last[name]; found {
			return at, true
		}
	}
	return change.Position{}, false
}

package format

import "github.com/millrace-cdc/millrace/pipeline/change"

// cacheColumns bounds a Cache: it holds ten thousand tables of a dozen columns.
const cacheColumns = 1 << 17

// Cache keeps what one encoder derives from table definitions. It is bounded,
// because nothing tells it when DDL has replaced a definition.
type Cache[T any] struct {
	derive  func(*change.Table) *T
	entries map[*change.Table]*T
	weight  int

	// Consecutive rows are usually of one table, and then need no map lookup.
	lastTable *change.Table
	last      *T
}

// NewCache returns a cache of derive's results.
func NewCache[T any](derive func(*change.Table) *T) Cache[T] {
	return Cache[T]{derive: derive, entries: map[*change.Table]*T{}}
}

// Get returns what was derived from table.
func (c *Cache[T]) Get(table *change.Table) *T {
	if table != c.lastTable {
		c.lastTable, c.last = table, c.find(table)
	}
	return c.last
}

func (c *Cache[T]) find(table *change.Table) *T {
	if entry := c.entries[table]; entry != nil {
		return entry
	}
	// Evict in the map's random order. Evicting the oldest would miss every time
	// on a workload that cycles through slightly more tables than fit.
	c.weight += weigh(table)
	for victim := range c.entries {
		if c.weight <= cacheColumns {
			break
		}
		c.weight -= weigh(victim)
		delete(c.entries, victim)
	}
	entry := c.derive(table)
	c.entries[table] = entry
	return entry
}

func weigh(table *change.Table) int { return len(table.Columns) + 1 }

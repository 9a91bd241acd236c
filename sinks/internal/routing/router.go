package routing

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

// Router holds a sink's rules. It is immutable.
type Router struct {
	// Rules are tried in order for each setting. Default has the rest.
	Rules   []Rule
	Default Rule

	Partitioner Partitioner
	Zone        *time.Location // in which Canal's partitioners read a TIMESTAMP
	// ShortDecimals is how Canal's partitioners read a DECIMAL.
	ShortDecimals bool
	// ExactCase makes the partitioning columns case-sensitive when a Fallback is set.
	ExactCase bool
	// KeyDatabase and KeyTable are true if keys include those names.
	KeyDatabase, KeyTable bool
}

// Rule is some tables' settings. A zero field leaves its setting to later rules.
type Rule struct {
	Tables Tables
	Topic  *Template
	Key    []string
	// UniqueKeys asserts that no other table on the topic has the same keys.
	UniqueKeys     bool
	Partitioning   *Partitioning
	PartitionCount uint32
}

// Tables is a set of tables, with what its patterns reveal about its size.
type Tables struct {
	change.Patterns
	oneDatabase, oneName bool
}

// ParseTables reads patterns as change.ParsePatterns does.
func ParseTables(texts ...string) (Tables, error) {
	patterns, err := change.ParsePatterns(texts...)
	databases, names := map[string]bool{}, map[string]bool{}
	for _, text := range texts {
		text = strings.TrimSpace(text)
		if strings.HasPrefix(text, "/") || !strings.Contains(text, ".") {
			text = "*.*"
		}
		database, name, _ := strings.Cut(text, ".")
		databases[database], names[name] = true, true
	}
	one := func(parts map[string]bool) bool {
		for part := range parts {
			if len(parts) > 1 || strings.Contains(part, "*") {
				return false
			}
		}
		return len(parts) == 1
	}
	return Tables{patterns, one(databases), one(names)}, err
}

// Has reports whether a table is in the set. database.* includes the database itself.
func (t Tables) Has(name change.TableName) bool { return t.Match(name.Database + "." + name.Name) }

// settings is the result of applying the rules to one table.
type settings struct {
	Rule
	namer *Rule // the one that gave Topic
}

func (r *Router) lookUp(name change.TableName) (s settings) {
	take := func(rule *Rule) {
		if s.Topic == nil {
			s.Topic, s.namer = rule.Topic, rule
		}
		if len(s.Key) == 0 {
			s.Key = rule.Key
		}
		s.UniqueKeys = s.UniqueKeys || rule.UniqueKeys
		s.Partitioning, s.PartitionCount = cmp.Or(s.Partitioning, rule.Partitioning), cmp.Or(s.PartitionCount, rule.PartitionCount)
	}
	for i := range r.Rules {
		if r.Rules[i].Tables.Has(name) {
			take(&r.Rules[i])
		}
	}
	take(&r.Default)
	return s
}

// Topic returns the topic of a table's rows.
func (r *Router) Topic(name change.TableName) string { return r.lookUp(name).Topic.Topic(name) }

// AmongRows returns the route of a message about all of a table's rows: their partition
// if the rules give them a single one, or else the first.
func (r *Router) AmongRows(name change.TableName) change.Route {
	s := r.lookUp(name)
	place := change.Route{Topic: s.Topic.Topic(name)}
	if by := s.Partitioning.By; by != ByKey && by != ByColumns {
		place.Hash = r.newHash(&s, by, &change.Table{TableName: name}, nil)(nil, nil)
	}
	return place
}

// InlineDDL returns the route of a statement about a table or database, in the topic of
// its rows. There is none for a database whose tables have separate topics.
func (r *Router) InlineDDL(name change.TableName) (place change.Route, ok bool) {
	s := r.lookUp(name)
	if name.Name == "" && s.Topic.naming.Style == Canal {
		s.Topic = r.Default.Topic
	}
	place = change.Route{Topic: s.Topic.Topic(name), Hash: r.DDLHash(name), Broadcast: r.Partitioner == Java}
	return place, name.Name != "" || !s.Topic.HasTable()
}

// ErrSharedKeys means that two tables can have equal keys in one topic.
var ErrSharedKeys = errors.New("tables share a topic, so compaction would let one table's row erase another's: " +
	"set key_include: [database, table], or unique_keys on their route if no two of them have the same key")

// CheckKeys fails if a table's keys may collide with another table's in its topic.
func (r *Router) CheckKeys(name change.TableName) error {
	s := r.lookUp(name)
	if hasDatabase, hasTable := s.Topic.shows(name); s.UniqueKeys || r.keepsApart(s.namer, hasDatabase, hasTable) {
		return nil
	}
	return ErrSharedKeys
}

// CheckAllKeys does the part of CheckKeys that needs no table.
func (r *Router) CheckAllKeys() error {
	if slices.ContainsFunc(r.Rules, func(rule Rule) bool { return rule.UniqueKeys && rule.Topic == nil }) {
		return nil
	}
	namers := r.namers()
	if len(namers) > 1 { // the routes may leave no table to the default
		namers = namers[:len(namers)-1]
	}
	for _, rule := range namers {
		if !rule.UniqueKeys && !r.keepsApart(rule, rule.Topic.HasDatabase(), rule.Topic.HasTable()) {
			return ErrSharedKeys
		}
	}
	return nil
}

// keepsApart reports whether the topic, the key and the patterns together identify a single table.
func (r *Router) keepsApart(rule *Rule, hasDatabase, hasTable bool) bool {
	alone := len(rule.Topic.naming.rewrites) == 0 &&
		!slices.ContainsFunc(r.namers(), func(other *Rule) bool { return other != rule && rule.Topic.overlaps(other.Topic) })
	return (hasDatabase || r.KeyDatabase || alone && rule.Tables.oneDatabase) && (hasTable || r.KeyTable || alone && rule.Tables.oneName)
}

// namers returns the rules that have a topic. The last is Default.
func (r *Router) namers() (rules []*Rule) {
	for i := range r.Rules {
		if r.Rules[i].Topic != nil {
			rules = append(rules, &r.Rules[i])
		}
	}
	return append(rules, &r.Default)
}

// FixedTopics lists the topics that the rules name literally.
func (r *Router) FixedTopics() (topics []string) {
	for _, rule := range r.namers() {
		if topic := rule.Topic.Fixed(); topic != "" {
			topics = append(topics, topic)
		}
	}
	return topics
}

// FindColumn returns the index of a column, ignoring case. setting is the configuration
// key that names the column, for the error.
func FindColumn(table *change.Table, name, setting string) (int, error) {
	i := slices.IndexFunc(table.Columns, func(c change.Column) bool { return strings.EqualFold(c.Name, strings.TrimSpace(name)) })
	if i < 0 {
		return i, fmt.Errorf("table %s has no column %.100q, which %s refers to, or a column filter drops it: "+
			"correct that setting, or apply it to fewer tables",
			table, name, setting)
	}
	return i, nil
}

// AbsentError returns the error for a routing column that the binlog has omitted.
func AbsentError(e *change.Event, column int) error {
	return fmt.Errorf("the binlog at %s omits column %s of table %s, which the sink needs to route the row: "+
		"set binlog_row_image=FULL, and route without the column until the stream is past the rows that were already logged",
		e.Tx.Position, e.Table.Columns[column].Name, e.Table)
}

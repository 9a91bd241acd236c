package kafka

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks"
	"github.com/millrace-cdc/millrace/sinks/internal/format/canal"
	"github.com/millrace-cdc/millrace/sinks/internal/outbox"
	"github.com/millrace-cdc/millrace/sinks/internal/routing"
)

var (
	namingStyles = map[string]routing.Style{
		"millrace": routing.Distinct, "debezium": routing.Plain, "maxwell": routing.Plain, "canal": routing.Canal,
	}
	partitioners = map[string]routing.Partitioner{
		"java": routing.Java, "canal": routing.CanalHash, "canal-no-database": routing.CanalHashNoDatabase,
		"maxwell": routing.MaxwellHash, "maxwell-murmur3": routing.MaxwellMurmur3,
	}
	partitionBy = map[string]routing.By{
		"key": routing.ByKey, "columns": routing.ByColumns, "table": routing.ByTable, "database": routing.ByDatabase, "fixed": routing.Fixed,
	}
	partitionFallbacks = map[string]routing.By{"key": routing.ByKey, "table": routing.ByTable, "database": routing.ByDatabase}
	operationNames     = map[string]change.Op{
		"insert": change.Insert, "update": change.Update, "delete": change.Delete, "snapshot": change.Read, "ddl": change.DDL,
	}
	isJSON = map[string]bool{"plain": false, "json": true}
)

// layout is what a Config says about where records go.
type layout struct {
	router       routing.Router
	ddlTemplate  *routing.Template
	ddlTopic     string // "" unless all DDL has one topic
	outboxTables routing.Tables
	outbox       outbox.Options
	// fixedTopics are those of rows and events that the Config spells out.
	fixedTopics []string
	passes      [256]bool // by change.Op
}

// layoutReader collects the faults of a Config while it reads its layout.
type layoutReader struct{ faults []error }

func (r *layoutReader) check(key string, err error) {
	if err != nil {
		r.faults = append(r.faults, &sinks.KeyError{Key: key, Err: err})
	}
}

func (r *layoutReader) require(key string, holds bool, otherwise string) {
	if !holds {
		r.check(key, errors.New(otherwise))
	}
}

func choose[T any](r *layoutReader, key, word string, known map[string]T) T {
	choice, ok := known[fold(word)]
	if !ok {
		r.check(key, fmt.Errorf("%.40q is not one of %s", word, strings.Join(slices.Sorted(maps.Keys(known)), ", ")))
	}
	return choice
}

func fold(word string) string { return strings.ToLower(strings.TrimSpace(word)) }

// newLayout reports all faults at once, joined. Each is a *sinks.KeyError.
func (c *Config) newLayout(stream, stateTopic string) (*layout, error) {
	r, l := &layoutReader{}, &layout{}
	naming := routing.Naming{Stream: stream, Style: choose(r, "topic_naming", c.TopicNaming, namingStyles), Reserved: []string{stateTopic}}
	for i, text := range c.TopicRewrites {
		rewrite, err := routing.ParseRewrite(text.From, text.To)
		if r.check(fmt.Sprintf("topic_rewrites[%d]", i), err); err == nil {
			naming.Rewrites = append(naming.Rewrites, rewrite)
		}
	}
	var err error
	if l.ddlTemplate, err = naming.Parse(c.DDLTopic); err == nil && l.ddlTemplate.Fixed() != "" {
		l.ddlTopic = l.ddlTemplate.Fixed()
		naming.Reserved = []string{stateTopic, l.ddlTopic}
	}
	r.check("ddl_topic", err)
	l.router = r.router(c, naming)
	l.outboxTables, l.outbox = r.outbox(&c.Outbox, naming)
	for _, op := range operationNames {
		l.passes[op] = len(c.Operations) == 0
	}
	for _, name := range c.Operations {
		l.passes[choose(r, "operations", name, operationNames)] = true
	}
	if len(r.faults) > 0 {
		return nil, errors.Join(r.faults...)
	}

	l.fixedTopics = l.router.FixedTopics()
	if topic := l.outbox.Topic.Fixed(); topic != "" {
		l.fixedTopics = append(l.fixedTopics, topic)
	}
	if c.Tombstones {
		r.check("tombstones", l.router.CheckAllKeys())
	}
	if compacts(c.TopicConfig[cleanupPolicy]) {
		r.check("topic_config", l.router.CheckAllKeys())
		r.require("ddl", c.DDL == ddlNone || c.DDL == ddlTopic && l.ddlTopic != "",
			"a compacted topic takes no DDL messages, which have no key: use ddl: topic with a fixed ddl_topic")
	}
	return l, errors.Join(r.faults...)
}

func (r *layoutReader) router(c *Config, naming routing.Naming) routing.Router {
	namesAll := fold(c.Format) == "maxwell" // as its keys do
	router := routing.Router{
		Partitioner: choose(r, "partitioner", c.Partitioner, partitioners),
		KeyDatabase: namesAll || c.KeyIncludes("database"), KeyTable: namesAll || c.KeyIncludes("table"),
		Default: r.partitioning("", &c.Partitioning),
	}
	router.Zone, _ = canal.LoadZone(c.Canal.TimeZone) // Encoding.Validate reports the fault.
	router.ShortDecimals = c.Canal.ShortDecimals
	if router.Default.Partitioning == nil {
		router.Default.Partitioning = &routing.Partitioning{By: routing.ByKey}
		if router.Partitioner.IsMaxwell() {
			router.Default.Partitioning.By = routing.ByDatabase
		}
	}
	var err error
	router.Default.Topic, err = naming.Parse(c.Topic)
	r.check("topic", err)
	for i := range c.Routes {
		router.Rules = append(router.Rules, r.route(fmt.Sprintf("routes[%d]", i), &c.Routes[i], naming))
	}
	return router
}

func (r *layoutReader) route(key string, route *Route, naming routing.Naming) routing.Rule {
	rule := r.partitioning(key+".", &route.Partitioning)
	rule.Key, rule.UniqueKeys = r.columns(key+".key", route.Key), route.UniqueKeys
	var err error
	rule.Tables, err = routing.ParseTables(route.Tables...)
	r.check(key+".tables", err)
	r.require(key, len(route.Tables) > 0, "name its tables, such as tables: [shop.order_*]")
	if route.Topic != "" {
		rule.Topic, err = naming.Parse(route.Topic)
		r.check(key+".topic", err)
	}
	r.require(key, route.Topic != "" || len(rule.Key) > 0 || rule.UniqueKeys || rule.Partitioning != nil || rule.PartitionCount > 0,
		"it changes nothing: set topic, key or partition_by")
	return rule
}

// partitioning returns a rule that has only what p sets.
func (r *layoutReader) partitioning(prefix string, p *Partitioning) routing.Rule {
	r.require(prefix+"partition", 0 <= p.Partition && p.Partition <= math.MaxInt32, "partitions are numbered from 0")
	r.require(prefix+"partition_count", 0 <= p.PartitionCount && p.PartitionCount <= math.MaxInt32, "it is no number of partitions")
	chosen := routing.Partitioning{Columns: r.columns(prefix+"partition_columns", p.PartitionColumns), Partition: uint32(p.Partition)}
	switch {
	case p.PartitionBy != "":
		chosen.By = choose(r, prefix+"partition_by", p.PartitionBy, partitionBy)
	case len(chosen.Columns) > 0:
		chosen.By = routing.ByColumns
	case p.Partition > 0:
		chosen.By = routing.Fixed
	}
	if p.PartitionFallback != "" {
		chosen.Fallback = choose(r, prefix+"partition_fallback", p.PartitionFallback, partitionFallbacks)
		r.require(prefix+"partition_fallback", chosen.By == routing.ByColumns, "it applies only with partition_columns")
	}
	r.require(prefix+"partition_columns", (chosen.By == routing.ByColumns) == (len(chosen.Columns) > 0),
		"partition_by: columns needs them, and no other choice takes them")
	r.require(prefix+"partition", p.Partition == 0 || chosen.By == routing.Fixed, "it applies only with partition_by: fixed")
	rule := routing.Rule{PartitionCount: uint32(p.PartitionCount)}
	if chosen.By != 0 {
		rule.Partitioning = &chosen
	}
	return rule
}

func (r *layoutReader) columns(key string, names []string) []string {
	seen := map[string]bool{"": true}
	for _, name := range names {
		r.require(key, !seen[fold(name)], "list each column once, and none that is blank")
		seen[fold(name)] = true
	}
	return slices.Clone(names)
}

func (r *layoutReader) outbox(c *OutboxConfig, naming routing.Naming) (routing.Tables, outbox.Options) {
	tables, err := routing.ParseTables(c.Tables...)
	r.check("outbox.tables", err)
	options := outbox.Options{
		RouteColumn: c.RouteColumn, KeyColumn: strings.TrimSpace(c.KeyColumn), PayloadColumn: c.PayloadColumn,
		JSONKey:          choose(r, "outbox.key_encoding", c.KeyEncoding, isJSON),
		JSONPayload:      choose(r, "outbox.payload_encoding", c.PayloadEncoding, isJSON),
		TombstoneOnEmpty: c.TombstoneOnEmpty,
	}
	options.Topic, err = naming.ParseEvents(c.Topic)
	r.check("outbox.topic", err)
	r.require("outbox.route_column", err != nil || !options.Topic.HasRoute() || fold(c.RouteColumn) != "", "name the column that {route} stands for")
	r.require("outbox.payload_column", fold(c.PayloadColumn) != "", "name the column that holds the event")
	for _, text := range c.Headers {
		column, name, renamed := strings.Cut(text, ":")
		if !renamed {
			name = column
		}
		r.require("outbox.headers", fold(column) != "" && fold(name) != "", "write each as COLUMN or COLUMN:HEADER")
		options.Headers = append(options.Headers, outbox.Header{Column: column, Name: strings.TrimSpace(name)})
	}
	return tables, options
}

// topicOf returns the topic of a table's rows, or of DDL for the zero name.
func (l *layout) topicOf(table change.TableName) string {
	if table == (change.TableName{}) {
		return l.ddlTemplate.Topic(table)
	}
	return l.router.Topic(table)
}

// onlyDDL reports whether topic holds DDL messages and no rows.
func (l *layout) onlyDDL(topic string) bool {
	return topic == l.ddlTopic && !slices.Contains(l.fixedTopics, topic)
}

// mayBeRenamed reports whether topic gives way to an existing one that it
// collides with. A name that the user spelled out does not.
func (l *layout) mayBeRenamed(topic string) bool {
	return topic != l.ddlTopic && !slices.Contains(l.fixedTopics, topic)
}

package kafka

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/millrace-cdc/millrace/sinks"
	"github.com/millrace-cdc/millrace/sinks/internal/format/canal"
	"github.com/millrace-cdc/millrace/sinks/internal/outbox"
	"github.com/millrace-cdc/millrace/sinks/internal/routing"
	"github.com/millrace-cdc/millrace/sinks/internal/setting"
	"github.com/millrace-cdc/millrace/sinks/kafka/internal/broker"
	"github.com/millrace-cdc/millrace/sinks/kafka/internal/layout"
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
)

// layoutReader builds a layout from a Config and collects the errors.
type layoutReader struct{ *setting.Problems }

// newLayout returns all configuration errors, joined. Each is a *sinks.KeyError.
func (c *Config) newLayout(stream, stateTopic string) (*layout.Layout, error) {
	r, l := layoutReader{setting.NewProblems[sinks.KeyError]()}, &layout.Layout{DDL: c.DDL, Tombstones: c.Tombstones, HasOutbox: len(c.Outbox.Tables) > 0}
	naming := routing.Naming{
		Stream: cmp.Or(c.Shard.Of, stream), Shard: c.Shard.Name,
		Style: setting.Choose(r.Problems, "topic_naming", c.TopicNaming, namingStyles), Reserved: []string{stateTopic},
	}
	for i, text := range c.TopicRewrites {
		key := fmt.Sprintf("topic_rewrites[%d]", i)
		r.Check(key, naming.AddRewrite(text.From, text.To, r.logical(key, c, i)))
	}
	var err error
	if l.DDLTemplate, err = naming.Parse(c.DDLTopic); err == nil && l.DDLTemplate.Fixed() != "" {
		l.DDLTopic = l.DDLTemplate.Fixed()
		naming.Reserved = []string{stateTopic, l.DDLTopic}
	}
	r.Check("ddl_topic", err)
	r.metadata(c, &naming, l)
	l.CutsTopic = r.cutsTopic(c.Cuts, naming)
	if l.CutsTopic != "" {
		naming.Reserved = append(naming.Reserved, l.CutsTopic)
	}
	l.Router = r.router(c, naming)
	l.OutboxTables, l.Outbox = r.outbox(&c.Outbox, naming)
	l.Operations, l.SendsQuery = r.Operations(c.Operations), c.IncludeQuery
	if err := r.Err(); err != nil {
		return nil, err
	}

	l.FixedTopics = l.Router.FixedTopics()
	if topic := l.Outbox.Topic.Fixed(); topic != "" {
		l.FixedTopics = append(l.FixedTopics, topic)
	}
	r.requireUnshared("transaction_topic", l.TransactionTopic, l.FixedTopics)
	r.requireUnshared("heartbeat.topic", l.HeartbeatTopic, l.FixedTopics)
	r.checkCutsTopic(l, stateTopic)
	if c.Tombstones {
		r.Check("tombstones", l.Router.CheckAllKeys())
	}
	if broker.Compacts(c.TopicConfig[broker.CleanupPolicy]) {
		r.Check("topic_config", l.Router.CheckAllKeys())
		r.Require("ddl", c.DDL == layout.DDLNone || c.DDL == layout.DDLToTopic && l.DDLTopic != "",
			"a compacted topic rejects DDL messages, which have no key: use ddl: topic with a fixed ddl_topic")
	}
	return l, r.Err()
}

var keyFieldName = regexp.MustCompile(`^[A-Za-z_]\w*$`) // a valid Avro name

// logical reads the settings of the i-th rewrite other than the topic renaming.
func (r layoutReader) logical(key string, c *Config, i int) routing.Logical {
	text := c.TopicRewrites[i]
	renames := cmp.Or(text.RenameSchemas, "none")
	r.OneOf(key+".rename_schemas", renames, "none", "key", "all")
	l := routing.Logical{
		KeyField: strings.TrimSpace(text.KeyField), KeyFrom: strings.TrimSpace(text.KeyFrom), KeyTo: text.KeyTo,
		RenameKey: renames != "none", RenameValue: renames == "all",
	}
	name := setting.Fold(c.Format)
	r.Require(key, l == routing.Logical{} || name == "debezium-json" || name == "avro",
		"key_field and rename_schemas are for debezium-json and avro: in other formats, use key_include")
	r.Require(key+".key_field", l.KeyField == "" || keyFieldName.MatchString(l.KeyField), "use letters, digits and _, and do not begin with a digit")
	r.Require(key, (l.KeyFrom == "") == (l.KeyTo == "") && (l.KeyFrom == "" || l.KeyField != ""), "key_from and key_to must be set together, and need key_field")
	return l
}

func (r layoutReader) router(c *Config, naming routing.Naming) routing.Router {
	namesAll := setting.Fold(c.Format) == "maxwell" && setting.Fold(c.KeyFormat) != "string" // as its keys do
	router := routing.Router{
		Partitioner: setting.Choose(r.Problems, "partitioner", c.Partitioner, partitioners),
		KeyDatabase: namesAll || setting.Lists(c.KeyInclude, "database"), KeyTable: namesAll || setting.Lists(c.KeyInclude, "table"),
		Default: r.partitioning("", &c.Partitioning),
	}
	router.Zone, _ = canal.LoadZone(c.Canal.TimeZone) // Encoding.Validate reports the error
	router.ShortDecimals = c.Canal.ShortDecimals
	router.ExactCase = router.Partitioner != routing.Java && setting.Fold(c.Format) != "canal-protobuf"
	if router.Default.Partitioning == nil {
		router.Default.Partitioning = &routing.Partitioning{By: routing.ByKey}
		if router.Partitioner.IsMaxwell() {
			router.Default.Partitioning.By = routing.ByDatabase
		}
	}
	var err error
	router.Default.Topic, err = naming.Parse(c.Topic)
	r.Check("topic", err)
	for i := range c.Routes {
		router.Rules = append(router.Rules, r.route(fmt.Sprintf("routes[%d]", i), &c.Routes[i], naming))
	}
	return router
}

func (r layoutReader) route(key string, route *Route, naming routing.Naming) routing.Rule {
	rule := r.partitioning(key+".", &route.Partitioning)
	rule.Key, rule.UniqueKeys = r.columns(key+".key", route.Key), route.UniqueKeys
	var err error
	rule.Tables, err = routing.ParseTables(route.Tables...)
	r.Check(key+".tables", err)
	r.Require(key, len(route.Tables) > 0, "list the route's tables, such as tables: [shop.order_*]")
	if route.Topic != "" {
		rule.Topic, err = naming.Parse(route.Topic)
		r.Check(key+".topic", err)
	}
	r.Require(key, route.Topic != "" || len(rule.Key) > 0 || rule.UniqueKeys || rule.Partitioning != nil || rule.PartitionCount > 0,
		"the route has no effect: set topic, key or partition_by")
	return rule
}

// partitioning returns a rule that has only what p sets.
func (r layoutReader) partitioning(prefix string, p *Partitioning) routing.Rule {
	r.Require(prefix+"partition", 0 <= p.Partition && p.Partition <= math.MaxInt32, "partitions are numbered from 0")
	r.Require(prefix+"partition_count", 0 <= p.PartitionCount && p.PartitionCount <= math.MaxInt32, "it is not a valid partition count")
	chosen := routing.Partitioning{Columns: r.columns(prefix+"partition_columns", p.PartitionColumns), Partition: uint32(p.Partition)}
	switch {
	case p.PartitionBy != "":
		chosen.By = setting.Choose(r.Problems, prefix+"partition_by", p.PartitionBy, partitionBy)
	case len(chosen.Columns) > 0:
		chosen.By = routing.ByColumns
	case p.Partition > 0:
		chosen.By = routing.Fixed
	}
	if p.PartitionFallback != "" {
		chosen.Fallback = setting.Choose(r.Problems, prefix+"partition_fallback", p.PartitionFallback, partitionFallbacks)
		r.Require(prefix+"partition_fallback", chosen.By == routing.ByColumns, "it applies only with partition_columns")
	}
	r.Require(prefix+"partition_columns", (chosen.By == routing.ByColumns) == (len(chosen.Columns) > 0),
		"it is required with partition_by: columns, and not allowed otherwise")
	r.Require(prefix+"partition", p.Partition == 0 || chosen.By == routing.Fixed, "it applies only with partition_by: fixed")
	rule := routing.Rule{PartitionCount: uint32(p.PartitionCount)}
	if chosen.By != 0 {
		rule.Partitioning = &chosen
	}
	return rule
}

func (r layoutReader) columns(key string, names []string) []string {
	seen := map[string]bool{"": true}
	for _, name := range names {
		r.Require(key, !seen[setting.Fold(name)], "list each column once, with no blank names")
		seen[setting.Fold(name)] = true
	}
	return slices.Clone(names)
}

func (r layoutReader) outbox(c *OutboxConfig, naming routing.Naming) (routing.Tables, outbox.Options) {
	tables, err := routing.ParseTables(c.Tables...)
	r.Check("outbox.tables", err)
	options := c.options(r.Problems)
	options.Topic, err = naming.ParseEvents(c.Topic)
	r.Check("outbox.topic", err)
	r.Require("outbox.route_column", err != nil || !options.Topic.HasRoute() || setting.Fold(c.RouteColumn) != "", "name the column that {route} stands for")
	r.Require("outbox.payload_column", setting.Fold(c.PayloadColumn) != "", "name the column that holds the event")
	options.Headers, options.Envelope = r.placements("outbox.headers", c.Headers), r.placements("outbox.envelope", c.Envelope)
	taken := map[string]bool{outbox.PayloadMember: true}
	for _, member := range options.Envelope {
		r.Require("outbox.envelope", !taken[member.Name], "two fields are named %.40q: rename one with COLUMN:NAME", member.Name)
		taken[member.Name] = true
	}
	return tables, options
}

func (r layoutReader) placements(key string, texts []string) (placements []outbox.Placement) {
	for _, text := range texts {
		column, name, renamed := strings.Cut(text, ":")
		if !renamed {
			name = column
		}
		r.Require(key, setting.Fold(column) != "" && setting.Fold(name) != "", "write each as COLUMN or COLUMN:NAME")
		placements = append(placements, outbox.Placement{Column: column, Name: strings.TrimSpace(name)})
	}
	return placements
}

package migrate

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// canalRouting reports whether topics or partitions depend on the table.
func (t *translation) canalRouting() bool {
	topic, key := t.text("canal.mq.topic")
	dynamic, _ := t.get("canal.mq.dynamicTopic")
	hashing, _ := t.get("canal.mq.partitionHash")
	if topic == "" && dynamic == "" {
		t.differ("canal.mq.topic", "it is missing")
	} else if strings.ContainsAny(topic, "{}") {
		t.refuse(key, "it is not a valid topic name")
	}
	topic = cmp.Or(topic, "canal")
	if dynamic != "" {
		topic = strings.ReplaceAll(topic, ".", "_")
		t.sink.set("topic_naming", "canal", "canal.mq.dynamicTopic")
	}
	t.sink.set("topic", topic, key)
	if t.flag("canal.mq.database.hash", true) {
		t.sink.set("partitioner", "canal", "")
	} else {
		t.sink.set("partitioner", "canal-no-database", "canal.mq.database.hash")
	}
	t.sink.set("partition_by", "fixed", "")
	partition, count := t.number("canal.mq.partition", 0), t.canalPartitionCounts()
	if hashing == "" {
		t.sink.set("partition", partition, "canal.mq.partition")
		t.sink.set("partitions", partition+1, "of new topics")
		count = nil
	} else {
		t.sink.set("partition_count", count(topic), "canal.mq.partitionsNum")
		t.sink.set("partitions", count(topic), "of new topics")
	}
	setList(t.sink, "routes", append(t.canalTopicRoutes(dynamic, count), t.canalHashRoutes(hashing)...), "")
	return dynamic != "" || hashing != ""
}

// canalPartitionCounts returns the number of partitions over which Canal spreads a topic.
func (t *translation) canalPartitionCounts() func(topic string) int {
	const key = "canal.mq.dynamicTopicPartitionNum"
	otherwise := max(t.number("canal.mq.partitionsNum", 1), 1)
	text, _ := t.get(key)
	var topics []*regexp.Regexp
	var counts []int
	for _, rule := range splitOutsideBrackets(text, ",;") {
		expression, digits, _ := cutLast(rule, ":")
		if count, err := strconv.Atoi(digits); err != nil || count < 1 || len(topics) == maxRules {
			t.refuse(key, "it has a rule that is not of the form topic:count, or more than "+strconv.Itoa(maxRules))
		} else if match := t.compile(key, canalExpression(expression)); match != nil {
			topics, counts = append(topics, match), append(counts, count)
		}
	}
	return func(topic string) int {
		if len(topics) > 0 && strings.ContainsAny(topic, "{"+variableStart) {
			t.differ(key, "routes match tables, not topics: set their partition_count by hand")
		} else if i := slices.IndexFunc(topics, func(match *regexp.Regexp) bool { return match.MatchString(topic) }); i >= 0 {
			return counts[i]
		}
		return otherwise
	}
}

// canalExpression returns the expression that a rule's pattern stands for.
func canalExpression(text string) string {
	if strings.ContainsAny(text, `*?+|(){}[]\$^`) {
		return text
	}
	return regexp.QuoteMeta(text)
}

// canalTopicRoutes puts the rules for tables before those for databases, as Canal tries them.
func (t *translation) canalTopicRoutes(rules string, count func(topic string) int) []section {
	const key = "canal.mq.dynamicTopic"
	var ofTables, ofDatabases []section
	for _, rule := range splitOutsideBrackets(rules, ",;") {
		topic, text, named := strings.Cut(rule, ":")
		if !named {
			topic, text = "", rule
		}
		expression, template, routes := canalExpression(strings.TrimSpace(text)), "{database}_{table}", &ofTables
		if t.compile(key, expression) == nil {
			continue
		}
		if !strings.Contains(expression, `\.`) {
			expression, template, routes = inDatabase(expression), "{database}", &ofDatabases
		}
		topic = cmp.Or(strings.ReplaceAll(strings.TrimSpace(topic), ".", "_"), template)
		route := newSection()
		route.set("tables", []string{pattern(expression)}, key)
		route.set("topic", topic, "")
		if count != nil {
			route.set("partition_count", count(topic), "")
		}
		*routes = append(*routes, route)
	}
	return append(ofTables, ofDatabases...)
}

func (t *translation) canalHashRoutes(rules string) (routes []section) {
	const key = "canal.mq.partitionHash"
	for _, rule := range splitOutsideBrackets(rules, ",;") {
		text, columns, _ := cutLast(rule, ":")
		expression := canalExpression(text)
		if t.compile(key, expression) == nil {
			continue
		}
		route := newSection()
		route.set("tables", []string{pattern(expression)}, key)
		switch {
		case columns == "":
			route.set("partition_by", "table", "")
		case strings.EqualFold(columns, "$pk$"):
			route.set("partition_by", "key", "")
		default:
			route.set("partition_columns", splitOutsideBrackets(columns, "^"), "")
			route.set("partition_fallback", "database", "")
			t.warn(movedRows)
		}
		routes = append(routes, route)
	}
	return routes
}

const movedRows = "An update of a partitioning column outside the key becomes a deletion on the old partition and an insertion on the new."

package migrate

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const maskVariable = "MASK_SECRET"

var debeziumHarmless = keys(`
	tasks.max errors.* exactly.once.support transaction.boundary* offsets.storage.topic offset.* config.action.reload config.providers*
	database.server.id* database.ssl.* database.history* database.jdbc.driver driver.*
	schema.history.* snapshot.* incremental.snapshot.* signal.* read.only notification.* heartbeat.action.query
	topic.heartbeat.* heartbeat.topics.prefix topic.transaction transaction.topic topic.cache.size max.batch.size max.queue.* poll.interval.ms connect.*
	binlog.buffer.size min.row.count.to.stream.results event.processing.failure.handling.mode event.deserialization.failure.handling.mode
	event.converting.failure.handling.mode inconsistent.schema.handling.mode retriable.restart.connector.wait.ms custom.metric.tags
	use.nongraceful.disconnect gtid.new.channel.position database.initial.statements database.query.timeout.ms streaming.delay.ms
	openlineage.* predicates* producer.override.* admin.override.*`)

// Debezium translates a connector's JSON or properties. If set, worker names the
// properties of its Connect worker, and position a file with Connect's offsets.
func Debezium(path, worker, position string) (Result, error) {
	values, err := readSettings(path)
	if err != nil {
		return Result{}, err
	}
	t := newTranslation("Debezium", values)
	t.resolve = t.configProvider
	if worker != "" {
		if err := t.inherit(worker); err != nil {
			return Result{}, err
		}
	}
	name, _ := t.get("name")
	prefix, prefixKey := t.get("topic.prefix", "database.server.name")
	t.name(cmp.Or(name, prefix))
	if err := t.debeziumSource(); err != nil {
		return Result{}, fmt.Errorf("%s: %w", path, err)
	}
	if prefix == "" {
		t.refuse(cmp.Or(prefixKey, "topic.prefix"), "it is missing")
	} else if err := t.debeziumPosition(position, name, prefix); err != nil {
		return Result{}, err
	}
	if prefixKey == "database.server.name" {
		t.warn("The file is for Debezium 1. Messages will be those of Debezium 3.7, which have more fields and headers.")
	}
	t.debeziumSink(cmp.Or(prefix, "debezium"), prefixKey)
	t.debeziumChannels()
	t.debeziumDriver()
	return t.finish(debeziumHarmless)
}

func (t *translation) debeziumPosition(path, name, prefix string) error {
	mode := t.word("snapshot.mode", "initial")
	if mode == "initial_only" {
		t.differ("snapshot.mode", "Millrace keeps streaming after a snapshot, unless it is run with --until caught-up")
	}
	copies := path == "" && slices.Contains([]string{"initial", "initial_only", "when_needed", "always"}, mode)
	t.debeziumSnapshot(copies)
	if !copies {
		return t.takeOver(path, func(data []byte) (string, error) { return debeziumStart(data, name, prefix) })
	}
	t.source.set("start", "snapshot", "snapshot.mode")
	t.warn("No position was imported, so the stream takes a new snapshot of all tables. " +
		"To resume where Debezium stopped, import with --position.")
	return nil
}

// configProvider resolves PROVIDER:[PATH:]KEY, or a name that a script was to fill in.
func (t *translation) configProvider(key, reference string) string {
	provider, name, found := strings.Cut(reference, ":")
	if !found {
		provider, name = "env", reference
	}
	if provider != "env" || !plainName.MatchString(name) {
		name = strings.ToUpper(strings.TrimPrefix(key, workerPrefix))
		if _, last, _ := cutLast(reference, ":"); "${"+reference+"}" != t.values[key] {
			name += "_" + strings.ToUpper(last) // one of several parts
		}
	}
	return t.variable(name, "as in "+printable(key))
}

// workerPrefix marks the settings that come from the worker.
const workerPrefix = "worker."

// inherit adds the worker settings that affect its connectors' messages.
func (t *translation) inherit(path string) error {
	worker, err := readSettings(path)
	if err != nil {
		return err
	}
	if worker["bootstrap.servers"]+worker["value.converter"] == "" {
		return fmt.Errorf("%s has neither bootstrap.servers nor value.converter: give the properties of a Connect worker", path)
	}
	for key, value := range worker {
		t.values[workerPrefix+key] = value
		t.used[workerPrefix+key] = true
		for _, converter := range []string{"key.converter", "value.converter", "header.converter"} {
			if strings.HasPrefix(key, converter) && t.values[converter] == "" {
				t.used[workerPrefix+key] = false
			}
		}
	}
	return nil
}

func (t *translation) debeziumSource() error {
	tls := "preferred"
	switch class := t.word("connector.class", "mysql"); {
	case strings.Contains(class, "mariadb"):
		tls = "disabled"
		t.sink.set("debezium.connector", "mariadb", "connector.class")
	case !strings.Contains(class, "mysql"):
		return errors.New("connector.class is not Debezium's MySQL or MariaDB connector")
	}
	host, hostKey := t.text("database.hostname")
	if host == "" {
		return errors.New("it has no database.hostname: give one connector's JSON or properties")
	}
	port, _ := t.text("database.port")
	user, _ := t.text("database.user")
	t.source.set("url", t.serverURL(joinHostPort(host, port), hostKey, user, "database.password"), "database.hostname, .port, .user")
	t.sourceTLS("database.ssl.mode", tls)
	t.lacks("table.ignore.builtin", "system tables are captured only if source.tables lists them", "true")
	t.debeziumTables()
	t.debeziumColumns()
	if t.flag("skip.messages.without.change", false) {
		t.source.set("skip_unchanged", true, "skip.messages.without.change")
	}
	return nil
}

var starMask = regexp.MustCompile(`^column\.mask\.with\.(\d{1,4})\.chars$`)

func (t *translation) debeziumColumns() {
	included, key := t.expressions("column.include.list", "column.whitelist")
	setList(t.source, "include_columns", patterns(included), key)
	if len(included) > 0 {
		t.warn("Values also hold the key's columns, whether or not " + key + " lists them.")
	}
	excluded, key := t.expressions("column.exclude.list", "column.blacklist")
	setList(t.source, "exclude_columns", patterns(excluded), key)

	var masks []section
	for _, key := range t.unused() {
		stars := starMask.FindStringSubmatch(key)
		if stars == nil && !strings.HasPrefix(key, "column.mask.hash.") {
			continue
		}
		columns, _ := t.expressions(key)
		if len(columns) == 0 {
			continue
		}
		mask := newSection()
		mask.set("columns", patterns(columns), printable(key))
		if stars != nil {
			count, _ := strconv.Atoi(stars[1])
			mask.set("with", "fixed", "")
			mask.set("value", strings.Repeat("*", count), "")
			t.differ(key, "Millrace masks these columns too, but leaves NULL as it is, also masks non-text columns, "+
				"and cannot mask a key")
		} else { // the columns stay masked even if the import is forced
			mask.set("with", "hash", "")
			mask.set("secret", t.variable(maskVariable, "16 or more random characters"), "")
			t.differ(key, "Millrace's hash is an HMAC, and gives other values")
		}
		masks = append(masks, mask)
	}
	setList(t.source, "mask_columns", masks, "")
}

func (t *translation) debeziumSink(prefix, prefixKey string) {
	t.producer(func(property string) []string {
		return []string{
			"producer.override." + property, workerPrefix + "producer." + property, workerPrefix + property,
			"schema.history.internal.kafka." + property, "schema.history.internal.producer." + property,
			"database.history.kafka." + property, "database.history.producer." + property,
		}
	})
	delimiter, _ := t.get("topic.delimiter")
	if strings.ContainsAny(prefix+delimiter, "{}") {
		t.refuse(prefixKey, "together with topic.delimiter, it does not make a valid topic name")
	}
	t.sink.set("topic", strings.Join([]string{prefix, "{database}", "{table}"}, cmp.Or(delimiter, ".")), prefixKey)
	t.sink.set("topic_naming", "debezium", "")
	if t.flag("include.schema.changes", true) {
		t.sink.set("ddl_topic", prefix, "include.schema.changes")
	} else {
		t.sink.set("ddl", "none", "include.schema.changes")
	}
	t.debeziumTopicCreation()
	t.debeziumMetadata(prefix, cmp.Or(delimiter, "."))

	skipped := splitList(t.word("skipped.operations", "t"))
	t.skipOperations("skipped.operations", func(operation string) bool {
		return slices.Contains(skipped, map[string]string{"insert": "c", "update": "u", "delete": "d"}[operation])
	})
	if !slices.Contains(skipped, "t") {
		t.sink.set("debezium.truncates", true, "skipped.operations")
	}
	t.debeziumKeys()
	t.sink.set("debezium.topic_prefix", prefix, prefixKey)
	t.debeziumFormat()
	t.includeQuery("include.query")
}

func (t *translation) debeziumKeys() {
	rules, key := t.get("message.key.columns")
	var routes []section
	for _, rule := range splitOutsideBrackets(rules, ";") {
		table, list, _ := cutLast(rule, ":")
		columns := splitList(list)
		if len(columns) == 0 || slices.ContainsFunc(columns, func(column string) bool { return !plainName.MatchString(column) }) {
			t.differ(key, "a route's key takes column names, not regular expressions")
		} else if t.compile(key, table) != nil {
			route := newSection()
			route.set("tables", []string{pattern(table)}, "")
			route.set("key", columns, "")
			routes = append(routes, route)
		}
	}
	setList(t.sink, "routes", routes, key)
}

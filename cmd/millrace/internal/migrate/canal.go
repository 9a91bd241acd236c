package migrate

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

const zoneVariable = "CANAL_TIME_ZONE"

var canalHarmless = keys(`
	canal.id canal.ip canal.port canal.register.ip canal.metrics.* canal.admin.* canal.user canal.passwd canal.zkServers
	canal.zookeeper.* canal.withoutNetty canal.file.* canal.destinations* canal.conf.dir canal.auto.* canal.manager.* canal.socketChannel
	canal.aliyun.* canal.instance.global.* canal.instance.memory.* canal.instance.detecting.* canal.instance.network.*
	canal.instance.parser.* canal.instance.tsdb.* canal.instance.binlog.* canal.instance.rds.* canal.instance.mysql.slaveId
	canal.instance.transaction.size canal.instance.transactionn.size canal.instance.fallbackIntervalInSeconds
	canal.instance.connectionCharset canal.instance.defaultDatabaseName canal.instance.get.ddl.isolation canal.instance.pwdPublicKey
	canal.instance.master.* canal.instance.standby.* canal.instance.multi.stream.on canal.instance.filter.druid.ddl
	canal.instance.filter.query.dcl canal.instance.filter.query.dml canal.instance.filter.table.error
	canal.mq.acks canal.mq.retries canal.mq.batchSize canal.mq.lingerMs canal.mq.maxRequestSize canal.mq.bufferMemory
	canal.mq.canalBatchSize canal.mq.canalGetTimeout canal.mq.accessChannel canal.mq.send.* canal.mq.build.* canal.mq.transaction
	canal.mq.enableDynamicQueuePartition canal.mq.producerGroup canal.mq.namespace canal.mq.kafka.* canal.mq.properties.*
	canal.mq.vhost canal.mq.exchange canal.mq.username canal.mq.password canal.mq.aliyunuid canal.mq.timeout
	kafka.* rocketmq.* rabbitmq.* pulsarmq.*`)

// Canal translates an instance.properties, with the canal.properties beside or
// above it. If position is set, it names a meta.dat or a copy of the cursor in ZooKeeper.
func Canal(path, position string) (Result, error) {
	values, whole, err := readCanal(path)
	if err != nil {
		return Result{}, err
	}
	t := newTranslation("Canal", values)
	t.resolve = t.springPlaceholder
	dir, err := filepath.Abs(filepath.Dir(path))
	if err != nil {
		return Result{}, err
	}
	t.name(filepath.Base(dir))
	if !whole {
		t.differ("canal.properties", "the file is neither in the instance's directory nor in its parent, "+
			"so the message format and filters are unknown")
	}
	if err := t.canalSource(); err != nil {
		return Result{}, fmt.Errorf("%s: %w", path, err)
	}
	if position != "" && t.isCanalGroup() {
		return Result{}, fmt.Errorf("%s: %w", position, errGroupPosition)
	}
	if err := t.takeOver(position, canalStart); err != nil {
		return Result{}, err
	} else if position == "" {
		t.canalConfiguredStart()
	}
	t.canalSink()
	return t.finish(canalHarmless)
}

// canalServerOnly are the settings of the producer, which all destinations share.
var canalServerOnly = keys(`canal.serverMode canal.mq.flatMessage canal.mq.database.hash canal.mq.servers kafka.*`)

// readCanal reports whether it has found the server's settings too.
func readCanal(path string) (values settings, whole bool, err error) {
	instance, err := readSettings(path)
	if err != nil {
		return nil, false, err
	}
	for _, dir := range []string{".", ".."} {
		values, err = readSettings(filepath.Join(filepath.Dir(path), dir, "canal.properties"))
		if err == nil {
			for key, value := range instance {
				if _, set := values[key]; !set || !canalServerOnly.MatchString(key) {
					values[key] = value
				}
			}
			return values, true, nil
		} else if !errors.Is(err, fs.ErrNotExist) {
			return nil, false, err
		}
	}
	return instance, instance["canal.serverMode"] != "", nil
}

var secretName = regexp.MustCompile(`(?i)passw|secret|jaas`)

// springPlaceholder resolves NAME or NAME:DEFAULT. Canal's environment may have overridden the default.
func (t *translation) springPlaceholder(key, reference string) string {
	name, otherwise, hasDefault := strings.Cut(reference, ":")
	if value := t.values[name]; value != "" && !strings.Contains(value, "${") && !secretName.MatchString(name) {
		t.substituted += len(value)
		if t.substituted > maxSettingsSize {
			t.refuse(key, "its placeholders add more than 1 MiB")
			return ""
		}
		t.used[name] = true
		return value
	}
	if hasDefault && t.values[name] == "" {
		t.warn(printable(key) + " is imported with its default value. Check whether Canal's environment sets " +
			printable(name) + ".")
		return otherwise
	}
	return t.variable(strings.ToUpper(cmp.Or(name, key)), "as in "+printable(key))
}

func (t *translation) canalSource() error {
	const prefix = "canal.instance."
	switch {
	case t.isCanalGroup():
		t.canalGroup()
	case t.values[prefix+"master.address"] == "":
		return errors.New("it has no " + prefix + "master.address: give a destination's instance.properties")
	default:
		t.canalServers(t.source, "")
	}
	if t.flag(prefix+"enableDruid", false) {
		t.warn("Canal's password is encrypted. " + passwordVariable + " must hold the plaintext password.")
	}
	t.sourceTLS(prefix+"master.sslMode", "disabled")

	tables, key := t.expressions(prefix + "filter.regex")
	if slices.Contains(tables, `.*\..*`) || slices.Contains(tables, `.*`) || slices.Contains(tables, `.*..*`) || key == "" {
		tables = nil
		t.warn("Canal also captured the system databases, such as mysql. Millrace does only if source.tables lists them.")
	}
	setList(t.source, "tables", patterns(tables), key)
	excluded, key := t.expressions(prefix + "filter.black.regex")
	setList(t.source, "exclude_tables", patterns(excluded), key)

	t.canalFields(prefix+"filter.field", prefix+"filter.black.field")
	return nil
}

// canalFields translates a table's allow list into an exclusion of all its columns, with the listed
// ones as exceptions. As in Canal, they also override the table's deny list.
func (t *translation) canalFields(whiteKey, blackKey string) {
	for _, key := range []string{blackKey, whiteKey} {
		fields, _ := t.get(key)
		var columns []string
		for _, item := range splitList(fields) {
			table, names, _ := strings.Cut(item, ":")
			if !strings.Contains(table, ".") || strings.TrimSpace(names) == "" || strings.ContainsAny(item, "*!") {
				t.refuse(key, "it has an item that is not of the form database.table:column/column")
			}
			table = strings.TrimSpace(table) + "."
			if key == whiteKey {
				columns, table = append(columns, table+"*"), "!"+table
				t.warn(key + " must list the columns of each table's key.")
			}
			for _, name := range splitOutsideBrackets(names, "/") {
				columns = append(columns, table+name)
			}
		}
		t.source.extend("exclude_columns", columns, key)
	}
}

// canalServers sets the addresses of a master and its standby. In a group, their keys include a number.
func (t *translation) canalServers(source section, number string) {
	const prefix = "canal.instance."
	address, key := t.text(prefix + "master" + number + ".address")
	user, _ := t.text(prefix + "dbUsername")
	url := t.serverURL(address, key, user, prefix+"dbPassword")
	if standby, standbyKey := t.text(prefix + "standby" + number + ".address"); standby == "" {
		source.set("url", url, key)
	} else {
		source.set("urls", []string{url, t.serverURL(standby, standbyKey, user, prefix+"dbPassword")}, key+", "+standbyKey)
		t.warn("Millrace fails over to the standby only with GTIDs.")
	}
}

// canalConfiguredStart only warns about a configured start, because a Canal that has run is long
// past it.
func (t *translation) canalConfiguredStart() {
	for _, name := range []string{"journal.name", "timestamp", "gtid"} {
		if key := "canal.instance.master." + name; t.values[key] != "" {
			t.warn(key + " sets only where Canal first started. To start there again, put it in source.start.")
		}
	}
}

var canalOldNames = map[string]string{"bootstrap.servers": "canal.mq.servers", "compression.type": "canal.mq.compressionType"}

func (t *translation) canalSink() {
	if t.word("canal.serverMode", "tcp") != "kafka" {
		t.differ("canal.serverMode", "it is not kafka, so the consumers must move to Kafka")
	}
	t.producer(func(property string) []string {
		return []string{"kafka." + property, "canal.mq.properties." + property, cmp.Or(canalOldNames[property], "kafka."+property)}
	})
	t.lacks("kafka.kerberos.enable", "Millrace does not support Kerberos", "false")
	t.lacks("canal.mq.kafka.kerberos.enable", "Millrace does not support Kerberos", "false")

	routed := t.canalRouting()
	const filter = "canal.instance.filter."
	thinned := t.flag(filter+"transaction.entry", false)
	if t.flag("canal.mq.flatMessage", true) {
		t.sink.set("format", "canal-json", "canal.mq.flatMessage")
	} else {
		t.sink.set("format", "canal-protobuf", "canal.mq.flatMessage")
		t.sink.set("canal.transaction_entries", !routed && !thinned, "")
	}
	t.sink.set("canal.time_zone", t.variable(zoneVariable, "the zone of Canal's JVM, such as Asia/Shanghai or UTC, in which it wrote TIMESTAMP values"), "")
	t.sink.set("canal.null_keys", true, "")
	t.sink.set("canal.key_change", "update", "")
	t.sink.set("canal.short_decimals", false, "true for Canal 1.1.7 and older")
	if t.flag("canal.instance.gtidon", false) {
		t.sink.set("canal.gtid", "transaction", "canal.instance.gtidon")
		t.warn("A message's gtid is that of its own transaction, where Canal wrote the whole executed set.")
	}
	if t.flag(filter+"query.ddl", false) {
		t.sink.set("ddl", "none", filter+"query.ddl")
	} else {
		t.sink.set("ddl", "inline", "")
	}
	noRows := t.flag(filter+"rows", false)
	t.skipOperations(filter+"dml.*", func(operation string) bool { return t.flag(filter+"dml."+operation, false) || noRows })
}

// skipOperations configures the sink to omit the skipped operations among insert, update and delete.
func (t *translation) skipOperations(key string, skipped func(operation string) bool) {
	if kept := slices.DeleteFunc([]string{"insert", "update", "delete"}, skipped); len(kept) < 3 {
		t.sink.set("operations", append(kept, "snapshot", "ddl"), key)
	}
}

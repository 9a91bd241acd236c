package migrate

import (
	"encoding/binary"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/millrace-cdc/millrace/connector"
	"github.com/millrace-cdc/millrace/pipeline/change"
)

var update = flag.Bool("update", false, "rewrite the expected configurations in testdata")

// Every secret in these tests holds this word.
const password = "hunter2"

// A program holds the minimal settings, to which a test adds lines.
type program struct {
	base      string
	translate func(t *testing.T, path string) (Result, error)
}

const jsonConverter = "org.apache.kafka.connect.json.JsonConverter"

var (
	debezium = program{
		"name=c\ndatabase.hostname=db\ndatabase.user=u\ndatabase.password=hunter2\ntopic.prefix=app\n" +
			"key.converter=" + jsonConverter + "\nvalue.converter=" + jsonConverter + "\n",
		func(_ *testing.T, path string) (Result, error) { return Debezium(path, "", "") },
	}
	canal = program{
		"canal.serverMode=kafka\ncanal.instance.master.address=db:3306\ncanal.instance.dbPassword=hunter2\ncanal.mq.topic=t\n",
		func(_ *testing.T, path string) (Result, error) { return Canal(path, "") },
	}
	maxwell = program{
		"host=db\npassword=hunter2\nproducer=kafka\n",
		func(t *testing.T, path string) (Result, error) { return Maxwell(t.Context(), path, false) },
	}
)

func (p program) with(t *testing.T, lines string) (Result, error) {
	t.Helper()
	result, err := p.translate(t, save(t, "file", p.base+lines))
	if text := fmt.Sprint(result, err); strings.Contains(text, password) {
		t.Errorf("%s: a secret is in\n%s", lines, text)
	}
	return result, err
}

func save(t *testing.T, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func read(t testing.TB, path string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join("testdata", path))
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// loaded sets only the variables that a result's comments ask for, and loads it.
func loaded(t *testing.T, result Result) connector.Config {
	t.Helper()
	for _, name := range []string{passwordVariable, zoneVariable, maskVariable, registryVariable, "MYSQL_USER", "KAFKA_BROKERS"} {
		if value, special := likelyValues[name]; strings.Contains(result.YAML, "#   - "+name+": ") && special {
			t.Setenv(name, value)
		} else if strings.Contains(result.YAML, "#   - "+name+": ") {
			t.Setenv(name, "x")
		}
	}
	config, err := connector.LoadConfig(save(t, "millrace.yaml", result.YAML))
	if err != nil {
		t.Fatalf("%v\n%s", err, result.YAML)
	}
	return config
}

func TestWholeFiles(t *testing.T) {
	for name, translate := range map[string]func() (Result, error){
		"canal": func() (Result, error) {
			return Canal("testdata/canal/shop/instance.properties", "testdata/canal/shop/meta.dat")
		},
		"debezium": func() (Result, error) {
			return Debezium("testdata/debezium/connector.json", "testdata/debezium/worker.properties", "testdata/debezium/offsets.json")
		},
		"strimzi": func() (Result, error) { return Debezium("testdata/debezium/strimzi.yaml", "", "") },
		"maxwell": func() (Result, error) { return Maxwell(t.Context(), "testdata/maxwell/config.properties", false) },
	} {
		result, err := translate()
		if err != nil || len(result.Differences) > 0 || strings.Contains(result.YAML, password) {
			t.Errorf("%s: %v\n%s", name, err, result.YAML)
			continue
		}
		if *update {
			if err := os.WriteFile(filepath.Join("testdata", name+".want.yaml"), []byte(result.YAML), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		if result.YAML != read(t, name+".want.yaml") {
			t.Errorf("%s: -update would write\n%s", name, result.YAML)
		}
	}
}

const (
	router  = "transforms=x\ntransforms.x.type=org.apache.kafka.connect.transforms.RegexRouter\n"
	logical = "transforms=x\ntransforms.x.type=io.debezium.transforms.ByLogicalTableRouter\n" +
		"transforms.x.topic.regex=(.*)_\\\\d+\ntransforms.x.topic.replacement=$1\n"
	outbox    = "transforms=x\ntransforms.x.type=io.debezium.transforms.outbox.EventRouter\n"
	noSchemas = "key.converter.schemas.enable=false\nvalue.converter.schemas.enable=false\n"
	asText    = "key.converter=org.apache.kafka.connect.storage.StringConverter\nvalue.converter=org.apache.kafka.connect.storage.StringConverter\n"
	avro      = "key.converter=io.confluent.connect.avro.AvroConverter\nvalue.converter=io.confluent.connect.avro.AvroConverter\n"
	creation  = "topic.creation.groups=g\ntopic.creation.g.include=app\\\\.big.*\n"
	group     = "canal.instance.global.spring.xml=classpath:spring/group-instance.xml\ncanal.instance.master1.address=127.0.0.1:1\n" +
		"canal.instance.master2.address=127.0.0.1:2\ncanal.instance.standby2.address=127.0.0.1:3\ncanal.instance.master2.position=4\n"
	jaas = "kafka.security.protocol=SASL_SSL\nkafka.sasl.mechanism=PLAIN\nkafka.sasl.jaas.config=PlainLoginModule required "
)

func TestCarriedOver(t *testing.T) {
	for _, test := range []struct {
		program
		lines, want string
	}{
		{debezium, "", "key_schema: true"},
		{debezium, "key.converter.schemas.enable=false", "value_schema: true"},
		{debezium, "skipped.operations=none", "truncates: true"},
		{debezium, router + "transforms.x.regex=(.*?)(_old)?\ntransforms.x.replacement=$1", "With a lazy quantifier"},
		{debezium, "snapshot.mode=initial", "start: snapshot"},
		{debezium, "database.ssl.mode=VERIFY_CA", "mode: verify #"},
		{debezium, "database.hostname=::1", "@[::1]:3306"},
		{debezium, "database.user=${secrets:ns/db:user}", "mysql://${DATABASE_USER}:${MYSQL_PASSWORD}@"},
		{debezium, "database.hostname=${env:A}.${file:/f:zone}", "@${A}.${DATABASE_HOSTNAME_ZONE}:"},
		{debezium, "producer.override.interceptor.classes=io.confluent.monitoring.clients.interceptor.MonitoringProducerInterceptor", "type: kafka"},
		{debezium, noSchemas + "topic.delimiter=_", "topic: app_{database}_{table}"},
		{debezium, noSchemas + logical + "transforms.x.key.enforce.uniqueness=false", "to: '{1}'"},
		{debezium, noSchemas + logical, "key_field: __dbz__physicalTableIdentifier"},
		{debezium, logical + "transforms.x.key.field.regex=.*_(.*)\ntransforms.x.key.field.replacement=no. $1", "key_to: no. {1}"},
		{debezium, logical + "transforms=y,x\ntransforms.y.type=ExtractNewRecordState", "rename_schemas: key"},
		{canal, group, "  master2:\n    urls: # canal.instance.master2.address, canal.instance.standby2.address"},
		{canal, group + "canal.instance.master.address=", "  master1:\n    url: mysql://"},
		{debezium, router + `transforms.x.regex=(?<db>a)(b)` + "\n" + `transforms.x.replacement=${db}\\.$20`, "to: '{1}.{2}0'"},
		{debezium, noSchemas + outbox + "transforms.x.route.topic.replacement=${routedByValue}.events", "topic: '{route}.events'"},
		{debezium, avro + "value.converter.schema.registry.url=https://me:hunter2@registry", "username: me"},
		{debezium, avro + "value.converter.schema.registry.url=https://127.0.0.1\nvalue.converter.bearer.auth.logical.cluster=lsrc-1", "logical_cluster: lsrc-1"},
		{debezium, avro + "value.converter.schema.registry.url=https://hunter2@registry", "username: ${SCHEMA_REGISTRY_USER}"},
		{debezium, avro + "value.converter.schema.registry.url=https://r\nvalue.converter.basic.auth.user.info=me:hunter2", "username: me"},
		{debezium, "schema.history.internal.producer.ssl.key.password=hunter2", "schema.history.internal.producer.ssl.key.password"},
		{debezium, "provide.transaction.metadata=true\ntopic.transaction=tx", "transaction_topic: app.tx"},
		{debezium, "heartbeat.interval.ms=90000", "every: 1m30s # heartbeat.interval.ms\n      topic: __debezium-heartbeat.app"},
		{debezium, "heartbeat.interval.ms=1\ntopic.heartbeat.name=beats", "topic: beats"},
		{debezium, "include.query=true", "include_query: true"},
		{debezium, "topic.creation.default.cleanup.policy=compact\ntopic.creation.default.retention.ms=-1", "cleanup.policy: compact\n      retention.ms: \"-1\""},
		{debezium, creation + "topic.creation.g.partitions=9\ntopic.creation.unlisted.partitions=2", "- app\\.big.*\n        partitions: 9"},
		{debezium, "database.useUnicode=true\ndatabase.autoReconnect=true", "no effect on the messages:\n#   - database.autoReconnect, database.useUnicode"},
		{debezium, "database.tinyInt1isBit=false", "database.tinyInt1isBit may have changed values"},
		{debezium, "database.trustCertificateKeyStorePassword=hunter2", "Set up TLS"},
		{debezium, "signal.data.collection=a.signals", "does not read signals"},
		{debezium, "notification.enabled.channels=sink", "does not send notifications"},
		{canal, "kafka.security.protocol=SASL_PLAINTEXT\nkafka.sasl.mechanism=PLAIN", "allow_cleartext: true"},
		{maxwell, "output_row_query=true\nrow_query_max_length=80", "max_query_length: 80"},
		{canal, jaas + `password="x username=hunter2" username="me";`, "username: me"},
		{canal, jaas + `username="me password="hunter2";`, "username: ${KAFKA_USER}"},
		{canal, "canal.instance.dbUsername=${canal.instance.dbPassword}", "mysql://${CANAL_INSTANCE_DBPASSWORD}:"},
		{canal, "canal.mq.topic=${TOPIC:orders}", "topic: orders"},
		{canal, "canal.mq.flatMessage=false", "transaction_entries: true"},
		{canal, "canal.mq.partitionHash=.*\\\\..*:$pk$\ncanal.mq.partitionsNum=3\ncanal.mq.dynamicTopicPartitionNum=u:5,t:7", "partition_count: 7"},
		{canal, "canal.instance.filter.dml.update=true", "- insert\n      - delete\n"},
		{maxwell, "", "partition_by: database"},
		{maxwell, "producer_partition_by=column\nproducer_partition_columns=a, b\nproducer_partition_by_fallback=table", "partition_fallback: table"},
		{maxwell, "exclude_columns=/pass.*/", `/.*\..*\.pass.*/`},
	} {
		if result, err := test.with(t, test.lines); err != nil || len(result.Differences) > 0 || !strings.Contains(result.YAML, test.want) {
			t.Errorf("%s\nwant %q, got %v\n%s", test.lines, test.want, err, result.YAML)
		}
	}
}

// A difference is named, and what --force would print still loads.
func TestDifferences(t *testing.T) {
	for _, test := range []struct {
		program
		lines, key string
	}{
		{debezium, "some.new.setting=hunter2", "some.new.setting"},
		{debezium, "transforms=x\ntransforms.x.type=com.example.Encrypt\ntransforms.x.key=hunter2", "transforms.x.type"},
		{debezium, logical + "transforms.x.schema.name.adjustment.mode=avro_unicode", "transforms.x.schema.name.adjustment.mode"},
		{debezium, router + "transforms.x.regex=a\ntransforms.x.replacement=b\ntransforms.x.predicate=p", "transforms.x.predicate"},
		{debezium, noSchemas + router + "transforms.x.regex=a\ntransforms.x.replacement=b\ntransforms=x,y\ntransforms.y.type=EventRouter", "transforms.y.type"},
		{debezium, outbox, "value.converter"},
		{debezium, noSchemas + outbox + "transforms.x.table.fields.additional.placement=n:partition", "transforms.x.table.fields.additional.placement"},
		{debezium, asText + outbox + "transforms.x.table.fields.additional.placement=type:envelope", "transforms.x.table.fields.additional.placement"},
		{debezium, asText + outbox + "transforms.x.table.expand.json.payload=true", "transforms.x.table.expand.json.payload"},
		{debezium, asText + outbox + "transforms.x.route.topic.regex=(?<routedByValue>.*)_v1", "transforms.x.route.topic.regex"},
		{debezium, asText + outbox + "transforms.x.table.op.invalid.behavior=fatal", "transforms.x.table.op.invalid.behavior"},
		{debezium, asText + outbox + "transforms.x.table.field.additional.missing=ignore", "transforms.x.table.field.additional.missing"},
		{debezium, asText + outbox + "transforms.x.tracing.span.context.field=span", "transforms.x.tracing.span.context.field"},
		{debezium, "key.converter=org.apache.kafka.connect.storage.StringConverter", "key.converter"},
		{debezium, "key.converter=", "key.converter"},
		{debezium, "key.converter=\nkey.converter.schemas.enable=false", "key.converter.schemas.enable"},
		{debezium, avro + "value.converter.schema.registry.url=http://a\nkey.converter.schema.registry.url=http://b", "key.converter.schema.registry.url"},
		{debezium, "topic.delimiter=_", "topic.delimiter"},
		{debezium, "time.precision.mode=isostring", "time.precision.mode"},
		{debezium, "include.query=true\ncolumn.exclude.list=a.b.c", "include.query"},
		{maxwell, "output_row_query=true\nexclude_columns=pin", "output_row_query"},
		{debezium, creation + "topic.creation.default.partitions=3\ntopic.creation.g.partitions=-1", "topic.creation.g.partitions"},
		{debezium, "table.ignore.builtin=false", "table.ignore.builtin"},
		{debezium, "column.truncate.to.5.chars=a.b.c", "column.truncate.to.5.chars"},
		{debezium, "column.mask.hash.SHA-256.with.salt.hunter2=a.b.c", "column.mask.hash.SHA-256.with.salt.*"},
		{debezium, "snapshot.select.statement.overrides=a.b\nsnapshot.select.statement.overrides.a.b=SELECT c FROM a.b", "snapshot.select.statement.overrides.a.b"},
		{debezium, "message.key.columns=a.b:id_.*", "message.key.columns"},
		{canal, "canal.serverMode=rocketMQ", "canal.serverMode"},
		{canal, "canal.instance.master1.address=127.0.0.1:1", "canal.instance.master1.address"},
		{canal, "kafka.kerberos.enable=true", "kafka.kerberos.enable"},
		{canal, "canal.mq.dynamicTopic=.*\ncanal.mq.partitionHash=.*\ncanal.mq.dynamicTopicPartitionNum=a:2", "canal.mq.dynamicTopicPartitionNum"},
		{maxwell, "kafka_topic=cdc_%{type}", "kafka_topic"},
		{maxwell, "producer_partition_by=transaction_id", "producer_partition_by"},
		{maxwell, "producer_partition_by=thread_id", "producer_partition_by"},
		{maxwell, "kafka_partition_by=random", "kafka_partition_by"},
		{maxwell, "kafka_partition_hash=md5", "kafka_partition_hash"},
		{maxwell, "kafka.partitioner.class=com.example.Ours", "kafka.partitioner.class"},
		{maxwell, "encrypt=data\nsecret_key=hunter2", "encrypt"},
		{maxwell, "javascript=/etc/filter.js", "javascript"},
		{maxwell, "filter=exclude: shop.*, include: shop.orders", "filter"},
	} {
		result, err := test.with(t, test.lines)
		if err != nil || !strings.Contains("\n"+strings.Join(result.Differences, "\n"), "\n"+test.key+": ") || !strings.Contains(result.YAML, "NOT CARRIED OVER") {
			t.Errorf("%s\nwant a difference in %s, got %v, %q", test.lines, test.key, err, result.Differences)
			continue
		}
		loaded(t, result)
	}
}

func TestRefusals(t *testing.T) {
	var many strings.Builder
	for i := range maxSettings {
		fmt.Fprintf(&many, "k%d=1\n", i)
	}
	bare := program{"", debezium.translate}
	for _, test := range []struct {
		program
		lines, want string
	}{
		{debezium, "table.include.list=(?!tmp).*", "table.include.list: it has a regular expression"},
		{debezium, "column.exclude.list=a.b.(", "column.exclude.list: it has a regular expression"},
		{debezium, "table.include.list=${env:TABLES}", "table.include.list: its value comes from an external provider"},
		{debezium, "database.include.list=a\ntable.include.list=b.t", "none of its tables"},
		{debezium, "database.hostname=root:hunter2@db", "database.hostname: it holds more than"},
		{debezium, "database.port=none", "source.url"},
		{debezium, "topic.prefix=a b", "a topic name cannot contain"},
		{debezium, "topic.prefix=", "topic.prefix: it is missing"},
		{debezium, "tombstones.on.delete=no", "neither true nor false"},
		{debezium, router + "transforms.x.regex=a\ntransforms.x.replacement=$1", "transforms.x.replacement: it names a group"},
		{debezium, "connector.class=io.debezium.connector.postgresql.PostgresConnector", "not Debezium's MySQL"},
		{debezium, `database.user=\ufdd0HOME\ufdd1`, "Unicode noncharacter"},
		{debezium, "table.include.list=" + strings.Repeat("a.b,", maxItems), "more than 5000 items"},
		{debezium, "table.include.list=" + strings.Repeat("a{1000}", 1000), "too large"},
		{debezium, many.String(), "more than 2000 settings"},
		{debezium, strings.Repeat("#", maxSettingsSize), "larger than 1 MiB"},
		{bare, "", "no database.hostname"},
		{bare, `{"database.password": "hunter2",}`, "line 1 is not valid JSON"},
		{bare, "// note\n{\n \"name\": \"c\"}", "line 1 is not valid JSON"},
		{maxwell, `output_ddl="true"`, "the quotes around its value are part of it"},
		{bare, strings.Repeat("[", 100_000), "deep nesting"},
		{bare, "kind: KafkaConnector\nspec: hunter2: x", "line 2"},
		{bare, "kind: KafkaConnector\nspec: {config: {a: [hunter2]}}", "line 2"},
		{bare, "kind: KafkaConnector\n---\nkind: KafkaConnector", "2 KafkaConnectors"},
		{canal, "canal.instance.filter.black.field=password", "canal.instance.filter.black.field"},
		{canal, "canal.mq.topic={table}", "canal.mq.topic"},
		{canal, "canal.mq.partitionsNum=three", "not a whole number"},
		{canal, "a=" + strings.Repeat("x", 500_000) + "\ncanal.mq.topic=" + strings.Repeat("${a}", 100_000), "add more than 1 MiB"},
		{maxwell, "filter=exclude shop.secrets", "filter: it has a rule"},
		{maxwell, "filter=exclude: *.*", "includes no table"},
		{maxwell, "filter=" + strings.Repeat("exclude: a.b,", maxRules+1), "more than 1000"},
		{maxwell, "producer_partition_by=column", "needs producer_partition_columns"},
	} {
		if result, err := test.with(t, test.lines); err == nil || !strings.Contains(err.Error(), test.want) || result.YAML != "" {
			t.Errorf("%.100s\nwant %q, got %.500v", test.lines, test.want, err)
		}
	}
}

func TestCapturedTables(t *testing.T) {
	for _, test := range []struct {
		program
		lines, in, out string
	}{
		{debezium, "database.include.list=shop,shop_\\\\d+", "shop.a shop_1.a", "shop2.a"},
		{debezium, "database.include.list=shop,shop2\ntable.include.list=shop.*", "shop.a shop2.a", "shop3.a"},
		{debezium, "database.include.list=shop_.*\ntable.include.list=shop_.*", "shop_1.a", "shop.a"},
		{debezium, "database.include.list=shop_.*\ntable.include.list=shop_.*\\\\.orders", "shop_1.orders", "shop_1.a"},
		{debezium, "database.include.list=a1|b2\ntable.include.list=[ac]\\\\d\\\\.t", "a1.t", "a2.t b2.t c1.t"},
		{debezium, "database.include.list=a,b\ntable.include.list=.*\\\\.t,c.u,^a.v$,b[.](x|y)", "a.t b.t a.v b.y", "a.u c.t c.u b.v"},
		{debezium, "database.include.list=a.*,x\ntable.include.list=.*b\\\\.t", "ab.t", "b.t xb.t ab.u"},
		{debezium, "database.include.list=a,b\ntable.include.list=.*orders|c.t", "a.orders b.old_orders", "c.orders c.t a.t"},
		{debezium, "table.include.list=.*\\\\.user", "a.user", "mysql.user"},
		{debezium, "database.exclude.list=.*_test", "a.t a.t_test", "a_test.t"},
		{canal, "canal.instance.filter.regex=shop\\\\.t\\\\d{1,2},a.b\ncanal.instance.filter.black.regex=shop\\\\.t13", "shop.t12 a.b", "shop.t123 shop.t13"},
		{maxwell, "", "a.b", "maxwell.positions"},
		{maxwell, "filter=exclude: *.*, include: *.user, include: /^s/./log$/", "a.user shop.a_log", "mysql.user ashop.log shop.logs"},
		{maxwell, "filter='blacklist: a.*, exclude: *.*, include: *.t'", "b.t", "a.t b.u"},
		{maxwell, "include_dbs=a,b\nexclude_tables=/tmp/", "a.t b.t", "c.t a.x_tmp_y"},
	} {
		result, err := test.with(t, test.lines)
		if err != nil || len(result.Differences) > 0 {
			t.Errorf("%s: %v, %q", test.lines, err, result.Differences)
			continue
		}
		source := loaded(t, result).Source
		included, _ := change.ParsePatterns(source.Tables...)
		excluded, _ := change.ParsePatterns(source.ExcludeTables...)
		databases, _ := change.ParsePatterns(source.Databases...) // import writes only expressions
		for names, want := range map[string]bool{test.in: true, test.out: false} {
			for name := range strings.FieldsSeq(names) {
				database, _, _ := strings.Cut(name, ".")
				listed := len(source.Databases) == 0 || databases.Match(database)
				if got := listed && (len(source.Tables) == 0 || included.Match(name)) && !excluded.Match(name); got != want {
					t.Errorf("%s: %s is captured: %t, by %q less %q", test.lines, name, got, source.Tables, source.ExcludeTables)
				}
			}
		}
	}
}

func TestValuesStayText(t *testing.T) {
	t.Setenv("HOME", "expanded")
	for _, text := range []string{"null", "1e3", "a: b #c", "'\"", "*a &b !c", "a\nhttp: 0.0.0.0:80", "a\u2028b\x01", "${HOME}", "$$", "🦊"} {
		escaped := strings.NewReplacer("\n", `\n`).Replace(text)
		result, err := maxwell.with(t, "user=u\nfilter=exclude: *.*, include: `"+escaped+"`.t\n"+`odd\nhttp\:\ key=1`)
		if err != nil {
			t.Errorf("%q: %v", text, err)
			continue
		}
		config := loaded(t, result)
		if tables, _ := change.ParsePatterns(config.Source.Tables...); !tables.Match(text+".t") || config.HTTP != "" {
			t.Errorf("%q became\n%s", text, result.YAML)
		}
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	inUTF16 := func(order binary.AppendByteOrder, text string) string {
		var data []byte
		for _, unit := range utf16.Encode([]rune(text)) {
			data = order.AppendUint16(data, unit)
		}
		return string(data)
	}
	const text = "# note\nuser = é\\\n   x \n"
	for _, file := range []string{
		text, "\ufeff" + text, strings.ReplaceAll(text, "\n", "\r\n"), strings.ReplaceAll(text, "\n", "\r"), strings.ReplaceAll(text, "é", "\xe9"),
		inUTF16(binary.LittleEndian, "\ufeff"+text), inUTF16(binary.BigEndian, text), `user:\u00e9x`,
		`{"user": "éx"}`, "\ufeff" + `{"name": null, "config": {"user": " éx"}, "tasks": []}`,
	} {
		if values, err := parseSettings([]byte(file)); err != nil || values["user"] != "éx" {
			t.Errorf("%q: got %q, %v", file, values, err)
		}
	}
}

func TestForcedMasksStillHide(t *testing.T) {
	result, err := debezium.with(t, "column.mask.with.4.chars=a.b.pin\ncolumn.mask.hash.v2.MD5.with.salt.hunter2=a.b.mail")
	if err != nil || len(result.Differences) != 2 {
		t.Fatalf("%v, %q", err, result.Differences)
	}
	want := "[{[a.b.mail] hash  " + likelyValues[maskVariable] + "} {[a.b.pin] fixed **** }]"
	if got := fmt.Sprint(loaded(t, result).Source.MaskColumns); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestNamesStayApart(t *testing.T) {
	taken := map[string]bool{}
	for _, name := range []string{"订单", "用户", "a.b", "a-b", strings.Repeat("n", 70) + "1", strings.Repeat("n", 70) + "2"} {
		result, err := debezium.with(t, "name="+name)
		if err != nil {
			t.Fatal(err)
		}
		ours := loaded(t, result).Name
		if taken[ours] {
			t.Errorf("%s is %s too", name, ours)
		}
		taken[ours] = true
	}
}

func TestCanalServerSettingsWin(t *testing.T) {
	server := save(t, "canal.properties", "canal.serverMode=kafka\ncanal.mq.flatMessage=false\ncanal.mq.topic=server\n")
	instance := filepath.Join(filepath.Dir(server), "instance.properties")
	if err := os.WriteFile(instance, []byte(canal.base+"canal.mq.flatMessage=true\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	if result, err := Canal(instance, ""); !strings.Contains(result.YAML, "format: canal-protobuf") || !strings.Contains(result.YAML, "topic: t ") {
		t.Errorf("%v\n%s", err, result.YAML)
	}
}

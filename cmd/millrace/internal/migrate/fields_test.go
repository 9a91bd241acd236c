package migrate

import (
	"fmt"
	"strings"
	"testing"

	"github.com/millrace-cdc/millrace/sinks/kafka"
)

const (
	flattened = "transforms.flat.type=io.debezium.transforms.ExtractNewRecordState\n"
	scripted  = "transforms=x\ntransforms.x.type=io.debezium.transforms.Filter\ntransforms.x.language=jsr223.groovy\n"
	replace   = flattened + "transforms=flat,x\ntransforms.x.type=org.apache.kafka.connect.transforms.ReplaceField$Value\n"
	insert    = flattened + "transforms=flat,x\ntransforms.x.type=org.apache.kafka.connect.transforms.InsertField$Value\n"
	extract   = "transforms=x\ntransforms.x.type=org.apache.kafka.connect.transforms.ExtractField$Key\ntransforms.x.field=id\n"
	textKeys  = "key.converter=org.apache.kafka.connect.storage.StringConverter\n"
	avroRows  = "value.converter=io.confluent.connect.avro.AvroConverter\nvalue.converter.schema.registry.url=http://127.0.0.1:1\n"
)

// shaping prints the keys of filters and fields that a result sets, as Millrace loads them.
func shaping(t *testing.T, result Result) string {
	config := loaded(t, result)
	source, sink := config.Source, config.Sinks[0].(*kafka.Config)
	var keys []string
	for _, route := range sink.Routes {
		keys = append(keys, route.Key...)
	}
	var set []string
	for _, entry := range [][2]any{
		{"filters", source.Filters}, {"skip", source.SkipUnchanged}, {"include", source.IncludeColumns}, {"exclude", source.ExcludeColumns},
		{"rename", sink.RenameColumns}, {"add", sink.AddColumns}, {"key_format", sink.KeyFormat}, {"key", keys}, {"operations", sink.Operations},
	} {
		if text := fmt.Sprint(entry[1]); !strings.Contains("map[] false", text) {
			set = append(set, fmt.Sprint(entry[0], " ", text))
		}
	}
	return strings.Join(set, "; ")
}

func TestFiltersAndFieldsAreCarriedOver(t *testing.T) {
	for _, test := range []struct {
		program
		lines, want string
	}{
		{debezium, "skip.messages.without.change=true", "skip true"},
		{debezium, replace + "transforms.x.renames=a:b, b:a, c$:d$", "rename map[a:b b:a c$:d$]"},
		{debezium, replace + "transforms.x.blacklist=pin\ncolumn.exclude.list=a.b.c", "exclude [a.b.c *.*.pin]"},
		{
			debezium, replace + "transforms=flat,x,y\ntransforms.x.renames=a:b\ntransforms.y.type=ReplaceField$Value\ntransforms.y.include=b\ntransforms.y.renames=b:c",
			"include [*.*.a]; rename map[a:c]",
		},
		{debezium, insert + "transforms.x.static.field=origin?\ntransforms.x.static.value=007: $x", "add map[origin:007: $x]"},
		{debezium, extract + textKeys, "key_format string; key [id]"},
		{debezium, extract + textKeys + avroRows, "key_format string; key [id]"},
		{debezium, avroRows, "key_format json"},
		{debezium, scripted + "transforms.x.condition=value.op == 'c' || value.op == \"r\"", "operations [insert snapshot ddl]"},
		{debezium, scripted + "transforms.x.condition=value.op != 'd'", "operations [insert update snapshot ddl]"},
		{
			debezium, scripted + "transforms.x.topic.regex=app\\\\.shop\\\\.orders\ntransforms.x.condition=value.after?.s != \"it's\" && !(value.after.n < 1.5 || value.after.m >= -2)",
			"filters [{[shop.orders] NOT `s` <=> 'it''s' AND NOT ((`n` < 1.5) IS NOT FALSE OR (`m` >= -2) IS TRUE)}]",
		},
		{
			debezium, flattened + scripted + "transforms=flat,x\ntransforms.x.condition=value.gone == null\ntransforms.x.predicate=p\n" +
				"predicates.p.type=TopicNameMatches\npredicates.p.pattern=.*\\\\.shop\\\\.order_.*",
			"filters [{[/shop\\.order_.*/] `gone` <=> null}]",
		},
		{canal, "canal.instance.filter.field=a.b:id/c\ncanal.instance.filter.black.field=a.b:c,a.d:e", "exclude [a.b.c a.d.e a.b.* !a.b.id !a.b.c]"},
		{maxwell, "filter=exclude: shop.orders.state=draft", "filters [{[shop.orders] NOT `state` <=> 'draft'}]"},
		{maxwell, "filter=exclude: *.*, include: shop.orders.state=paid, include: shop.users", "filters [{[shop.orders] `state` <=> 'paid'}]"},
		{
			maxwell, "filter=exclude: a.b, include: a.b.c=/^x\\\\d/, include: a.b.c=null, exclude: a.b.d=*",
			"filters [{[a.b] ((`c` REGEXP '^x\\\\d') IS TRUE OR `c` IS NULL) AND NOT `d` IS NOT NULL}]",
		},
		{maxwell, "filter=exclude: a.b.c=1, include: a.*", ""},
		{maxwell, "include_column_values=tenant=7", "filters [{[*.*] NOT `tenant` IS NOT NULL OR `tenant` <=> '7'}]"},
	} {
		result, err := test.with(t, test.lines)
		if err != nil || len(result.Differences) > 0 {
			t.Errorf("%s\n%v, %q", test.lines, err, result.Differences)
		} else if got := shaping(t, result); got != test.want {
			t.Errorf("%s\ngot  %s\nwant %s", test.lines, got, test.want)
		}
	}
}

func TestAFilterOfTombstonesTurnsThemOff(t *testing.T) {
	const filter = "transforms=x\ntransforms.x.type=org.apache.kafka.connect.transforms.Filter\ntransforms.x.predicate=p\n" +
		"predicates.p.type=org.apache.kafka.connect.transforms.predicates.RecordIsTombstone\ntombstones.on.delete=true\n"
	result, err := debezium.with(t, filter)
	if err != nil || len(result.Differences) > 0 || loaded(t, result).Sinks[0].(*kafka.Config).Debezium.TombstonesOnDelete {
		t.Errorf("got %+v and %v", result, err)
	}
	if result, err := debezium.with(t, filter+"transforms.x.negate=true"); err != nil || len(result.Differences) == 0 {
		t.Errorf("a filter that keeps only tombstones gives %+v and %v", result, err)
	}
}

func TestFiltersAndFieldsThatDiffer(t *testing.T) {
	for _, test := range []struct {
		program
		lines, key string
	}{
		{debezium, replace + "transforms=x\ntransforms.x.exclude=source", "transforms.x.type"},
		{debezium, replace + "transforms.x.renames=__deleted:gone", "transforms.x.renames"},
		{debezium, "transforms=x\ntransforms.x.type=ReplaceField$Key\ntransforms.x.renames=id:pk", "transforms"},
		{debezium, insert + "transforms.x.timestamp.field=at", "transforms.x.timestamp.field"},
		{debezium, extract, "transforms.x.type"},
		{
			debezium, extract + textKeys + "transforms=r,x\ntransforms.r.type=ByLogicalTableRouter\n" +
				"transforms.r.topic.regex=(.*)_1\ntransforms.r.topic.replacement=$1", "transforms.r.key.enforce.uniqueness",
		},
		{debezium, replace + "transforms.x.exclude=pin\ninclude.query=true", "include.query"},
		{debezium, scripted + "transforms.x.condition=value.after.id == 2\ninclude.query=true", "include.query"},
		{debezium, scripted + "transforms.x.condition=value.before.id == value.after.id", "transforms.x.condition"},
		{debezium, scripted + "transforms.x.condition=value.op == 'u' && value.after.id == 2", "transforms.x.condition"},
		{debezium, scripted + "transforms.x.condition=value.after.id == 2\ntransforms.x.topic.regex=other.shop.t", "transforms.x.topic.regex"},
		{debezium, scripted + "transforms.x.condition=value.after.id == 2\ntransforms.x.language=jsr223.graal.js", "transforms.x.language"},
		{maxwell, "filter=exclude: shop.*.state=draft, include: shop.orders.state=draft", "filter"},
	} {
		result, err := test.with(t, test.lines)
		if err != nil || !strings.Contains("\n"+strings.Join(result.Differences, "\n"), "\n"+test.key+": ") {
			t.Errorf("%s\nwant a difference in %s, got %v, %q", test.lines, test.key, err, result.Differences)
		}
	}
}

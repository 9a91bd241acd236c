package migrate

import (
	"fmt"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/millrace-cdc/millrace/connector"
)

func FuzzSettings(f *testing.F) {
	for _, path := range []string{"canal/canal.properties", "debezium/connector.json", "debezium/worker.properties", "debezium/strimzi.yaml"} {
		f.Add([]byte(read(f, path)))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if values, err := parseSettings(data); err == nil && len(values) > maxSettings {
			t.Errorf("%d settings", len(values))
		}
	})
}

// FuzzTranslate reaches the parsers of filters, routes, replacements and
// placeholders. No value may add a key to the file, or bring out the password.
func FuzzTranslate(f *testing.F) {
	programs := []program{debezium, canal, maxwell}
	f.Add(byte(0), router+"transforms.x.regex=(a)\ntransforms.x.replacement=$1\ndatabase.include.list=a|b\ntable.include.list=.*[.]t,a.*\nmessage.key.columns=a.b:c")
	f.Add(byte(0), noSchemas+outbox+"transforms.x.table.fields.additional.placement=a:header:b\ndatabase.user=${file:/a:b}x")
	f.Add(byte(1), read(f, "canal/shop/instance.properties")+jaas+"username='a';\ncanal.mq.dynamicTopicPartitionNum=a.*:3\ncanal.mq.topic=${a:b}")
	f.Add(byte(0), flattened+"transforms=flat,x\ntransforms.x.type=ReplaceField$Value\ntransforms.x.renames=a:b\ntransforms.x.exclude=c")
	f.Add(byte(0), scripted+"transforms.x.topic.regex=app.shop.orders\ntransforms.x.condition=value.after.n > 1 && !(value.after.s == 'x')")
	f.Add(byte(2), "filter=exclude: a.b.c=*, include: a.b.c=/^x/, exclude: a.b.`d`='null'")
	f.Add(byte(2), read(f, "maxwell/config.properties"))
	f.Fuzz(func(t *testing.T, which byte, lines string) {
		p := programs[int(which)%len(programs)]
		const secret = "never-in-a-seed"
		result, err := p.translate(t, save(t, "file", strings.ReplaceAll(p.base, password, secret)+lines))
		if text := fmt.Sprint(result, err); strings.Contains(text, secret) {
			t.Fatal(text)
		}
		var keys map[string]any
		if err == nil && (yaml.Unmarshal([]byte(result.YAML), &keys) != nil || len(keys) < 3 || len(keys) > 4) {
			t.Fatal(result.YAML)
		}
	})
}

func FuzzPositions(f *testing.F) {
	for _, path := range []string{"canal/shop/meta.dat", "debezium/offsets.json", "debezium/standalone.offsets"} {
		f.Add([]byte(read(f, path)))
	}
	f.Add([]byte(`["c",{"server":"app"}] {"file":"b.000001","pos":4}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		fromCanal, _ := canalStart(data)
		fromDebezium, _ := debeziumStart(data, "", "app")
		for _, start := range []string{fromCanal, fromDebezium} {
			config := connector.DefaultConfig()
			config.Source.URL, config.Source.Start = "mysql://u@db", start
			if err := config.Validate(); err != nil {
				t.Error(err)
			}
		}
	})
}

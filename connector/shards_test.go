package connector

import (
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/millrace-cdc/millrace/sinks"
	"github.com/millrace-cdc/millrace/sinks/filedump"
	"github.com/millrace-cdc/millrace/sinks/kafka"
)

const shardedFile = `name: orders
source:
  url: mysql://u@127.0.0.1:1
  tables: [shop.*]
  exclude_tables: [shop.log]
  semi_sync: true
  tls: {mode: no-verify}
snapshot: {readers: 3, max_rows_per_second: 10}
sinks:
  - {type: kafka, brokers: 127.0.0.1:1, topic: "{name}.{shard}.{table}", state_topic: s, transactional_id: t, fallback: {dir: spool}}
  - {type: file, dir: dump}
shards:
  a:
  B:
    URLs: [mysql://u@127.0.0.1:2, mysql://u@127.0.0.1:3]
    tables:
    exclude_tables: []
    semi_sync: false
    tls: {server_name: db}
    snapshot: {max_rows_per_second: 0, url: "mysql://u@127.0.0.1:4"}
`

func TestShardsAreLaidOverTheSource(t *testing.T) {
	config, err := loadConfigText(t, shardedFile)
	if err != nil {
		t.Fatal(err)
	}
	streams := config.Split()
	b, a := streams[0], streams[1]
	if a.Name != "orders-a" || a.Shard != (sinks.Shard{Of: "orders", Name: "a"}) || !reflect.DeepEqual(a.Source, config.Source) {
		t.Errorf("an empty entry gives %+v", a)
	}
	want := config.Source
	want.URL, want.URLs = "", []string{"mysql://u@127.0.0.1:2", "mysql://u@127.0.0.1:3"}
	want.ExcludeTables, want.SemiSync, want.TLS.ServerName = nil, false, "db"
	if !reflect.DeepEqual(b.Source, want) || b.Snapshot.Readers != 3 || b.Snapshot.MaxRowsPerSecond != 0 || b.Snapshot.URL == a.Snapshot.URL {
		t.Errorf("got  %+v and %+v\nwant %+v", b.Source, b.Snapshot, want)
	}
	toKafka := b.Sinks[0].(*kafka.Config)
	places := []string{toKafka.StateTopic, toKafka.TransactionalID, toKafka.Fallback.Dir, b.Sinks[1].(*filedump.Config).Dir}
	if got := strings.Join(places, " "); got != "s-B t-B spool/B dump/B" {
		t.Errorf("shard B keeps its state in %s", got)
	}

	grown, err := loadConfigText(t, shardedFile+"  c: {tables: other.*}\n")
	if err != nil || !reflect.DeepEqual(grown.Split()[:2], streams) {
		t.Errorf("a further shard has changed the others: %v", err)
	}
	if _, err := PlanMove(t.Context(), config, Move{To: "next"}); !errors.Is(err, ErrSharded) {
		t.Errorf("a move of all shards: %v", err)
	}
}

func TestShardErrorsHaveTheirLines(t *testing.T) {
	const two = "shards:\n  a: {url: 'mysql://u@127.0.0.1:1'}\n  b: {url: 'mysql://u@127.0.0.1:2'}\n"
	for text, want := range map[string]string{
		"shards: {}":                                     "1: shards: is empty",
		"shards: [a, b]":                                 "1: shards: expected keys",
		two + "  c: {}":                                  "4: shards.c.url: is missing",
		two + "  c:\n    urll: x":                        "5: shards.c: unknown",
		two + "  c.d: {url: 'file:///x'}":                `1: shards: the name "c.d" must be`,
		two + "  A: {url: 'file:///x'}":                  `2: shards.a: shares the name "millrace-a" with shards.A`,
		two + "source: {heartbeat: 1ms}":                 "4: source.heartbeat: must be",
		two + "source: {start: 'b.0001:4'}":              "4: source.start: is a position in one server's binlog",
		two + "snapshot: {url: 'mysql://u@127.0.0.1:3'}": "4: snapshot.url: is a replica of one server",
		two + "sinks: {type: kafka}":                     "4: sinks[0].brokers: list at least one",
		two + "name: a.b":                                "4: name: must be",

		two + "name: " + strings.Repeat("n", 63):                                                  "2: shards.a: its stream would be\n3: shards.b: its stream would be",
		two + "  c:\n    url: file:///x\n    snapshot: {readers: 0}":                              "6: shards.c.snapshot.readers: must be",
		"source: {url: 'mysql://u@127.0.0.1:1', server_id: 7}\nshards:\n  a:\n  b:":               "4: shards.b: shares the id 7",
		"source: {url: 'file:///x'}\nsinks: {type: kafka, brokers: 127.0.0.1, topic: 'x{shard}'}": "2: sinks[0].topic: {shard} needs",
	} {
		_, err := loadConfigText(t, text)
		pattern := "^.*:" + strings.ReplaceAll(regexp.QuoteMeta(want), "\n", ".*\n.*:") + ".*$"
		if err == nil || !regexp.MustCompile(pattern).MatchString(err.Error()) {
			t.Errorf("%s\ngot  %v\nwant %s", text, err, want)
		}
	}
}

func TestStreamsLoadGivesEachShard(t *testing.T) {
	t.Chdir(t.TempDir())
	load := func(streams Streams, files ...string) (names string, err error) {
		dir := t.TempDir()
		for i, text := range files {
			if err := os.WriteFile(filepath.Join(dir, string(rune('a'+i))+".yaml"), []byte(text), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		err = streams.Load([]string{dir})
		for _, config := range streams.Configs {
			names += config.Name + " "
		}
		return names, err
	}
	const other = "name: other\nsource: {url: 'file:///x'}"
	if names, err := load(Streams{}, shardedFile, other); names != "orders-B orders-a other " {
		t.Errorf("got %q, %v", names, err)
	}
	if names, err := load(Streams{Shards: []string{" b"}}, shardedFile, other); names != "orders-B " {
		t.Errorf("narrowed: got %q, %v", names, err)
	}
	if _, err := load(Streams{Shards: []string{"c"}}, shardedFile); err == nil || !strings.Contains(err.Error(), "has B, a") {
		t.Errorf("an unknown shard: %v", err)
	}
	if _, err := load(Streams{}, shardedFile, strings.Replace(other, "other", "orders-a", 1)); err == nil {
		t.Error("a file may have the name of another's shard")
	}
}

func TestGrantsCoverEachShardsReplica(t *testing.T) {
	config, err := loadConfigText(t, strings.Replace(shardedFile, "u@127.0.0.1:4", "copier@127.0.0.1:4", 1))
	if err != nil {
		t.Fatal(err)
	}
	grants, err := GrantStatements(t.Context(), config)
	for _, want := range []string{"SLAVE MONITOR */ ON *.* TO `copier`@`%`;", "GRANT SELECT ON `shop`.* TO `copier`@`%`;"} {
		if err != nil || !strings.Contains(strings.Join(grants, "\n"), want) {
			t.Errorf("%q lacks %q: %v", grants, want, err)
		}
	}
}

package kafka

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks"
	"github.com/millrace-cdc/millrace/sinks/internal/routing"
	"github.com/millrace-cdc/millrace/sinks/kafka/internal/layout"
)

func encoderFor(t *testing.T, edit func(*Config)) change.Encoder {
	t.Helper()
	c := validConfig()
	edit(c)
	sender, err := c.NewSender(sinks.Env{Stream: "s"})
	must(t, err)
	return sender.NewEncoder()
}

func tryEncode(encoder change.Encoder, e change.Event) ([]change.Record, error) {
	var out change.Buffer
	e.Tx = &change.Transaction{Position: position(1)}
	err := encoder.Encode(&e, &out)
	return out.Records, err
}

func encodeWith(t *testing.T, edit func(*Config), e change.Event) []change.Record {
	t.Helper()
	records, err := tryEncode(encoderFor(t, edit), e)
	must(t, err)
	return records
}

func insertion(into *change.Table, id int, note string) change.Event {
	return change.Event{Op: change.Insert, Table: into, After: row(id, note)}
}

func update(before, after []change.Value) change.Event {
	return change.Event{Op: change.Update, Table: orders, Before: before, After: after}
}

func statement(kind change.StatementKind, about *change.Table) change.Event {
	s := &change.Statement{SQL: string(kind), Kind: kind, Target: about.TableName}
	if about.Name != "" {
		s.Changes = []change.TableChange{{Name: about.TableName, Old: about, New: about}}
	}
	return change.Event{Op: change.DDL, Statement: s}
}

func patterns(texts ...string) []string { return texts }

func byNote() Partitioning { return Partitioning{PartitionColumns: []string{" NOTE "}} }

func TestTopicsAreNamedAsByOtherTools(t *testing.T) {
	canal := func(c *Config) {
		c.Topic, c.TopicNaming, c.DDL, c.Partitioner = "example.all", "canal", layout.DDLInline, "canal"
		c.Routes = []Route{{Tables: patterns("shop.orders"), Topic: "{database}.{table}"}, {Tables: patterns("shop.*"), Topic: "{database}"}}
	}
	debezium := func(c *Config) {
		c.Topic, c.TopicNaming, c.DDLTopic = "app.{database}.{table}", "debezium", "app"
		c.TopicRewrites = []TopicRewrite{{From: `(.*)_\d+`, To: "{1}_all"}, {From: `app\.old\.(.*)`, To: "{1}"}}
	}
	maxwell := func(c *Config) {
		c.Topic, c.TopicNaming, c.DDLTopic = "ns_{database}_{table}", "maxwell", "ddl_{database}"
	}
	for _, c := range []struct {
		edit  func(*Config)
		event change.Event
		want  string
	}{
		{canal, insertion(table("Shop", "Orders"), 1, ""), "shop_orders"},
		{canal, insertion(table("Shop", "Items"), 1, ""), "shop"},
		{canal, insertion(table("crm", "people"), 1, ""), "example_all"},
		{canal, statement(change.AlterTable, orders), "shop_orders"},
		{canal, statement(change.CreateDatabase, table("shop", "")), "example_all"},
		{debezium, insertion(table("a.b", "größe$😀"), 1, ""), "app.a.b.gr__e___"},
		{debezium, insertion(table("shop", "order_07"), 1, ""), "app.shop.order_all"},
		{debezium, insertion(table("old", "order_07"), 1, ""), "order_all"},
		{debezium, insertion(table("old", "app"), 1, ""), routing.Alternative("app")},
		{debezium, statement(change.AlterTable, orders), "app"},
		{maxwell, insertion(table("shop_eu", "Orders"), 1, ""), "ns_shop_eu_Orders"},
		{maxwell, statement(change.AlterTable, orders), "ddl_shop"},
	} {
		if got := encodeWith(t, c.edit, c.event); len(got) != 1 || got[0].Route.Topic != c.want || got[0].Route.Broadcast {
			t.Errorf("%v: got %+v, want one record for %s", c.event.TableName(), got, c.want)
		}
	}
}

// The hashes are Java's String.hashCode of shop, orders and 42, without their signs.
func TestPartitionsAreThoseOfOtherTools(t *testing.T) {
	const shop, ordersName, fortyTwo = 3529462, 1008770331, 1662
	lacking := Partitioning{PartitionColumns: []string{"other"}, PartitionFallback: "table"}
	for _, c := range []struct {
		partitioner  string
		partitioning Partitioning
		row, ddl     uint32
	}{
		{"canal", Partitioning{}, shop ^ fortyTwo, 0},
		{"canal", Partitioning{PartitionCount: 12}, 4, 0},
		{"canal", Partitioning{PartitionBy: "table"}, ordersName, 0},
		{"canal", Partitioning{Partition: 3}, 3, 3},
		{"canal-no-database", byNote(), 'x', 0},
		{"maxwell", Partitioning{}, shop, shop},
		{"maxwell", Partitioning{PartitionBy: "table"}, ordersName, ordersName},
		{"maxwell", Partitioning{PartitionBy: "key"}, fortyTwo, shop},
		{"maxwell", byNote(), 'x', shop},
		{"maxwell", lacking, ordersName, shop},
		{"java", Partitioning{PartitionColumns: []string{"id"}}, routing.Hash([]byte("42")), 0},
		{"java", lacking, routing.Hash([]byte("orders")), 0},
	} {
		edit := func(config *Config) { config.Partitioner, config.Partitioning = c.partitioner, c.partitioning }
		row, ddl := encodeWith(t, edit, insertion(orders, 42, "x")), encodeWith(t, edit, statement(change.AlterTable, orders))
		if row[0].Route.Hash != c.row || ddl[0].Route.Hash != c.ddl {
			t.Errorf("%+v: the row has hash %d and DDL %d", c, row[0].Route.Hash, ddl[0].Route.Hash)
		}
	}
}

func TestEachSettingComesFromTheFirstRouteThatHasIt(t *testing.T) {
	for _, format := range []string{"json", "debezium-json", "canal-json", "maxwell"} {
		got := encodeWith(t, func(c *Config) {
			c.Format, c.Routes = format, []Route{
				{Tables: patterns("crm.*"), Topic: "crm", Key: []string{"title"}},
				{Tables: patterns("shop.order_*"), Topic: "orders"},
				{Tables: patterns("shop.*"), Topic: "shop", Key: []string{"Note"}, Partitioning: Partitioning{Partition: 2}},
			}
		}, insertion(table("shop", "order_63"), 1, "x"))[0]
		if key := string(got.Key); got.Route != (change.Route{Topic: "orders", Hash: 2}) || !strings.Contains(key, `note":"x"`) || strings.Contains(key, "id") {
			t.Errorf("%s: got key %s and %+v", format, key, got.Route)
		}
	}
}

func TestARowThatMovesLeavesNothingBehind(t *testing.T) {
	partial := func(image []change.Value) []change.Value { return append(image[:2], change.Value{}) }
	a, b := routing.Hash([]byte("a")), routing.Hash([]byte("b"))
	left := fmt.Sprintf(`d {"id":1,"note":"a"} %d, tombstone {"id":1,"note":"a"} %[1]d, `, a)
	for _, c := range []struct {
		partitioner  string
		partitioning Partitioning
		event        change.Event
		want         string
	}{
		{"java", byNote(), update(row(1, "a"), row(1, "a")), fmt.Sprintf(`u {"id":1,"note":"a"} %d`, a)},
		{"java", byNote(), update(row(1, "a"), []change.Value{{}, {}, {State: change.Null}}), fmt.Sprintf(`u {"id":1,"note":"a"} %d`, a)},
		{"java", byNote(), update(row(1, "a"), row(1, "b")), left + fmt.Sprintf(`c {"id":1,"note":"b"} %d`, b)},
		{"java", byNote(), update(partial(row(1, "a")), partial(row(1, "b"))), left + fmt.Sprintf(`u {"id":1,"note":"b"} %d`, b)},
		{"canal-no-database", byNote(), update(row(1, "a"), row(1, "b")), `d {"id":1} 97, tombstone {"id":1} 97, c {"id":1} 98`},
		{"canal-no-database", Partitioning{}, update(row(1, "a"), row(2, "a")), `d {"id":1} 49, tombstone {"id":1} 49, c {"id":2} 50`},
	} {
		var got []string
		for _, r := range encodeWith(t, func(config *Config) {
			config.Partitioner, config.Partitioning, config.Tombstones = c.partitioner, c.partitioning, true
		}, c.event) {
			op := "tombstone"
			if r.Value != nil {
				op = string(r.Value[len(`{"op":"`)])
			}
			got = append(got, fmt.Sprintf("%s %s %d", op, r.Key, r.Route.Hash))
		}
		if strings.Join(got, ", ") != c.want {
			t.Errorf("got  %s\nwant %s", strings.Join(got, ", "), c.want)
		}
	}
}

func TestRowsThatCannotBeRouted(t *testing.T) {
	minimal := change.Event{Op: change.Delete, Table: orders, Before: []change.Value{{State: change.Present}, {}, {}}}
	for _, c := range []struct {
		route Route
		event change.Event
		word  string
	}{
		{Route{Key: []string{"nope"}}, insertion(orders, 1, ""), `no column "nope"`},
		{Route{Partitioning: Partitioning{PartitionColumns: []string{"id", "nope"}}}, insertion(orders, 1, ""), "partition_fallback"},
		{Route{Key: []string{"note"}}, minimal, "binlog_row_image"},
		{Route{Partitioning: byNote()}, minimal, "binlog_row_image"},
	} {
		c.route.Tables = patterns("*.*")
		_, err := tryEncode(encoderFor(t, func(config *Config) { config.Routes = []Route{c.route} }), c.event)
		expectError(t, err, "shop.orders", c.word)
	}
}

func TestTombstonesNeedDistinctKeys(t *testing.T) {
	routes := func(routes ...Route) func(*Config) { return func(c *Config) { c.Routes = routes } }
	one := Route{Tables: patterns("shop.order_1"), Topic: "orders"}
	for i, c := range []struct {
		edit   func(*Config)
		shared bool
	}{
		{routes(one), false},
		{routes(one, Route{Tables: patterns("shop.order_2"), Topic: "orders"}), true},
		{routes(Route{Tables: one.Tables, Topic: "{name}.shop.orders"}), true},
		{routes(Route{Tables: patterns("shop.order_*"), Topic: "orders"}), true},
		{routes(Route{Tables: patterns("shop.order_*"), Topic: "orders", UniqueKeys: true}), false},
		{routes(Route{Tables: patterns("shop.*"), Topic: "{table}"}), false},
		{routes(Route{Tables: patterns("shop.*", "crm.*"), Topic: "{table}"}), true},
		{func(c *Config) {
			c.Topic, c.Routes = "rest", []Route{{Tables: patterns("crm.*"), Topic: "crm.{table}"}}
		}, true},
		{func(c *Config) { c.Topic, c.Format = "all", "maxwell" }, false},
		{func(c *Config) { c.TopicRewrites = []TopicRewrite{{From: `(.*)_\d+`, To: "{1}"}} }, true},
		{func(c *Config) { c.TopicRewrites = []TopicRewrite{{From: `s\.(.*)`, To: "cdc.{1}"}} }, false},
	} {
		config := validConfig()
		config.Tombstones = true
		c.edit(config)
		sender, err := config.NewSender(sinks.Env{Stream: "s"})
		if err == nil {
			_, err = tryEncode(sender.NewEncoder(), insertion(table("shop", "order_1"), 1, ""))
		}
		if errors.Is(err, routing.ErrSharedKeys) != c.shared || !c.shared && err != nil {
			t.Errorf("case %d: got %v", i, err)
		}
	}
}

func TestOperations(t *testing.T) {
	edit := func(c *Config) { c.Operations = []string{" Update "} }
	if got := slices.Concat(encodeWith(t, edit, insertion(orders, 1, "")), encodeWith(t, edit, statement(change.AlterTable, orders))); len(got) > 0 {
		t.Errorf("got %+v", got)
	}
	if got := encodeWith(t, edit, update(row(1, ""), row(2, ""))); len(got) != 2 {
		t.Errorf("an update of the key gave %d records", len(got))
	}
}

func TestDebeziumsTruncateStaysWithItsRows(t *testing.T) {
	for partitioner := range partitioners {
		for _, partitioning := range []Partitioning{{Partition: 3}, {PartitionBy: "table"}, {PartitionBy: "database", PartitionCount: 7}, {PartitionBy: "key"}} {
			edit := func(c *Config) {
				c.Format, c.Debezium.Truncates, c.DDL, c.Partitioner = "debezium-json", true, layout.DDLNone, partitioner
				c.Routes = []Route{{Tables: patterns("shop.*"), Topic: "shop", Partitioning: partitioning}}
			}
			want := change.Route{Topic: "shop"}
			if partitioning.PartitionBy != "key" {
				want.Hash = encodeWith(t, edit, insertion(orders, 1, ""))[0].Route.Hash
			}
			if got := encodeWith(t, edit, statement(change.TruncateTable, orders)); len(got) != 1 || got[0].Route != want {
				t.Errorf("%s, %+v: got %+v, want %+v", partitioner, partitioning, got, want)
			}
		}
	}
}

func TestReplayOfAFileDumpFollowsRoutes(t *testing.T) {
	simulated(t, func(t *testing.T) {
		r := newRig(t)
		r.config.Partitions, r.config.Operations = 4, []string{"insert"}
		r.config.Routes = []Route{
			{Tables: patterns("shop.orders"), Topic: "merged", Partitioning: Partitioning{Partition: 3}},
			{Tables: patterns("shop.items"), Key: []string{"note"}},
		}
		replayer, err := r.config.NewReplayer(r.env)
		must(t, err)
		defer replayer.Close()
		must(t, replayer.Send(t.Context(), []change.Record{
			{Op: change.Insert, Table: orders.TableName, Key: []byte("1"), Value: []byte("kept")},
			{Op: change.Delete, Table: orders.TableName, Key: []byte("1"), Value: []byte("filtered")},
		}))
		if got := r.read("merged"); len(got) != 1 || got[0].Partition != 3 {
			t.Errorf("got %+v", got)
		}
		expectError(t, replayer.Send(t.Context(), []change.Record{{Op: change.Insert, Table: table("shop", "items").TableName}}), "shop.items", "column values")
	})
}

func TestReplayOfAFileDumpPlacesRecordsAsTheStreamDoes(t *testing.T) {
	keyless := table("shop", "log")
	keyless.Key = nil
	events := []change.Event{
		insertion(orders, 7, ""), insertion(keyless, 7, ""), update(row(1, "a"), row(1, "b")), update(row(1, ""), row(2, "")),
		{Op: change.Delete, Table: orders, Before: row(3, "")}, {Op: change.Read, Table: orders, After: row(4, "")},
		statement(change.AlterTable, orders), statement(change.TruncateTable, orders), statement(change.DropTable, keyless),
		statement(change.AlterTable, outboxTable), statement(change.TruncateTable, outboxTable), statement(change.DropDatabase, table("shop", "")),
	}
	merged := []Route{{Tables: patterns("shop.orders"), Topic: "merged", Partitioning: Partitioning{Partition: 3}}}
	layouts := map[string]func(*Config){
		"array keys": func(c *Config) { c.Maxwell.KeyFormat = "array" },
		"routes":     func(c *Config) { c.Routes, c.Tombstones = merged, true },
		"rewrites":   func(c *Config) { c.TopicRewrites = []TopicRewrite{{From: `s\.(.*)`, To: "cdc.{1}"}} },
		"no DDL":     func(c *Config) { c.DDL, c.PartitionCount = layout.DDLNone, 2 },
		"operations": func(c *Config) { c.Operations = []string{"update", "snapshot"} },
		"inline":     func(c *Config) { c.DDL, c.Routes = layout.DDLInline, merged },
		"canal": func(c *Config) {
			c.DDL, c.Partitioner, c.PartitionBy, c.TopicNaming = layout.DDLInline, "canal", "table", "canal"
		},
		"maxwell": func(c *Config) { c.DDLTopic, c.Partitioner = "ddl.{database}", "maxwell" },
	}
	places := func(records []change.Record) (routes []change.Route) {
		for _, record := range records {
			routes = append(routes, record.Route)
		}
		return routes
	}
	for _, format := range []string{"json", "debezium-json", "canal-json", "canal-protobuf", "maxwell"} {
		for name, layout := range layouts {
			c := validConfig()
			c.Format, c.Debezium.Truncates, c.Outbox.Tables = format, true, patterns("*.outbox")
			layout(c)
			replayer, err := c.NewReplayer(sinks.Env{Stream: "s"})
			must(t, err)
			stream, file := encoderFor(t, func(config *Config) { *config = *c }), c.NewEncoder(sinks.Env{Stream: "s"})
			for i, event := range events {
				streamed, err := tryEncode(stream, event)
				must(t, err)
				dumped, err := tryEncode(file, event)
				must(t, err)
				replayed, err := replayer.route(dumped)
				must(t, err)
				if !slices.Equal(places(replayed), places(streamed)) {
					t.Errorf("%s, %s: event %d is replayed to %+v and streamed to %+v", format, name, i, places(replayed), places(streamed))
				}
			}
		}
	}
}

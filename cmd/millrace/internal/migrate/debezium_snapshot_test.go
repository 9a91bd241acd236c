package migrate

import (
	"reflect"
	"strings"
	"testing"

	"github.com/millrace-cdc/millrace/connector"
)

var overrides = map[string]string{
	"SELECT * FROM shop.orders":                                               "",
	"select *\nfrom `shop`.`orders` where gone = 0 order by id desc;":         "gone = 0",
	"SELECT * FROM shop.orders WHERE note = 'it''s a LIMIT; --' OR `order`=1": "note = 'it''s a LIMIT; --' OR `order`=1",
	"SELECT * FROM shop.orders WHERE id IN (SELECT id FROM a.b ORDER BY id)":  "id IN (SELECT id FROM a.b ORDER BY id)",
	"SELECT * FROM shop.orders LIMIT 0":                                       "FALSE",

	"SELECT id FROM shop.orders":                                 "refused",
	"SELECT * FROM shop.orders_view":                             "refused",
	"SELECT * FROM shop.orders o WHERE o.id > 1":                 "refused",
	"SELECT * FROM shop.orders JOIN a.b USING (id)":              "refused",
	"SELECT * FROM shop.orders WHERE id > 1 LIMIT 10":            "refused",
	"SELECT * FROM shop.orders WHERE id > 1 UNION SELECT 1":      "refused",
	"SELECT * FROM shop.orders WHERE id > 1) OR (TRUE":           "refused",
	"SELECT * FROM shop.orders WHERE id > 1 /* ORDER */ AND odd": "refused",
}

func TestConditionOf(t *testing.T) {
	for statement, want := range overrides {
		if got, ok := conditionOf(statement, "shop.orders"); ok == (want == "refused") || ok && got != want {
			t.Errorf("%s: got %q, %v, want %q", statement, got, ok, want)
		}
	}
}

func FuzzConditionOf(f *testing.F) {
	for statement := range overrides {
		f.Add(statement)
	}
	f.Fuzz(func(t *testing.T, statement string) {
		where, _ := conditionOf(statement, "shop.orders")
		if where != "FALSE" && !strings.Contains(statement, where) {
			t.Errorf("%q is no part of the statement", where)
		}
	})
}

func TestSnapshotListsAreCarriedOver(t *testing.T) {
	const overridden = overridesKey + "=shop.orders,shop.items\n" +
		overridesKey + ".shop.orders=SELECT * FROM shop.orders WHERE price$ > 1, 2\n" +
		overridesKey + ".shop.items=SELECT * FROM shop.items WHERE id > 3\n"
	orders := connector.SnapshotTables{Tables: []string{"shop.orders"}, Where: "price$ > 1, 2"}
	items := connector.SnapshotTables{Tables: []string{"shop.items"}, Where: "id > 3"}
	only := func(pattern string) connector.SnapshotTables {
		return connector.SnapshotTables{Tables: []string{pattern}}
	}
	t.Setenv("MYSQL_PASSWORD", "secret")
	t.Setenv("KAFKA_BROKERS", "127.0.0.1:9092")
	for lines, want := range map[string][]connector.SnapshotTables{
		"": nil,
		"snapshot.include.collection.list=shop.orders,crm\\\\.u_\\\\d{1,2}": {only("shop.orders"), only(`/crm\.u_\d{1,2}/`)},
		overridden: {only("*.*"), orders, items},
		overridden + "snapshot.include.collection.list=shop.o.*": {only("/shop.o.*/"), orders},
	} {
		result, err := debezium.with(t, lines)
		if err != nil || len(result.Differences) > 0 {
			t.Fatalf("%s: %v, %q", lines, err, result.Differences)
		}
		config, err := connector.LoadConfig(save(t, "millrace.yaml", result.YAML))
		if err != nil || !reflect.DeepEqual(config.Snapshot.Tables, want) {
			t.Errorf("%s: got %+v, %v, want %+v", lines, config.Snapshot.Tables, err, want)
		}
	}
}

package routing

import (
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

const standard = "{name}.{database}.{table}"

func parse(t testing.TB, text string) *Template {
	t.Helper()
	template, err := Naming{Stream: "s", Reserved: []string{"s.ddl"}}.Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	return template
}

// The hashes are the first ten digits that sha256sum prints.
func TestTopic(t *testing.T) {
	for _, c := range []struct{ template, database, table, want string }{
		{standard, "shop_eu", "Order-Items", "s.shop_eu.Order-Items"},
		{standard, "a.b", "c", "s.a_b-2e7336dc8e.c"},
		{standard, "shop", "größe", "s.shop.gr__e-d353a2671b"},
		{standard, "shop", "{name}", "s.shop._name_-5e291d7bcb"},
		{" cdc-{ Table } ", "shop", "orders", "cdc-orders"},
		{"{database}_{table}", "shop", "order_items", "shop_order_items"},
		{"{database}_{table}", "shop_order", "items", "shop_order-82cbd667d8_items"},
		{"{name}.{table}", "shop", "ddl", "s.ddl-872d704078"},
		{"{name}.ddl", "shop", "orders", "s.ddl"},
	} {
		if got := parse(t, c.template).Topic(change.TableName{Database: c.database, Name: c.table}); got != c.want {
			t.Errorf("%s for %s.%s is %s, want %s", c.template, c.database, c.table, got, c.want)
		}
	}
}

func TestBadTemplates(t *testing.T) {
	for _, text := range []string{"", "..", "my topic", "{db}", "{table", "{database}{table}", strings.Repeat("x", 250)} {
		if _, err := (Naming{Stream: "s"}).Parse(text); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}

func TestTablesNeverShareATopic(t *testing.T) {
	long := strings.Repeat("x", 200)
	names := []string{"a", "b", "c", "a.b", "b.c", "a_b", "b_c", "a_", "_b", "a b", "a-b", "v1.2-beta", "v1_2-beta", "订单", "用户", long + "1", long + "2"}
	for _, text := range []string{standard, "{database}_{table}", "{database}__{table}", "{table}-{database}"} {
		template, owners := parse(t, text), map[string]change.TableName{}
		for _, database := range names {
			for _, table := range names {
				name := change.TableName{Database: database, Name: table}
				topic := template.Topic(name)
				if other, taken := owners[topic]; taken || CheckName(topic) != nil {
					t.Errorf("%s: %#v gets %s, which is invalid or belongs to %#v", text, name, topic, other)
				}
				owners[topic] = name
			}
		}
	}
}

func FuzzTemplate(f *testing.F) {
	f.Add(standard, "shop", "a.b", "größe")
	f.Add("{table}_{database}", "é", "\xff", "_")
	f.Fuzz(func(t *testing.T, text, stream, database, table string) {
		template, err := Naming{Stream: stream}.Parse(text)
		if err != nil || strings.Trim(stream, ".") == "" || database == "" || table == "" {
			return
		}
		if err := CheckName(template.Topic(change.TableName{Database: database, Name: table})); err != nil {
			t.Fatal(err)
		}
	})
}

func TestHashFollowsJava(t *testing.T) {
	java, dice := kgo.StickyKeyPartitioner(nil).ForTopic("t"), rand.NewChaCha8([32]byte{})
	for length := range 200 {
		key := make([]byte, length)
		_, _ = dice.Read(key)
		if got, want := Hash(key)%math.MaxInt32, java.Partition(&kgo.Record{Key: key}, math.MaxInt32); int(got) != want {
			t.Errorf("the hash of %x is %d, want %d", key, got, want)
		}
	}
}

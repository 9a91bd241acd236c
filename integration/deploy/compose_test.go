package deploy_test

import (
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/millrace-cdc/millrace/integration/harness"
)

func TestComposeFilePublishesOnLoopbackOnly(t *testing.T) {
	var file struct {
		Services map[string]struct{ Ports []string }
	}
	if err := yaml.Unmarshal(must(os.ReadFile("../../docker-compose.yml"))(t), &file); err != nil {
		t.Fatal(err)
	}
	published := 0
	for name, service := range file.Services {
		for _, port := range service.Ports {
			published++
			if !strings.HasPrefix(port, "127.0.0.1:") {
				t.Errorf("%s publishes %s", name, port)
			}
		}
	}
	if published == 0 {
		t.Error("found no port")
	}
}

func TestComposeSurvivesAKill(t *testing.T) {
	t.Parallel()
	stack := harness.StartCompose(t)
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(stack.Log(t, "millrace"))
		}
	})
	db := stack.MySQL.Connect(t, "shop")
	page, err := http.Get("http://" + stack.HTTP)
	if err != nil {
		t.Fatal(err)
	}
	page.Body.Close()
	if page.StatusCode != http.StatusOK {
		t.Errorf("the status page answers %s", page.Status)
	}
	harness.Eventually(t, "the sample traffic among the messages shown", func() bool {
		return strings.Contains(stack.Log(t, "messages"), "shipped")
	})

	stopTraffic := addTraffic(t, stack.MySQL)
	awaitMore := func(what string, count func() int) {
		before := count()
		harness.Eventually(t, "more "+what, func() bool { return count() > before+100 })
	}
	for range 2 {
		awaitMore("messages", func() int { return len(stack.Kafka.ReadTopic(t, ordersTopic)) })
		stack.Kill(t, "millrace")
		awaitMore("orders", func() int { return lastOrder(t, db) })
		stack.Start(t, "millrace")
	}
	stopTraffic()
	stack.Kill(t, "traffic")

	// The topic is ordered within a partition only, so no single message marks its end.
	var ops map[string]int
	harness.Eventually(t, "the topic to give the table", func() bool {
		var orders map[int]order
		orders, ops = replay(t, stack.Kafka)
		return maps.Equal(orders, selectOrders(t, db)) && ops["r"]+ops["c"] == lastOrder(t, db)
	})
	if ops["r"] != 3 || ops["u"] == 0 || ops["d"] == 0 {
		t.Errorf("the topic has %v, want the three rows of shop.sql from a snapshot, updates and deletions", ops)
	}
}

const ordersTopic = "shop.shop.orders"

// addTraffic runs the sample traffic without its pauses, so that a kill meets a
// Kafka transaction in progress.
func addTraffic(t *testing.T, server *harness.MySQL) (stop func()) {
	round, db := string(must(os.ReadFile("traffic.sql"))(t)), server.Connect(t, "shop")
	db.Exec("SET transaction_isolation = 'READ-COMMITTED'")
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		for ctx.Err() == nil {
			if err := db.Try(round + "DO SLEEP(0.005)"); err != nil {
				t.Error(err)
				return
			}
		}
	})
	stop = func() {
		cancel()
		running.Wait()
	}
	t.Cleanup(stop)
	return stop
}

type order struct {
	ID                  int
	Item, Total, Status string
}

// replay applies the topic's messages. One that is repeated, or that follows a lost
// one, does not fit the row before it.
func replay(t *testing.T, kafka *harness.Kafka) (orders map[int]order, ops map[string]int) {
	orders, ops = map[int]order{}, map[string]int{}
	inserted := map[int]bool{}
	for _, record := range kafka.ReadTopic(t, ordersTopic) {
		var message struct {
			Op            string
			Before, After order
		}
		if err := json.Unmarshal(record.Value, &message); err != nil {
			t.Fatalf("%v in %s", err, record.Value)
		}
		id := max(message.Before.ID, message.After.ID)
		if orders[id] != message.Before || message.Before.ID == 0 && inserted[id] {
			t.Fatalf("%s does not follow from %+v", record.Value, orders[id])
		}
		ops[message.Op]++
		orders[id], inserted[id] = message.After, true
		if message.Op == "d" {
			delete(orders, id)
		}
	}
	return orders, ops
}

func selectOrders(t *testing.T, db *harness.Conn) map[int]order {
	orders := map[int]order{}
	for _, row := range db.Rows("SELECT id, item, total, status FROM orders") {
		id := must(strconv.Atoi(row[0].String))(t)
		orders[id] = order{id, row[1].String, row[2].String, row[3].String}
	}
	return orders
}

// lastOrder is also the number of orders ever placed, since no insert is rolled back.
func lastOrder(t *testing.T, db *harness.Conn) int {
	return must(strconv.Atoi(db.Value("SELECT MAX(id) FROM orders")))(t)
}

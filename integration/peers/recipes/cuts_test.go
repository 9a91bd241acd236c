//go:build peers

package recipes_test

import (
	"bufio"
	"fmt"
	"strings"
	"testing"

	"github.com/millrace-cdc/millrace/integration/harness"
	"github.com/millrace-cdc/millrace/integration/peers"
)

// The page's program prints the sum of all balances at each cut.
func TestPythonReadsFromCutToCut(t *testing.T) {
	server, kafka := harness.SharedMySQL(t, harness.MySQL84), harness.SharedKafka(t)
	database := server.NewDatabase(t)
	sql, stream := server.Connect(t, database), harness.NewStream(t, server, database+".*")
	stream.AddSink(harness.Keys{"type": "kafka", "brokers": kafka.Addrs, "partitions": 3, "cuts": harness.Keys{"every": "10ms"}})
	stream.CatchUp()
	stream.Start()
	sql.Exec(`CREATE TABLE checking (id INT PRIMARY KEY, balance INT); CREATE TABLE savings LIKE checking;
		BEGIN; INSERT INTO checking VALUES (0, 10), (1, 20), (2, 30); INSERT INTO savings SELECT * FROM checking; COMMIT`)
	total := func() string {
		return sql.Value("SELECT (SELECT SUM(balance) FROM checking) + (SELECT SUM(balance) FROM savings)")
	}
	opening := total()
	if result := stream.Run("wait", "--cut"); result.Code != 0 {
		t.Fatal(result.Stderr)
	}
	for i := range 300 {
		sql.Exec(fmt.Sprintf("BEGIN; UPDATE checking SET balance = balance - %d WHERE id = %d; "+
			"UPDATE savings SET balance = balance + %[1]d WHERE id = %[3]d; COMMIT", i, i%3, i/3%3))
	}
	sql.Exec("DELETE FROM savings WHERE id = 0")
	closing := total()

	names := strings.NewReplacer("shop", stream.Name, "localhost:9092", kafka.Addrs[0])
	python := peers.Python(t, "confluent-kafka==2.12.2", "-u", "-c", readSections(t, "cuts.md", names)["Reading in Python"][0])
	stdout, err := python.StdoutPipe()
	must(t, err)
	python.Stderr = t.Output()
	must(t, python.Start())
	t.Cleanup(func() { _ = python.Wait() }) // It reports the kill.

	opened := 0
	for lines := bufio.NewScanner(stdout); lines.Scan(); {
		switch _, sum, _ := strings.Cut(lines.Text(), " "); {
		case sum == opening:
			opened++
		case sum == closing && opened > 0:
			t.Logf("%d cuts had the opening sum", opened)
			return
		case sum != "0" || opened > 0:
			t.Fatalf("after %d cuts with the sum %s, the next has %s", opened, opening, sum)
		}
	}
	t.Fatal("the program has exited")
}

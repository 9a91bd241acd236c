package monitoring_test

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"

	"github.com/millrace-cdc/millrace/connector"
	"github.com/millrace-cdc/millrace/integration/harness"
	"github.com/millrace-cdc/millrace/sinks"
	"github.com/millrace-cdc/millrace/sinks/filedump"
)

// runInProcess runs a stream of one database to a dump, until stop is called.
func runInProcess(t *testing.T, name, address string, server *harness.MySQL, database string) (stop func()) {
	dump := sinks.NewConfig("file").(*filedump.Config)
	dump.Dir = t.TempDir()
	config := connector.DefaultConfig()
	config.Name, config.HTTP, config.StateDir, config.Sinks = name, address, t.TempDir(), []sinks.Config{dump}
	config.Source.URL, config.Source.Tables = server.URL(), []string{database + ".*"}
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		t.Log(name, "ended:", connector.Run(ctx, config, connector.RunOptions{Log: slog.New(slog.DiscardHandler)}))
	})
	stop = func() {
		cancel()
		running.Wait()
	}
	t.Cleanup(stop)
	return stop
}

func TestPage(t *testing.T) {
	server, b := harness.StartMySQL(t, harness.MySQL84, harness.MySQLOptions{}), openBrowser(t)
	db := server.Connect(t, "")
	db.Exec("CREATE DATABASE shop; CREATE DATABASE books")
	address := harness.FreeAddr(t)
	stopShop := runInProcess(t, "shop", address, server.MySQL, "shop")
	runInProcess(t, "books", address, server.MySQL, "books")
	harness.Eventually(t, "both streams", func() bool {
		return strings.Count(harness.Run(t, t.TempDir(), "status", address).Stdout, ": streaming") == 2
	})
	b.do(request{Action: "navigate", Value: "http://" + address})
	b.await(".overview a", "books", "shop")
	b.do(request{Action: "type", Selector: "#filter", Value: "SHO"})
	b.await(".overview a", "shop")
	b.click(".overview a")
	b.text(`document.getElementById("filter").value = ""`)
	b.await("h1, main .pill", "shop", "Streaming")
	b.await(".stage strong", "receive", "parse", "decode", "store")

	tables := []string{`<img src=x onerror="document.title='run'">`, `</td><script>alert(1)</script>`, `&lt;b&gt; "${x}" {{y}} \`, strings.Repeat("ü", 40)}
	for _, table := range tables {
		name := "shop." + harness.Quote(table)
		db.Exec("CREATE TABLE " + name + " (v TEXT); INSERT INTO " + name + " VALUES ('private')")
	}
	b.await(".tables bdi", tables...)
	file, offset := db.BinlogEnd()
	position := fmt.Sprintf("%s:%d", file, offset)
	b.await(".place code:not(.gtids)", position, position)
	harness.Eventually(t, "a peak in the chart", func() bool { return b.texts(".chart.rows .note")[0] != "peak 0" })
	if strings.Contains(b.text("document.body.textContent"), "private") {
		t.Error("the page shows a row's value")
	}

	// The error that stops a stream names its table, and is text too.
	db.Exec(strings.ReplaceAll(`CREATE TABLE @ (id INT PRIMARY KEY, doc JSON); INSERT INTO @ VALUES (1, '["long enough to be worth a difference", 1]');
		SET binlog_row_image = MINIMAL, binlog_row_value_options = PARTIAL_JSON; UPDATE @ SET doc = JSON_SET(doc, '$[1]', 2)`, "@", "books.`<i>x</i>`"))
	b.await("nav .bad", "1 failed")
	for _, width := range []string{"320", "1280"} {
		b.do(request{Action: "width", Value: width})
		if b.text("document.documentElement.scrollWidth > innerWidth || document.querySelector('main img, main script') != null") != "false" {
			t.Errorf("at %s pixels the page overflows, or holds a name as markup", width)
		}
	}
	b.click("nav a")
	b.await(".overview tr:first-child .state", "Failed")
	mustContain(t, b.texts(".overview td.remark")[0], "<i>x</i>")
	b.click(".overview a")
	b.await("h1, main .pill", "books", "Failed")
	mustContain(t, b.texts(".notice code")[0], "<i>x</i>")

	backgrounds := map[string]bool{}
	for _, scheme := range []string{"light", "dark"} {
		b.do(request{Action: "color-scheme", Value: scheme})
		backgrounds[b.text("getComputedStyle(document.body).backgroundColor")] = true
	}
	if len(backgrounds) != 2 {
		t.Errorf("light and dark look the same: %v", backgrounds)
	}
	if console := b.do(request{Action: "console"}); console != "" {
		t.Errorf("the console has %q", console)
	}

	stopShop()
	b.await(".offline h2", "Millrace is not responding")
}

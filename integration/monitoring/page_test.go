package monitoring_test

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/millrace-cdc/millrace/connector"
	"github.com/millrace-cdc/millrace/integration/harness"
	"github.com/millrace-cdc/millrace/sinks"
	"github.com/millrace-cdc/millrace/sinks/filedump"
)

// browser is a tab of Chromium.
type browser struct {
	t   *testing.T
	ctx context.Context

	mu      sync.Mutex
	console []string // includes violations of the content security policy
}

func openBrowser(t *testing.T) *browser {
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(program(t, "chromium", "chromium-browser")), chromedp.WSURLReadTimeout(3*time.Minute), chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("no-sandbox", os.Geteuid() == 0))
	ctx, quit := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(quit)
	ctx, closeTab := chromedp.NewContext(ctx)
	t.Cleanup(closeTab)
	b, messages := &browser{t: t, ctx: ctx}, chromedp.Console(ctx)
	go func() {
		for message, err := range messages {
			if err != nil {
				return
			}
			b.mu.Lock()
			b.console = append(b.console, message.String())
			b.mu.Unlock()
		}
	}()
	return b
}

func (b *browser) text(expression string) string {
	b.t.Helper()
	text, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("String("+expression+")"))
	must(b.t, err)
	return text
}

// texts returns the text of each element that matches.
func (b *browser) texts(selector string) []string {
	b.t.Helper()
	return strings.Split(b.text(fmt.Sprintf(`[...document.querySelectorAll(%q)].map(e => e.textContent).join("\n")`, selector)), "\n")
}

func (b *browser) await(selector string, wants ...string) {
	b.t.Helper()
	harness.Eventually(b.t, fmt.Sprintf("%q in %s", wants, selector), func() bool {
		return slices.Equal(slices.Sorted(slices.Values(b.texts(selector))), slices.Sorted(slices.Values(wants)))
	})
}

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
	must(t, chromedp.Do(b.ctx, chromedp.Navigate("http://"+address)))
	b.await(".overview a", "books", "shop")
	must(t, chromedp.Do(b.ctx, chromedp.SendKeys(chromedp.CSS("#filter"), "SHO")))
	b.await(".overview a", "shop")
	must(t, chromedp.Do(b.ctx, chromedp.Click(chromedp.CSS(".overview a"))))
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
	for _, width := range []int64{320, 1280} {
		must(t, chromedp.Do(b.ctx, chromedp.EmulateViewport(width, 800)))
		if b.text("document.documentElement.scrollWidth > innerWidth || document.querySelector('main img, main script') != null") != "false" {
			t.Errorf("at %d pixels the page overflows, or holds a name as markup", width)
		}
	}
	must(t, chromedp.Do(b.ctx, chromedp.Click(chromedp.CSS("nav a"))))
	b.await(".overview tr:first-child .state", "Failed")
	mustContain(t, b.texts(".overview td.remark")[0], "<i>x</i>")
	must(t, chromedp.Do(b.ctx, chromedp.Click(chromedp.CSS(".overview a"))))
	b.await("h1, main .pill", "books", "Failed")
	mustContain(t, b.texts(".notice code")[0], "<i>x</i>")

	backgrounds := map[string]bool{}
	for _, scheme := range []string{"light", "dark"} {
		features := []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}
		_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: features})
		must(t, err)
		backgrounds[b.text("getComputedStyle(document.body).backgroundColor")] = true
	}
	if len(backgrounds) != 2 {
		t.Errorf("light and dark look the same: %v", backgrounds)
	}
	b.mu.Lock()
	if len(b.console) > 0 {
		t.Errorf("the console has %q", b.console)
	}
	b.mu.Unlock()

	stopShop()
	b.await(".offline h2", "Millrace is not responding")
}

package cli

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-cdc/millrace/sinks/filedump"
	"github.com/millrace-cdc/millrace/sinks/kafka"
)

// recording is what MySQL 8.4 logged for ../internal/demo/shop.sql.
const recording = "file://../internal/demo/binlog"

func millrace(t *testing.T, args ...string) (code int, stdout, stderr string) {
	t.Helper()
	var out, log strings.Builder
	code = new(app).execute(t.Context(), args, &out, &log)
	return code, out.String(), log.String()
}

func succeed(t *testing.T, args ...string) string {
	t.Helper()
	code, stdout, stderr := millrace(t, args...)
	if code != 0 {
		t.Fatalf("millrace %s: exit %d\n%s", strings.Join(args, " "), code, stderr)
	}
	return stdout
}

func writeConfig(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "m.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestExitCodes(t *testing.T) {
	const url = "mysql://u:hunter2@127.0.0.1:1"
	invalid := writeConfig(t, "naem: x\nsource: {url: '"+url+"', start: soon}")
	twoDumps := writeConfig(t, "sinks: [{type: file, dir: a}, {type: file, name: b, dir: b}]")
	for _, c := range []struct {
		args []string
		code int
		says string
	}{
		{[]string{"rnu"}, exitUsage, "Did you mean this?\n\trun"},
		{[]string{"run"}, exitUsage, "-c FILE or --source URL"},
		{[]string{"run", "shop.orders"}, exitUsage, "takes only flags"},
		{[]string{"run", "shop.yaml"}, exitUsage, "put -c before"},
		{[]string{"position", "shop.yaml"}, exitUsage, "put -c before"},
		{[]string{"-c", "shop.yaml"}, exitUsage, "millrace run -c"},
		{[]string{"run", "-config", "shop.yaml"}, exitUsage, "write --config"},
		{[]string{"run", url}, exitUsage, "goes after --source"},
		{[]string{url}, exitUsage, "goes after --source"},
		{[]string{"run", "-c", url}, exitUsage, "goes after --source"},
		{[]string{"dump", "cat", url}, exitUsage, "goes after --source"},
		{[]string{"run", "-sorce=" + url}, exitUsage, "unknown flag -s"},
		{[]string{"help", "rnu"}, exitUsage, "Did you mean this?"},
		{[]string{"completion"}, exitUsage, "needs a subcommand: bash"},
		{[]string{"completion", "bsh"}, exitUsage, "unknown subcommand"},
		{[]string{"check", "-c", "."}, exitUsage, "holds no .yaml"},
		{[]string{"position", "set", "latest", "--source", url, "--sink", "", "--yes"}, exitUsage, "--sink is empty"},
		{[]string{"dump", "replay", ".", "--kafka", "127.0.0.1:1", "--table", ""}, exitUsage, "--table is empty"},
		{[]string{"run", "--source", url, "--tables", "a.b", "--tables", " "}, exitUsage, "--tables is empty"},
		{[]string{"dump", "ls", "\x1b[2J"}, exitFailed, `\x1b[2J`},
		{[]string{"run", "--sorce=" + url}, exitUsage, "unknown flag: --sorce"},
		{[]string{"run", "-source=" + url}, exitUsage, "two dashes"},
		{[]string{"run", "--source", url + "/shop"}, exitUsage, "source.url: "},
		{[]string{"run", "--source", url, "--tables", ""}, exitUsage, "--tables is empty"},
		{[]string{"run", "--source", url, "--until", "noon"}, exitUsage, "only caught-up"},
		{[]string{"run", "--source", url, "--format", "xml"}, exitUsage, `unknown format "xml"`},
		{[]string{"run", "--source", url, "--log-level", "loud"}, exitUsage, "--log-level must be"},
		{[]string{"run", "-c", "absent.yaml"}, exitUsage, "absent.yaml: cannot read the file"},
		{[]string{"run", "-c", invalid}, exitUsage, "did you mean name?\n" + invalid + ":2: source.start"},
		{[]string{"run", "-c", invalid, "--log-format", "JSON"}, exitUsage, `"level":"ERROR"`},
		{[]string{"position", "-c", invalid, "-c", invalid}, exitUsage, "shares the name"},
		{[]string{"run", "-c", twoDumps, "--dump", "c"}, exitUsage, "any of the file's 2 file sinks"},
		{[]string{"position", "set", "-c", invalid}, exitUsage, "say where"},
		{[]string{"dump"}, exitUsage, "needs a subcommand"},
		{[]string{"dump", "cat"}, exitUsage, "the dump's directory"},
		{[]string{"dump", "cat", ".", "--since", "2026-03-01 12:00"}, exitUsage, "lacks a zone"},
		{[]string{"dump", "cat", ".", "--database", "/(/"}, exitUsage, "--database: "},
		{[]string{"dump", "replay", "."}, exitUsage, "--kafka BROKERS"},
		{[]string{"dump", "cat", t.TempDir()}, exitFailed, filedump.ErrNoDump.Error()},
	} {
		code, stdout, stderr := millrace(t, c.args...)
		if code != c.code || stdout != "" || !strings.Contains(stderr, c.says) || strings.Contains(stderr, "hunter2") {
			t.Errorf("%q: exit %d, output %q, and\n%s\nwant exit %d and %q", c.args, code, stdout, stderr, c.code, c.says)
		}
	}
}

func TestFlagsOverFile(t *testing.T) {
	file := writeConfig(t, "source: {urls: 'mysql://u@a', tables: old.*}\nsinks: {type: kafka, topic: all}")
	var stream streamFlags
	cmd := &cobra.Command{}
	stream.register(cmd.Flags())
	err := cmd.ParseFlags([]string{"-c", file, "--source", "mysql://u@b", "--kafka", "k1:1, k2:2", "--dump", "d", "--tables", "a.*, /b{1,2}/", "--tables", "c.d"})
	if err != nil {
		t.Fatal(err)
	}
	stream.format = "Canal-JSON"
	config, err := stream.load(cmd)
	if err != nil {
		t.Fatal(err)
	}
	if s := config.Source; s.URL != "mysql://u@b" || s.URLs != nil || !slices.Equal(s.Tables, []string{"a.*", "/b{1,2}/", "c.d"}) {
		t.Errorf("source is %+v", s)
	}
	if k := config.Sinks[0].(*kafka.Config); k.Topic != "all" || k.Format != "canal-json" || !slices.Equal(k.Brokers, []string{"k1:1", "k2:2"}) {
		t.Errorf("the Kafka sink is %+v", k)
	}
	if d := config.Sinks[1].(*filedump.Config); d.Dir != "d" || d.Format != "canal-json" {
		t.Errorf("the file sink is %+v", d)
	}
}

func TestEveryCommandReadsAgesAlike(t *testing.T) {
	const longAgo = "5000 weeks"
	dump := t.TempDir()
	stream := []string{"--source", recording, "--dump", dump, "--state-dir", t.TempDir()}
	succeed(t, append([]string{"run", "--start", "earliest", "--until", "caught-up"}, stream...)...)
	all := succeed(t, "dump", "cat", dump)
	if all == "" || succeed(t, "dump", "cat", dump, "--since", longAgo) != all || succeed(t, "dump", "cat", dump, "--until", longAgo) != "" {
		t.Error("dump cat does not count the age back from now")
	}
	for _, args := range [][]string{
		append([]string{"position", "set"}, stream...),
		{"run", "--until", "caught-up", "--source", recording, "--state-dir", t.TempDir(), "--start"},
	} {
		byAge, _, log := millrace(t, append(args, longAgo)...)
		if byTime, _, _ := millrace(t, append(args, "1990-01-01T00:00:00Z")...); byAge != byTime || byAge == exitUsage {
			t.Errorf("%s: exit %d with an age and %d with a time\n%s", args[0], byAge, byTime, log)
		}
	}
	if _, _, log := millrace(t, append([]string{"verify", "--timeout", "7d"}, stream...)...); !strings.Contains(log, "Kafka sink") {
		t.Errorf("verify did not get as far as to miss a Kafka sink: %s", log)
	}
}

func TestDumpCatTellsOfFiltersThatNameNothing(t *testing.T) {
	dump := t.TempDir()
	succeed(t, "run", "--start", "earliest", "--until", "caught-up", "--source", recording, "--dump", dump, "--state-dir", t.TempDir())
	for query, idle := range map[string]string{
		"--table shop.orders --database SHOP":              "",
		"--table shop.orders --until 2020-01-01T00:00:00Z": "",
		"--table shop.order":                               "--table shop.order",
		"--table shop.orders,shop.custmers":                "--table shop.custmers",
		"--database shpo --table shop.*":                   "--database shpo",
		"--missed-by kafka":                                "--missed-by kafka",
	} {
		code, _, log := millrace(t, append([]string{"dump", "cat", dump}, strings.Fields(query)...)...)
		if code != 0 || !strings.Contains(log, idle) || strings.Count(log, "\n") != min(len(idle), 1) {
			t.Errorf("dump cat %s: exit %d, and the log should name only %q: %s", query, code, idle, log)
		}
	}
}

// operations returns the op of each message, as in "c u d".
func operations(t *testing.T, lines string) string {
	t.Helper()
	var ops []string
	for line := range strings.Lines(lines) {
		var message struct{ Op string }
		if err := json.Unmarshal([]byte(line), &message); err != nil {
			t.Fatalf("%v: %s", err, line)
		}
		ops = append(ops, message.Op)
	}
	return strings.Join(ops, " ")
}

func TestRunDumpAndPosition(t *testing.T) {
	dump := t.TempDir()
	stream := []string{"--source", recording, "--dump", dump, "--state-dir", t.TempDir()}
	for range 2 { // the second run has nothing to add
		succeed(t, append([]string{"run", "--start", "earliest", "--until", "caught-up"}, stream...)...)
	}
	for query, want := range map[string]string{
		"--table shop.orders":          "ddl c c u d ddl u",
		"--table shop.customers":       "ddl c c",
		"--database other":             "",
		"--from binlog.999999:4":       "",
		"--until 2020-01-01T00:00:00Z": "",
	} {
		if got := operations(t, succeed(t, append([]string{"dump", "cat", dump}, strings.Fields(query)...)...)); got != want {
			t.Errorf("dump cat %s gave %q, want %q", query, got, want)
		}
	}

	var position struct {
		Sinks []struct{ Checkpoint struct{ GTIDs string } }
	}
	text := succeed(t, append([]string{"position", "--json"}, stream...)...)
	if err := json.Unmarshal([]byte(text), &position); err != nil || len(position.Sinks) != 1 {
		t.Fatalf("%v:\n%s", err, text)
	}
	gtids := position.Sinks[0].Checkpoint.GTIDs
	if !strings.HasSuffix(gtids, ":1-9") { // shop.sql commits nine times
		t.Errorf("the GTID set is %q", gtids)
	}
	for _, command := range [][]string{append([]string{"position"}, stream...), {"dump", "ls", dump}} {
		if text := succeed(t, command...); !strings.Contains(text, gtids) {
			t.Errorf("%s lacks the GTID set:\n%s", command, text)
		}
	}
}

func TestPositionSetNeedsYes(t *testing.T) {
	dump := t.TempDir()
	with := func(args ...string) []string {
		return append(args, "--source", recording, "--dump", dump, "--state-dir", filepath.Join(dump, "..", "state"))
	}
	customers := func() string {
		succeed(t, with("run", "--start", "earliest")...)
		return operations(t, succeed(t, "dump", "cat", dump, "--table", "shop.customers"))
	}
	once := customers()
	if plan := succeed(t, with("position", "set", "earliest")...); !strings.Contains(plan, "Nothing was changed") || customers() != once {
		t.Errorf("without --yes, the stream moved or the plan does not say that it stayed:\n%s", plan)
	}
	succeed(t, with("position", "set", "earliest", "--yes")...)
	if got := customers(); got != once+" "+once {
		t.Errorf("after moving back, the dump has %q, want %q twice", got, once)
	}
}

func TestDumpReplay(t *testing.T) {
	dump := t.TempDir()
	succeed(t, "run", "--source", recording, "--start", "earliest", "--dump", dump, "--state-dir", t.TempDir())
	broker, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.DefaultNumPartitions(1))
	if err != nil {
		t.Fatal(err)
	}
	defer broker.Close()
	address := broker.ListenAddrs()[0]
	if said := succeed(t, "dump", "replay", dump, "--table", "shop.orders", "--name", "n", "--kafka", address); !strings.Contains(said, "7 records") {
		t.Errorf("replay said %q", said)
	}

	consumer, err := kgo.NewClient(kgo.SeedBrokers(address), kgo.ConsumeTopics("n.shop.orders"))
	if err != nil {
		t.Fatal(err)
	}
	defer consumer.Close()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	var values string
	for strings.Count(values, "\n") < 5 && ctx.Err() == nil {
		consumer.PollFetches(ctx).EachRecord(func(r *kgo.Record) { values += string(r.Value) + "\n" })
	}
	if got, want := operations(t, values), "c c u d u"; got != want {
		t.Errorf("the topic has %q, want %q", got, want)
	}
}

func TestDemo(t *testing.T) {
	temporary := filepath.Join(t.TempDir(), "100%41 #?")
	if err := os.Mkdir(temporary, 0o700); err != nil {
		t.Fatal(err)
	}
	t.Setenv("TMPDIR", temporary)
	code, rest, stderr := millrace(t, "demo")
	if code != 0 || stderr != "" {
		t.Fatalf("exit %d\n%s", code, stderr)
	}
	output := rest
	for _, want := range []string{ // in the order of shop.sql
		"schema  CREATE TABLE customers",
		`insert  id=1 name="Zoë" city="Zürich"`,
		`insert  id=2 name="陈静" city="杭州"`,
		`insert  id=101 customer=1 total="9.50" status="new"`,
		`update  {"id":101} total: "9.50" → "12.00", status: "new" → "paid"`,
		`delete  id=102 customer=2 total="120.00" status="new"`,
		"schema  ALTER TABLE orders ADD COLUMN shipped_on",
		`update  {"id":101} shipped_on: null → "2026-03-05", status: "paid" → "shipped"`,
		"GTID set", ":1-9\n", "offsets", "demo.shop.orders",
	} {
		var found bool
		_, rest, found = strings.Cut(rest, want)
		if !found {
			t.Fatalf("%s is missing or out of order:\n%s", want, output)
		}
	}
	if left, err := os.ReadDir(temporary); err != nil || len(left) > 0 {
		t.Errorf("left behind: %v, %v", left, err)
	}
}

func TestInterruptedCheck(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	var said strings.Builder
	code := new(app).execute(ctx, []string{"check", "--source", recording}, &said, &said)
	if code != exitFailed || said.String() != "millrace: interrupted\n" {
		t.Errorf("exit %d and %q", code, &said)
	}
}

func TestCompletion(t *testing.T) {
	if script := succeed(t, "completion", "bash"); !strings.Contains(script, "complete -o") {
		t.Errorf("the script is %.200q", script)
	}
	if offered := succeed(t, "__complete", "check", "--print", ""); !strings.Contains(offered, "grants") {
		t.Errorf("--print is completed with %q", offered)
	}
}

func TestJSONLogsSayWhatTextLogsDo(t *testing.T) {
	_, _, log := millrace(t, "run", "--source", recording, "--start", "earliest", "--state-dir", t.TempDir(), "--log-format", "json")
	var first struct{ Msg, Source, Position string }
	if err := json.NewDecoder(strings.NewReader(log)).Decode(&first); err != nil {
		t.Fatalf("%v:\n%s", err, log)
	}
	if first.Msg != "streaming" || first.Source != "../internal/demo/binlog" || !strings.HasPrefix(first.Position, "binlog.") {
		t.Errorf("the log is\n%s", log)
	}
}

func TestCheckFindsAMissingSchemaFile(t *testing.T) {
	file := writeConfig(t, "source: {url: '"+recording+"', start: earliest, schema_file: absent.sql}")
	if code, stdout, _ := millrace(t, "check", "-c", file); code != exitFailed || !strings.Contains(stdout, "source.schema_file") {
		t.Errorf("exit %d and\n%s", code, stdout)
	}
}

func TestPositionSetLeavesStandardOutputOut(t *testing.T) {
	code, stdout, stderr := millrace(t, "position", "set", "earliest", "--yes", "--source", recording, "--state-dir", t.TempDir())
	if code != exitUsage || stdout != "" || !strings.Contains(stderr, "keeps no checkpoint") {
		t.Errorf("with no sink: exit %d, output %q, and\n%s", code, stdout, stderr)
	}

	stream := []string{"--source", recording, "--dump", t.TempDir(), "--state-dir", t.TempDir()}
	succeed(t, append([]string{"position", "set", "earliest", "--yes"}, stream...)...)
	both := writeConfig(t, "sinks: [{type: stdout}]")
	if plan := succeed(t, append([]string{"position", "set", "next", "--yes", "-c", both}, stream...)...); strings.Contains(plan, "sink stdout") {
		t.Errorf("beside a dump, the plan is\n%s", plan)
	}
}

func TestStartAtTheEndOfFilesWarns(t *testing.T) {
	for start, warns := range map[string]bool{"latest": true, "earliest": false} {
		code, _, log := millrace(t, "run", "--source", recording, "--start", start, "--dump", t.TempDir(), "--state-dir", t.TempDir())
		if code != 0 || strings.Contains(log, "begins after the last binlog file") != warns {
			t.Errorf("from %s: exit %d and\n%s", start, code, log)
		}
	}
}

func TestDemoInterruptedBeforeItsStart(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	var out, log strings.Builder
	if code := new(app).execute(ctx, []string{"demo", "--source", "mysql://u@127.0.0.1:1"}, &out, &log); code != 0 || strings.Contains(out.String(), "checkpoint") {
		t.Errorf("exit %d and\n%s%s", code, &out, &log)
	}
}

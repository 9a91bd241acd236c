package integration_test

import (
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/millrace-cdc/millrace/integration/harness"
)

// A manualReader follows the manual in a shell. It replaces the manual's names and addresses
// with the test's, and types everything else as it stands.
type manualReader struct {
	t                 *testing.T
	server            *harness.MySQL
	kafka             *harness.Kafka
	sql               *harness.Conn
	dir               string
	name, user        string
	shop, billing     string // databases
	namesAndAddresses *strings.Replacer
}

func newManualReader(t *testing.T) *manualReader {
	r := &manualReader{
		t: t, server: harness.SharedMySQL(t, harness.MySQL84), kafka: harness.SharedKafka(t),
		dir: t.TempDir(), name: harness.Name("app"), user: harness.Name("reader"),
	}
	r.shop, r.billing = r.server.NewDatabase(t), r.server.NewDatabase(t)
	r.sql = r.server.Connect(t, r.shop)
	r.namesAndAddresses = strings.NewReplacer(
		"127.0.0.1:3306", r.server.Addr, "127.0.0.1:9092", r.kafka.Addrs[0], "name: app", "name: "+r.name,
		"shop.*", r.shop+".*", "shop.orders", r.shop+".orders", "billing.*", r.billing+".*",
		"USER millrace", "USER "+r.user, "TO millrace", "TO "+r.user, "//millrace:", "//"+r.user+":",
		"go install ./cmd/millrace", "", // The harness has built it.
	)
	if err := os.Symlink(harness.Binary(t), filepath.Join(r.dir, "millrace")); err != nil {
		t.Fatal(err)
	}
	r.sql.Exec("CREATE TABLE orders (id INT PRIMARY KEY, placed DATE); INSERT INTO orders VALUES (1, '2026-02-01')")
	return r
}

// block returns the first code block of a language under a heading.
func (r *manualReader) block(page, heading, language string) string {
	r.t.Helper()
	text, err := os.ReadFile(filepath.Join("..", page))
	if err != nil {
		r.t.Fatal(err)
	}
	_, section, _ := strings.Cut(string(text), "## "+heading+"\n")
	section, _, _ = strings.Cut(section, "\n## ")
	_, code, found := strings.Cut(section, "```"+language+"\n")
	if !found {
		r.t.Fatalf("%s has no %s block under %s", page, language, heading)
	}
	code, _, _ = strings.Cut(code, "```")
	return r.namesAndAddresses.Replace(code)
}

func (r *manualReader) save(name, text string) {
	r.t.Helper()
	if err := os.WriteFile(filepath.Join(r.dir, name), []byte(text), 0o600); err != nil {
		r.t.Fatal(err)
	}
}

// shell runs a script, each of whose commands must succeed, and returns its standard output.
func (r *manualReader) shell(script string) string {
	r.t.Helper()
	var stderr strings.Builder
	cmd := exec.CommandContext(r.t.Context(), "sh", "-exc", script)
	cmd.Dir, cmd.Stderr = r.dir, &stderr
	cmd.Env = append(os.Environ(), "GORACE=halt_on_error=1 atexit_sleep_ms=0",
		"PATH="+r.dir+string(os.PathListSeparator)+os.Getenv("PATH"))
	stdout, err := cmd.Output()
	if err != nil {
		r.t.Fatalf("%v:\n%s%s", err, &stderr, stdout)
	}
	return string(stdout)
}

// ids returns the ids of the rows in the topic of the table orders.
func (r *manualReader) ids(prefix string) string {
	r.t.Helper()
	var ids []string
	for _, record := range r.kafka.ReadTopic(r.t, prefix+"."+r.shop+".orders") {
		var key struct{ ID json.Number }
		if err := json.Unmarshal(record.Key, &key); err != nil {
			r.t.Fatal(err)
		}
		ids = append(ids, key.ID.String())
	}
	return strings.Join(ids, " ")
}

func TestReadmeWorksAsTyped(t *testing.T) {
	t.Parallel()
	const own = "Stream your own database"
	r := newManualReader(t)
	r.sql.Exec(r.block("README.md", own, "sql"))
	defer r.sql.Exec("DROP USER " + r.user)
	r.save("millrace.yaml", r.block("README.md", own, "yaml"))
	if printed := r.shell(r.block("README.md", own, "sh")); !strings.Contains(printed, `id=1 placed="2026-02-01"`) {
		t.Errorf("the commands did not show the table's row:\n%s", printed)
	}
	if ids := r.ids(r.name); ids != "1" {
		t.Errorf("the topic has the rows %q, want 1", ids)
	}

	// The connector has stopped between the rows 1 and 2.
	prefix := harness.Name("connector")
	host, port, _ := net.SplitHostPort(r.server.Addr)
	file, position := r.sql.BinlogEnd()
	r.sql.Exec("INSERT INTO orders VALUES (2, NULL)")
	r.save("shop.json", fmt.Sprintf(`{"name": %[1]q, "config": {
		"connector.class": "io.debezium.connector.mysql.MySqlConnector", "topic.prefix": %[1]q, "database.include.list": %q,
		"database.hostname": %q, "database.port": %q, "database.user": %q, "database.password": "secret"}}`,
		prefix, r.shop, host, port, r.user))
	r.save("connect-distributed.properties", "bootstrap.servers="+r.kafka.Addrs[0]+`
key.converter=org.apache.kafka.connect.json.JsonConverter
key.converter.schemas.enable=false
value.converter=org.apache.kafka.connect.json.JsonConverter`)
	r.save("offsets.json", fmt.Sprintf(`{"offsets": [{"partition": {"server": %q}, "offset": {"file": %q, "pos": %d}}]}`,
		prefix, file, position))
	r.shell(strings.Replace(r.block("README.md", "Migrate from Debezium", "sh"), "millrace run", "millrace run --until caught-up", 1))
	if ids := r.ids(prefix); ids != "2" {
		t.Errorf("after the migration, the connector's topic has the rows %q, want 2", ids)
	}
}

// TestManualCommandsOnARunningStream leaves out what never exits, needs jq, or names a GTID or dump that does not exist.
// The tests in cmd/millrace/cli parse those commands and all the others.
func TestManualCommandsOnARunningStream(t *testing.T) {
	t.Parallel()
	cannotRun := regexp.MustCompile(`(?m) --follow| \| jq .*|^millrace (wait 3e11fa47|dump replay).*`)
	r := newManualReader(t)
	r.sql.Exec("CREATE TABLE " + r.billing + ".invoices (id INT PRIMARY KEY)")
	r.save("millrace.yaml", fmt.Sprintf(`
name: %s
source: {url: %q, tables: [%s.*, %s.*], start: snapshot}
sinks: [{type: kafka, brokers: %q, cuts: true, create_topics_at_start: true}, {type: file, dir: dump}]`,
		r.name, r.server.URL(), r.shop, r.billing, r.kafka.Addrs[0]))
	harness.Start(t, r.dir, "run", "-c", "millrace.yaml")
	for _, section := range []struct{ page, heading, prints string }{
		{"commands.md", "`wait`", ""},
		{"cuts.md", "Commands", `"offsets"`},
		{"commands.md", "`check`", "GRANT SELECT"},
		{"commands.md", "`position`", `"checkpoint"`},
		{"commands.md", "`verify`", "orders: equal"},
		{"verify.md", "Repairing", "orders: equal"},
		{"commands.md", "`cut`", `"offsets"`},
		{"commands.md", "`tail`", "id=1"},
		{"commands.md", "`dump`", `"id":1`},
		{"commands.md", "`snapshot`", `"jobs"`},
		{"commands.md", "`pause` and `resume`", "paused"},
	} {
		script := cannotRun.ReplaceAllString(r.block("docs/"+section.page, section.heading, "sh"), "")
		if printed := r.shell(script); !strings.Contains(printed, section.prints) {
			t.Errorf("%s did not print %s:\n%s", script, section.prints, printed)
		}
	}
}

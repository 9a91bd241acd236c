package schema

import (
	"context"
	"flag"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/millrace-cdc/millrace/integration/harness"
	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/pipeline/internal/binlog"
)

var live = flag.Bool("live", false, "run the scripts on real servers")

// recorder runs statements on a server and makes a recording, which it replays as it goes.
type recorder struct {
	*replayer
	source        *harness.MySQL
	database      string // stands for DB in scripts
	conn, watcher *harness.Conn
	thread        string
	names         string // the session's character set, if not UTF-8
	events        *replication.BinlogStreamer
	at            mysql.Position
	created       map[change.TableName]string // SHOW CREATE TABLE
	lines         []string
}

func newRecorder(t *testing.T, source *harness.MySQL) *recorder {
	r := &recorder{replayer: newReplayer(t), source: source, database: source.NewDatabase(t), created: map[change.TableName]string{}}
	r.conn, r.watcher = source.Connect(t, r.database), source.Connect(t, "")
	t.Cleanup(func() { r.watcher.Exec("DROP DATABASE IF EXISTS " + r.database + "_aux") })
	r.watcher.Exec("SET sql_mode = '', foreign_key_checks = 0, time_zone = '+00:00'")
	r.thread = r.conn.Value("SELECT CONNECTION_ID()")

	var major, minor, patch int
	r.scan(r.conn.Value("SELECT VERSION()"), "%d.%d.%d", &major, &minor, &patch)
	r.emit(serverLine, source.Version == harness.MariaDB, major*10000+minor*100+patch)

	address := netip.MustParseAddrPort(source.Addr)
	config := replication.BinlogSyncerConfig{
		ServerID: 1<<30 + rand.Uint32N(1<<30), Host: address.Addr().String(), Port: address.Port(), User: "root",
		RawModeEnabled: true, EventCacheCount: 16, Logger: slog.New(slog.DiscardHandler),
	}
	if r.server.MariaDB {
		config.Flavor = mysql.MariaDBFlavor
	}
	syncer := replication.NewBinlogSyncer(config)
	t.Cleanup(syncer.Close)
	r.at = r.end()
	var err error
	if r.events, err = syncer.StartSync(r.at); err != nil {
		t.Fatal(err)
	}
	r.run("ALTER DATABASE DB CHARACTER SET latin1")
	return r
}

func (r *recorder) emit(format string, args ...any) {
	line := strings.ReplaceAll(fmt.Sprintf(format, args...), r.database, "db")
	r.lines = append(r.lines, line)
	r.play(line)
}

func (r *recorder) end() mysql.Position {
	file, offset := r.watcher.BinlogEnd()
	return mysql.Position{Name: file, Pos: uint32(offset)}
}

// follow reads the binlog to its end. It records the session's statements and
// returns the number of columns in each TABLE_MAP.
func (r *recorder) follow() map[change.TableName]int {
	ctx, cancel := context.WithTimeout(r.t.Context(), 3*time.Minute)
	defer cancel()
	widths := map[change.TableName]int{}
	for end := r.end(); r.at.Compare(end) < 0; {
		event, err := r.events.GetEvent(ctx)
		if err != nil {
			r.t.Fatal(err)
		}
		r.at.Pos = max(r.at.Pos, event.Header.LogPos)
		if rotate, ok := event.Event.(*replication.RotateEvent); ok {
			r.at = mysql.Position{Name: string(rotate.NextLogName), Pos: uint32(rotate.Position)}
			continue
		}
		switch event.Header.EventType {
		case replication.TABLE_MAP_EVENT:
			database := event.RawData[replication.EventHeaderSize+8:]
			table := database[database[0]+2:]
			width, _, _ := mysql.LengthEncodedInt(table[table[0]+2:])
			widths[change.TableName{Database: string(database[1:][:database[0]]), Name: string(table[1:][:table[0]])}] = int(width)
		case replication.QUERY_EVENT:
			r.query(binlog.Header{Flags: event.Header.Flags}, event.RawData[replication.EventHeaderSize:len(event.RawData)-replication.BinlogChecksumLength])
		}
	}
	return widths
}

func (r *recorder) query(header binlog.Header, body []byte) {
	q, err := binlog.ParseQuery(binlog.QueryEvent, body)
	if err != nil {
		r.t.Fatal(err)
	}
	if strconv.Itoa(int(q.Thread)) != r.thread {
		return
	}
	timestamps := ""
	if q.ExplicitTimestampDefaults != nil {
		timestamps = strconv.FormatBool(*q.ExplicitTimestampDefaults)
	}
	if header.SessionBound() || q.TimeZone != nil || q.DatabaseCollation != 0 {
		r.emit(sessionLine, header.SessionBound(), q.TimeZone, q.DatabaseCollation)
	}
	r.emit(queryLine, q.SQLMode, q.ClientCollation, q.ConnectionCollation, q.ServerCollation, timestamps, q.Database, q.SQL)
}

// run reports whether the server accepted a statement.
func (r *recorder) run(statement string) bool {
	for _, after := range []string{"_aux", ".", " "} {
		statement = strings.ReplaceAll(statement, " DB"+after, " "+r.database+after)
	}
	if names, ok := strings.CutPrefix(statement, "SET NAMES "); ok {
		r.names = names
	} else if r.names != "" && !strings.HasPrefix(r.names, "utf8") {
		statement = r.watcher.Value("SELECT CAST(CONVERT(? USING "+r.names+") AS BINARY)", statement)
	}
	if err := r.conn.Try(statement); err != nil {
		r.t.Logf("refused: %.200s", err)
		return false
	}
	r.follow()
	r.observe()
	return true
}

// observe records the tables that have changed.
func (r *recorder) observe() {
	gone := maps.Clone(r.created)
	for _, row := range r.watcher.Rows(`SELECT TABLE_SCHEMA, TABLE_NAME FROM information_schema.TABLES
		WHERE TABLE_SCHEMA = ? AND TABLE_TYPE NOT IN ('VIEW', 'SEQUENCE') UNION ALL SELECT TABLE_SCHEMA, TABLE_NAME FROM information_schema.TABLES
		WHERE TABLE_SCHEMA = ? AND TABLE_TYPE NOT IN ('VIEW', 'SEQUENCE') ORDER BY 1, 2`, r.database, r.database+"_aux") {
		name := change.TableName{Database: row[0].String, Name: row[1].String}
		delete(gone, name)
		if r.showCreate(name) == r.created[name] {
			continue
		}
		lines := append(described(r.watcher, r.server, name), r.probe(name)...)
		r.created[name] = r.showCreate(name)
		r.emit(tableLine, name.Database, name.Name)
		for _, line := range lines {
			r.emit("  %s", line)
		}
		fresh := NewTracker(r.server, nil)
		if err := fresh.Define(name, r.created[name]); err != nil {
			r.t.Errorf("%s: %v", r.created[name], err)
		} else if table, _ := fresh.Table(name); differences(describe(table), lines) != "" {
			r.t.Errorf("defined by %.300s: %s", r.created[name], differences(describe(table), lines))
		}
	}
	for _, name := range slices.SortedFunc(maps.Keys(gone), func(a, b change.TableName) int { return strings.Compare(a.String(), b.String()) }) {
		delete(r.created, name)
		r.emit(tableLine, name.Database, name.Name)
	}
	r.emit("check")
}

func (r *recorder) showCreate(name change.TableName) string {
	return r.watcher.Rows("SHOW CREATE TABLE " + quoted(name))[0][1].String
}

// probe has the server log a row, and describes its TABLE_MAP.
func (r *recorder) probe(name change.TableName) []string {
	if r.watcher.Try("INSERT INTO "+quoted(name)+" VALUES ()") != nil {
		return nil
	}
	r.watcher.Exec("DELETE FROM " + quoted(name))
	if strings.Contains(r.showCreate(name), "WITH SYSTEM VERSIONING") {
		r.watcher.Exec("DELETE HISTORY FROM " + quoted(name))
	}
	if width, ok := r.follow()[name]; ok {
		return []string{loggedLine(width)}
	}
	return nil
}

func (r *recorder) save(script string) {
	if !*update {
		return
	}
	path := fmt.Sprintf("testdata/recorded/%s.%s.txt", script, r.source.Version)
	if err := os.WriteFile(path, []byte(strings.Join(slices.Compact(r.lines), "\n")+"\n"), 0o600); err != nil {
		r.t.Fatal(err)
	}
}

func TestScriptsOnServers(t *testing.T) {
	if !*live && !*update {
		t.Skip("needs -live or -update")
	}
	harness.EachMySQL(t, func(t *testing.T, source *harness.MySQL) {
		t.Parallel()
		paths, _ := filepath.Glob("testdata/scripts/*.sql")
		for _, path := range paths {
			script := strings.TrimSuffix(filepath.Base(path), ".sql")
			if script == "mariadb" && source.Version != harness.MariaDB {
				continue
			}
			t.Run(script, func(t *testing.T) {
				r := newRecorder(t, source)
				for _, statement := range readLines(t, path) {
					r.run(statement)
				}
				r.save(script)
			})
		}
		t.Run("awkward", func(t *testing.T) { recordAwkward(newRecorder(t, source)) })
	})
}

// awkwardTables are those that the statements of ddl-statements.txt assume.
var awkwardTables = map[string]string{
	"b": "CREATE TABLE b (id INT PRIMARY KEY, n INT, s VARCHAR(50), j JSON, KEY k (n))",
	"c": "CREATE TABLE c (a INT, CONSTRAINT cck CHECK (a > 0))",
	"p": "CREATE TABLE p (a INT) PARTITION BY RANGE (a) (PARTITION p0 VALUES LESS THAN (10), PARTITION p1 VALUES LESS THAN (20))",
	"e": "CREATE TABLE e (a INT)",
}

func recordAwkward(r *recorder) {
	r.run("SET foreign_key_checks = 0")
	for _, line := range readLines(r.t, "testdata/ddl-statements.txt") {
		fields := strings.SplitN(line, "|", 3)
		if fields[0] == "D" && !r.server.MariaDB {
			continue
		}
		words := strings.FieldsFunc(fields[2], func(c rune) bool { return strings.ContainsRune(" `\",", c) })
		for _, name := range slices.Sorted(maps.Keys(awkwardTables)) {
			if slices.Contains(words, name) && (name == "b" || !strings.HasPrefix(fields[2], "CREATE")) {
				r.run(awkwardTables[name])
			}
		}
		r.conn.Exec("SET sql_mode = ?", map[string]string{"A": "ANSI_QUOTES"}[fields[0]])
		if strings.HasSuffix(fields[2], "START TRANSACTION") {
			fields[2] += "; COMMIT"
		}
		r.run(fields[2])
		var names []string
		for name := range r.created {
			names = append(names, name.Name)
		}
		slices.Sort(names)
		if names != nil {
			r.run("DROP TABLE " + strings.Join(names, ", "))
		}
	}
	r.save("awkward")
}

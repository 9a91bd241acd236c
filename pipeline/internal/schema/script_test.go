package schema

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

var update = flag.Bool("update", false, "record testdata/recorded again from real servers")

// A recording holds, line by line, what a server logged for a script and what
// it then said of each table that changed:
//
//	server MARIADB VERSION
//	session BOUND "ZONE" DATABASE-COLLATION   of the next query, if any is set
//	query MODE CLIENT CONNECTION SERVER TIMESTAMPS "DATABASE" "SQL"
//	table "DATABASE" "NAME"   followed by its description, indented; by none if it is gone
//	check
const (
	serverLine  = "server %t %d"
	sessionLine = "session %t %q %d"
	queryLine   = "query %d %d %d %d %q %q %q"
	tableLine   = "table %q %q"
)

// replayer checks a Tracker against a recording.
type replayer struct {
	t       *testing.T
	server  Server
	tracker *Tracker
	tables  map[change.TableName][]string
	current change.TableName
	last    string
	next    Query
	faults  map[change.TableName]string
}

func newReplayer(t *testing.T) *replayer {
	return &replayer{t: t, tables: map[change.TableName][]string{}, faults: map[change.TableName]string{}}
}

func (r *replayer) scan(line, format string, into ...any) {
	if _, err := fmt.Sscanf(line, format, into...); err != nil {
		r.t.Fatalf("%s: %v", line, err)
	}
}

func (r *replayer) play(line string) {
	switch word, _, _ := strings.Cut(line, " "); word {
	case "server":
		r.scan(line, serverLine, &r.server.MariaDB, &r.server.Version)
		r.tracker = NewTracker(r.server, nil)
	case "session":
		r.scan(line, sessionLine, &r.next.SessionBound, &r.next.TimeZone, &r.next.DatabaseCollation)
	case "query":
		q := r.next
		r.next = Query{}
		var timestamps string
		r.scan(line, queryLine, &q.SQLMode, &q.ClientCollation, &q.ConnectionCollation, &q.ServerCollation, &timestamps, &q.Database, &r.last)
		if explicit, err := strconv.ParseBool(timestamps); err == nil {
			q.ExplicitTimestampDefaults = &explicit
		}
		q.SQL = []byte(r.last)
		s := Parse(r.server, q)
		if effect := r.tracker.Apply(s); s.Kind == Unknown || effect.Err != nil {
			r.t.Errorf("%s: kind %d, error %v", r.last, s.Kind, effect.Err)
		}
		// Continue from the stored texts alone, as after a restart.
		r.tracker = NewTracker(r.server, r.tracker.Definitions())
	case "table":
		r.scan(line, tableLine, &r.current.Database, &r.current.Name)
		delete(r.tables, r.current)
	case "check":
		r.check()
	case "":
		r.tables[r.current] = append(r.tables[r.current], strings.TrimSpace(line))
	}
}

func (r *replayer) check() {
	names := maps.Clone(r.tables)
	for name := range r.tracker.Names() {
		names[name] = r.tables[name]
	}
	for name, want := range names {
		var fault string
		if table, err := r.tracker.Table(name); err != nil {
			fault = err.Error()
		} else if !table.Sequence {
			fault = differences(describe(table), want)
		}
		if fault != "" && r.faults[name] == "" {
			r.t.Errorf("%s after %.700s: %s", name, r.last, fault)
		}
		r.faults[name] = fault
	}
}

func TestRecordedScripts(t *testing.T) {
	paths, _ := filepath.Glob("testdata/recorded/*.txt")
	if len(paths) == 0 {
		t.Fatal("nothing is recorded")
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			r := newReplayer(t)
			for _, line := range readLines(t, path) {
				r.play(line)
			}
		})
	}
}

// readLines returns the lines of a file except blank ones and comments.
func readLines(t testing.TB, path string) []string {
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	var lines []string
	for line := range strings.SplitSeq(string(text), "\n") {
		if line != "" && !strings.HasPrefix(line, "--") && !strings.HasPrefix(line, "#") {
			lines = append(lines, line)
		}
	}
	return lines
}

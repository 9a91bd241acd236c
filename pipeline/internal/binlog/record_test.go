package binlog

import (
	"bytes"
	"encoding/gob"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/millrace-cdc/millrace/integration/harness"
	"github.com/millrace-cdc/millrace/pipeline/change"
)

var update = flag.Bool("update", false, "record testdata/recorded again, from servers that the test starts")

var servers = []harness.Version{harness.MySQL57, harness.MySQL80, harness.MySQL84, harness.MySQL96, harness.MariaDB}

// TestRecord runs testdata/scripts on each server, on its default settings and on
// rich ones, and keeps the binlog beside the server's own account of it:
//
//	go test ./pipeline/internal/binlog -run TestRecord -update
//
// A script works on a table t whose first column is its key. Each line, with the
// indented ones after it, is a step. "[8.4 9.6]" ahead of a step, or a first line
// "-- servers: 8.4 9.6", limits it to those servers.
func TestRecord(t *testing.T) {
	if !*update {
		t.Skip("needs -update")
	}
	scripts, err := filepath.Glob("testdata/scripts/*.sql")
	must(t, err)
	for _, version := range servers {
		t.Run(string(version), func(t *testing.T) {
			server := harness.StartMySQL(t, version, harness.MySQLOptions{NoGTIDs: version == harness.MySQL80})
			var all []recording
			for _, rich := range []bool{false, true} {
				if rich {
					server.Connect(t, "").Exec(richSettings(version))
				}
				for _, path := range scripts {
					if steps := readScript(t, path, version); len(steps) > 0 {
						r := record(t, server, steps)
						r.Server, r.Script, r.Rich = version, strings.TrimSuffix(filepath.Base(path), ".sql"), rich
						all = append(all, r)
					}
				}
			}
			var encoded bytes.Buffer
			must(t, gob.NewEncoder(&encoded).Encode(all))
			compressor, err := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedBestCompression))
			must(t, err)
			must(t, os.WriteFile(recordingPath(version), compressor.EncodeAll(encoded.Bytes(), nil), 0o600))
		})
	}
}

func richSettings(version harness.Version) string {
	const common = "SET GLOBAL binlog_checksum = NONE, GLOBAL "
	switch version {
	case harness.MySQL57:
		return common + "binlog_rows_query_log_events = ON, GLOBAL log_bin_use_v1_row_events = ON"
	case harness.MariaDB:
		return common + "binlog_row_metadata = FULL, GLOBAL log_bin_compress = ON, GLOBAL log_bin_compress_min_len = 10"
	}
	return common + "binlog_row_metadata = FULL, GLOBAL binlog_transaction_compression = ON, GLOBAL binlog_rows_query_log_events = ON"
}

var (
	serverList  = regexp.MustCompile(`^(?:-- servers: (.*)\n|\[(.*?)\] )`)
	manyLabels  = regexp.MustCompile(`\{\d+ labels\}`)
	quotedLabel = regexp.MustCompile(`'((?:[^']|'')*)'`)
	declaration = regexp.MustCompile(`^(\w+)(?:\((\d+)(?:,(\d+))?\))?`)
)

func readScript(t *testing.T, path string, version harness.Version) (steps []string) {
	forServer := func(text string) string {
		match := serverList.FindStringSubmatch(text)
		if match != nil && !slices.Contains(strings.Fields(match[1]+match[2]), string(version)) {
			return ""
		}
		return serverList.ReplaceAllString(text, "")
	}
	script, err := os.ReadFile(path)
	must(t, err)
	text := manyLabels.ReplaceAllStringFunc(string(script), func(placeholder string) string {
		var labels []string
		for i := range number(strings.Fields(placeholder[1:])[0]) {
			labels = append(labels, fmt.Sprintf("'l%d'", i+1))
		}
		return strings.Join(labels, ",")
	})
	for line := range strings.Lines(strings.ReplaceAll(forServer(text), "\n  ", " ")) {
		if step := forServer(strings.TrimSpace(line)); step != "" {
			steps = append(steps, step)
		}
	}
	return steps
}

func number(digits string) int {
	n, _ := strconv.Atoi(digits) // an absent size is 0
	return n
}

func record(t *testing.T, server *harness.PrivateMySQL, steps []string) (r recording) {
	observer := server.Connect(t, "")
	defer observer.Close()
	observer.Exec("DROP DATABASE IF EXISTS d; CREATE DATABASE d CHARSET utf8mb4; USE d; SET time_zone = '+00:00'; FLUSH BINARY LOGS")
	session := server.Connect(t, "d")
	defer session.Close()
	session.Exec("SET time_zone = '+00:00'")
	r.Thread = uint32(number(session.Value("SELECT CONNECTION_ID()")))
	executed := "SELECT @@GLOBAL.gtid_executed"
	if server.Version == harness.MariaDB {
		executed = "SELECT @@GLOBAL.gtid_binlog_pos"
	}
	r.GTIDsBefore = observer.Value(executed)
	file, _ := observer.BinlogEnd()
	for _, sql := range steps {
		session.Exec(sql)
		s := step{SQL: sql, Columns: readColumns(observer)}
		_, s.End = observer.BinlogEnd()
		s.Rows = selectRows(observer, s.Columns)
		r.Steps = append(r.Steps, s)
	}
	r.GTIDsAfter = observer.Value(executed)
	open, err := os.ReadFile(filepath.Join(server.DataDir, file))
	must(t, err)
	r.OpenFormat = splitEvents(open)[0]
	observer.Exec("FLUSH BINARY LOGS")
	r.File, err = os.ReadFile(filepath.Join(server.DataDir, file))
	must(t, err)
	r.Infos = map[int]string{}
	for _, row := range observer.Rows("SHOW BINLOG EVENTS IN '" + file + "'") {
		// A payload's events are listed at the offset of the event that follows, and before it.
		r.Infos[number(row[1].String)] = row[5].String
	}
	return r
}

func readColumns(conn *harness.Conn) (columns []change.Column) {
	for _, row := range conn.Rows(`SELECT column_name, column_type, is_nullable, character_set_name FROM information_schema.columns
		WHERE table_schema = 'd' AND table_name = 't' ORDER BY ordinal_position`) {
		c := change.Column{Name: row[0].String, Declared: row[1].String, Nullable: row[2].String == "YES", Charset: row[3].String}
		c.Unsigned = strings.Contains(c.Declared, " unsigned")
		parts := declaration.FindStringSubmatch(c.Declared)
		name := parts[1]
		if strings.HasSuffix(name, "text") || strings.HasSuffix(name, "blob") {
			name = name[len(name)-4:]
		}
		if c.Type.UnmarshalText([]byte(name)) != nil {
			c.Type = change.Geometry
		}
		switch c.Type {
		case change.Time, change.DateTime, change.Timestamp:
			c.Scale = number(parts[2])
		case change.Enum, change.Set:
			for _, label := range quotedLabel.FindAllStringSubmatch(c.Declared, -1) {
				c.Labels = append(c.Labels, strings.ReplaceAll(label[1], "''", "'"))
			}
		default:
			c.Length, c.Scale = number(parts[2]), number(parts[3])
		}
		columns = append(columns, c)
	}
	return columns
}

// forgottenEscapes fixes the two places where MySQL 5.7 prints invalid JSON, and where
// the decoder follows later versions.
var forgottenEscapes = strings.NewReplacer("\n", `\n`, "\x1f", `\u001f`)

func selectRows(conn *harness.Conn, columns []change.Column) map[string][]string {
	if len(columns) == 0 {
		return nil
	}
	var expressions []string
	for _, c := range columns {
		form := "%s"
		switch {
		case isInteger(c.Type), c.Type == change.Year, c.Type == change.Bit, c.Type == change.Decimal:
			form = "CAST(%s + 0 AS CHAR)"
		case c.Type == change.Float, c.Type == change.Double:
			form = "%s + 0e0"
		case isLabelled(c.Type):
			form = "CONCAT(CAST(%[1]s AS UNSIGNED), ':', CONVERT(%[1]s USING utf8mb4))"
		}
		expressions = append(expressions, fmt.Sprintf(form, c.Name))
	}
	rows := map[string][]string{}
	for _, selected := range conn.Rows("SELECT " + strings.Join(expressions, ", ") + " FROM t") {
		row := make([]string, len(selected))
		for i, value := range selected {
			row[i] = value.String
			if !value.Valid {
				row[i] = null
			} else if columns[i].Type == change.Float || columns[i].Type == change.Double {
				f, _ := strconv.ParseFloat(value.String, 64)
				row[i] = fmt.Sprint(f)
			} else if columns[i].Type == change.JSON {
				row[i] = forgottenEscapes.Replace(value.String)
			}
		}
		rows[row[0]] = row
	}
	return rows
}

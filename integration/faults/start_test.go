package faults_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/millrace-cdc/millrace/integration/harness"
)

// swapColumns is DDL under which the current definition would give earlier rows wrong values.
const swapColumns = "ALTER TABLE orders MODIFY version INT NOT NULL FIRST; INSERT INTO orders (id, version, note) VALUES (7, 8, 'swapped')"

// again returns a new stream of the same tables.
func (r *rig) again(t *testing.T) *rig {
	again := &rig{Stream: harness.NewStream(t, r.server, r.database+".*"), t: t, database: r.database}
	again.use(r.server)
	return again.toFile()
}

func (r *rig) executed() string {
	r.t.Helper()
	if r.server.Version == harness.MariaDB {
		return r.sql.Value("SELECT @@gtid_binlog_pos")
	}
	return r.sql.Value("SELECT @@global.gtid_executed")
}

// schemaFile returns the path of mysqldump --no-data of the database as it is now.
func (r *rig) schemaFile() string {
	r.t.Helper()
	host, port, _ := strings.Cut(r.server.Addr, ":")
	dump, err := exec.Command(r.server.Version.Program(r.t, "mysqldump"),
		"--no-defaults", "-h"+host, "-P"+port, "-uroot", "--no-data", "--databases", r.database).Output()
	must(r.t, err)
	path := filepath.Join(r.Dir, "schema.sql")
	must(r.t, os.WriteFile(path, dump, 0o600))
	return path
}

func TestStartInThePast(t *testing.T) {
	each(t, allFlavours(), func(t *testing.T, f flavour) {
		r := newRig(t, f.start(t).MySQL)
		earlier := r.mark()
		r.rotate()
		r.sql.Exec(inserts("accounts", 1, 2))
		starts := map[string]string{"time": r.nextSecond(), "position": r.binlogEnd()}
		if f.gtids {
			starts["GTID set"] = r.executed()
		}
		schema, first := r.schemaFile(), r.mark()
		r.rotate()
		r.sql.Exec("INSERT INTO orders VALUES (1, 2, 'unswapped'); " + swapColumns)

		t.Run("earliest", func(t *testing.T) { // which sees the tables created
			r := r.again(t)
			r.Source["start"] = "earliest"
			r.finish()
		})
		for name, start := range starts {
			t.Run(name, func(t *testing.T) {
				guessing, told := r.again(t), r.again(t)
				guessing.Source["start"] = start
				guessing.refuses(r.database+".orders", "DDL has changed it since", "source.schema_file")
				guessing.delivers(first, 1) // no DDL has touched its table
				guessing.delivers("unswapped", 0)

				guessing.Source["schema_file"] = schema
				guessing.command("position", "set", start, "--yes")
				guessing.CatchUp()
				guessing.delivers("unswapped", 1)

				told.Source["start"], told.Source["schema_file"] = start, schema
				told.finish(earlier, noteOf("accounts", 1))
			})
		}
	})
}

func TestBinlogFilesWithNoServer(t *testing.T) {
	each(t, withGTIDs(), func(t *testing.T, f flavour) {
		server := f.start(t)
		write := func(t *testing.T) (r *rig, schema string) {
			r = newRig(t, server.MySQL).toFile()
			schema = r.schemaFile()
			r.rotate() // the file does not have the CREATE TABLE
			r.sql.Exec("INSERT INTO orders VALUES (1, 2, 'unswapped'); " + swapColumns)
			r.fromFiles(server.DataDir)
			return r, schema
		}
		t.Run("with neither", func(t *testing.T) {
			r, _ := write(t)
			r.refuses(r.database+".orders", "source.schema_file")
		})
		t.Run("with a schema file", func(t *testing.T) {
			r, schema := write(t)
			r.Source["schema_file"] = schema
			r.CatchUp()
			r.finish() // the second run repeats nothing
		})
		t.Run("with full metadata", func(t *testing.T) {
			if f.version == harness.MySQL57 {
				t.Skip("MySQL 5.7 has no row metadata")
			}
			server.Connect(t, "").Exec("SET GLOBAL binlog_row_metadata = FULL")
			r, _ := write(t)
			r.finish()
		})
	})
}

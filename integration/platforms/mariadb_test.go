package platforms_test

import (
	"bytes"
	"path/filepath"
	"slices"
	"testing"

	"github.com/millrace-cdc/millrace/integration/harness"
	"github.com/millrace-cdc/millrace/sinks"
)

// The expected rows are those that the server logged for the same statements under FULL.
func TestFullNoDupGivesWholeRows(t *testing.T) {
	t.Parallel()
	dir, err := filepath.Abs("testdata/full-nodup")
	must(t, err)
	for name, masks := range map[string][]harness.Keys{"plain": {}, "masked": {{"columns": []string{"*.t.secret"}, "with": "hash", "secret": "sixteen letters."}}} {
		t.Run(name, func(t *testing.T) {
			s := harness.NewStream(t, &harness.MySQL{})
			s.Source["url"], s.Source["start"], s.Source["mask_columns"] = "file://"+dir, "earliest", masks
			s.ToFile()
			s.CatchUp()
			rows, messages := map[string][]string{}, s.Dumped()
			for _, c := range changesIn(t, messages) {
				rows[c.Source.DB] = append(rows[c.Source.DB], c.String())
			}
			if full, noDup := rows["image_full"], rows["image_nodup"]; len(full) == 0 || !slices.Equal(full, noDup) {
				t.Errorf("FULL gives\n%q\nand FULL_NODUP\n%q", full, noDup)
			}
			if shown := bytes.Contains(bytes.Join(messages, nil), []byte("hunter2")); shown != (len(masks) == 0) {
				t.Errorf("the secret is shown: %t", shown)
			}
		})
	}
}

func TestABinlogInsideInnoDBIsRefusedByName(t *testing.T) {
	t.Parallel()
	s := harness.NewStream(t, withVariable(t, anyShared(t), "binlog_storage_engine", "default_storage_engine"), "none.*")
	mentions(t, findings(t, s, sinks.LevelError, "binlog"), "remove binlog_storage_engine")
	mentions(t, stops(t, s), "binlog_storage_engine is set")
}

func TestATableVersionedByTransactionIsNamed(t *testing.T) {
	t.Parallel()
	server := harness.StartMySQL(t, harness.MariaDB, harness.MySQLOptions{}).MySQL // a statement could stop other tests' streams
	database := server.NewDatabase(t)
	db, s := server.Connect(t, database), harness.NewStream(t, server, database+".*")
	s.ToFile()
	db.Exec(`CREATE TABLE t (id INT PRIMARY KEY);
		CREATE TABLE by_trx (id INT PRIMARY KEY, s BIGINT UNSIGNED AS ROW START, e BIGINT UNSIGNED AS ROW END,
			PERIOD FOR SYSTEM_TIME (s, e)) WITH SYSTEM VERSIONING`)
	mentions(t, findings(t, s, sinks.LevelError, "tables"), "by_trx", "versioned by transaction id")
	s.CatchUp()
	db.Exec("INSERT INTO by_trx (id) VALUES (1); INSERT INTO t VALUES (1)")
	mentions(t, stops(t, s), "by_trx", "versioned by transaction id", "source.exclude_tables")
	s.Source["exclude_tables"] = []string{database + ".by_trx"}
	s.CatchUp()
	expectDumped(t, s, `c null {"id":1}`)
}

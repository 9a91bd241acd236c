package schema

import (
	"reflect"
	"testing"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

// The integration tests have the statements that a shared server can run.
func TestRowsOfStatementsThatLogNone(t *testing.T) {
	server := Server{MariaDB: true, Version: 110400}
	for sql, want := range map[string]Rows{
		"ALTER TABLE t DISCARD TABLESPACE":                                           {},
		"ALTER TABLE t IMPORT TABLESPACE":                                            replaced,
		"ALTER TABLE t IMPORT PARTITION p0, p1 TABLESPACE":                           replaced,
		"ALTER TABLE t UNION = (a, b)":                                               replaced,
		"ALTER TABLE t ENGINE = BLACKHOLE":                                           {Removed: true},
		"ALTER TABLE t ALGORITHM = INPLACE, DROP PARTITION IF EXISTS p0":             {Removed: true},
		"ALTER TABLE t REORGANIZE PARTITION p0 INTO (PARTITION p0 VALUES IN (1))":    {Removed: true},
		"ALTER TABLE t CONVERT TABLE u TO PARTITION p9 VALUES LESS THAN (9)":         {Added: true},
		"ALTER TABLE t ADD PARTITION (PARTITION p9 VALUES LESS THAN (9))":            {},
		"ALTER TABLE t ADD IF NOT EXISTS a INT DEFAULT 1, ADD c INT DEFAULT (a + 1)": {Filled: []string{"c"}},
		"ALTER TABLE t RENAME COLUMN a TO b, RENAME COLUMN b TO a":                   {Filled: []string{"b", "a"}},
		"ALTER TABLE t NONSENSE":                                                     replaced,
	} {
		tracker := NewTracker(server, nil)
		if err := tracker.Define(change.TableName{Database: "d", Name: "t"}, "CREATE TABLE t (id INT PRIMARY KEY, a INT, b INT)"); err != nil {
			t.Fatal(err)
		}
		if got := tracker.Apply(Parse(server, Query{SQL: []byte(sql), Database: "d"})).Changes[0].Rows; !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, want %+v", sql, got, want)
		}
	}
}

package oracle

import (
	"cmp"
	"strconv"
	"strings"
	"testing"

	"github.com/millrace-cdc/millrace/integration/harness"
)

// The oracle must accept a correct stream, written out here, and detect each way of corrupting it.
func TestOracle(t *testing.T) {
	recorder := NewRecorder(t, harness.SharedMySQL(t, harness.MySQL84))
	script := recorder.NewScript(t)
	for _, sql := range []string{
		"CREATE TABLE t (id INT PRIMARY KEY, f FLOAT, d DECIMAL(4,2) ZEROFILL, b BINARY(2), j JSON)",
		`INSERT INTO t VALUES (1, 0.1, 1.5, 'a', '{"a": 1e2, "b": null}'), (2, NULL, NULL, NULL, 'null')`,
		"DELETE FROM t WHERE id = 2",
	} {
		if err := script.Step(sql, false); err != nil {
			t.Fatal(err)
		}
	}
	const (
		ddl    = `- {"op":"ddl","sql":"CREATE TABLE t",SOURCE}` + "\n"
		first  = `{"id":1} {"op":"c","after":{"id":1,"f":0.1,"d":"1.50","b":"YQA=","j":"{\"b\":null,\"a\":100}"},SOURCE}` + "\n"
		second = `{"id":2} {"op":"c","after":{"id":2,"f":null,"d":null,"b":null,"j":"null"},SOURCE}` + "\n"
		gone   = `{"id":2} {"op":"d","before":{"id":2,"f":null,"d":null,"b":null,"j":"null"},SOURCE}` + "\n"
		right  = "MARK\n" + ddl + "MARK\n" + first + second + "MARK\n" + gone + "MARK\n"
	)
	check := func(text string) error {
		var records []Record
		marks := 0
		for line := range strings.Lines(text) {
			database := script.Database
			if line == "MARK\n" {
				line, database = `- {"op":"c","after":{"mark":`+strconv.Itoa(marks)+`},SOURCE}`, recorder.prefix
				marks++
			}
			source := `"source":{"db":"` + database + `","table":"t","seq":` + strconv.Itoa(len(records)) + `}`
			key, value, _ := strings.Cut(strings.Replace(line, "SOURCE", source, 1), " ")
			records = append(records, Record{Key: []byte(key), Value: []byte(value), Keyed: true})
		}
		stream, err := recorder.Split(records)
		return cmp.Or(err, script.Check(stream))
	}
	if err := check(right); err != nil {
		t.Fatalf("the right stream: %v", err)
	}

	for name, c := range map[string]struct{ old, new, complaint string }{
		"lost row":          {first, "", "lacks 1 rows"},
		"repeated row":      {second, second + second, "no row left"},
		"lost delete":       {gone, "", "no row left"},
		"lost DDL":          {ddl, "", "no DDL message"},
		"repeated DDL":      {ddl, ddl + ddl, "two DDL messages"},
		"cut short":         {gone + "MARK\n", gone, "3 of 4 marks"},
		"widened float":     {"0.1,", "0.10000000149011612,", "column f"},
		"lost scale":        {"1.50", "1.5", "column d"},
		"lost padding":      {"YQA=", "YQ==", "column b"},
		"SQL null for JSON": {`"j":"null"`, `"j":null`, "column j"},
		"quoted number":     {`"id":1,`, `"id":"1",`, "column id"},
		"column order":      {`"f":null,"d":null`, `"d":null,"f":null`, "has columns"},
		"absent column":     {`"f":null,`, "", "has columns"},
		"wrong key":         {`{"id":1} `, `{"id":3} `, "record's key"},
		"wrong before":      {`"before":{"id":2,"f":null`, `"before":{"id":2,"f":1`, "before image"},
		"falling seq":       {`"null"},SOURCE`, `"null"},"source":{"seq":1}`, "seq 1 follows"},
	} {
		if err := check(strings.Replace(right, c.old, c.new, 1)); err == nil || !strings.Contains(err.Error(), c.complaint) {
			t.Errorf("%s: got %v, want a complaint about %q", name, err, c.complaint)
		}
	}
}

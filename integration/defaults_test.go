package integration_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/millrace-cdc/millrace/integration/harness"
)

// spellings has, for some types, defaults as people write them. Each server refuses a few.
var spellings = []struct{ types, defaults string }{
	{"VARBINARY(4)|BINARY(4)", `0xCAFE|x'00FF'|'é'|_latin1'é'|b'11111111'|'?'|12|''`},
	{"VARCHAR(4) CHARSET utf8mb4|CHAR(4) CHARSET utf8mb4", `'🍎é'|'a      '|1.50|007|.5|1e2|-0|0xC3A9|'?'`},
	{"VARCHAR(4) CHARSET latin1|VARCHAR(4) CHARSET utf16", `'é'|0xE9|N'é'|_utf8mb4 0xC3A9`},
	{"TIMESTAMP|TIMESTAMP(2)", `'1970-01-01 08:00:01'|'2021-7-1'|'2020-12-31 23:59:59.996'|210701120000|'2020-01-01 00:00:00+05:00'|0`},
	{"DATETIME|DATETIME(4)|DATE", `'20-1-2'|'70/1/2 3'|'200102'|10102|691231235959|'20200102T030405'|'2020.01.02 03.04.05'|` +
		`'2020-02-28 23:59:59.99995'|20200102030405.5|'0999-01-01'|TIMESTAMP '2020-1-2 3:4:5'|'2020-01-01 00:00:00-05:00'|'0000-00-00'`},
	{"TIME|TIME(1)", `'1 2:3'|'-1:2:3.55'|1234.56|'12'|'838:59:59'|-10203|'2 03'|'23:59:59.96'|'2020-01-02 03:04:05'|'-00:00:00.01'`},
	{"FLOAT|DOUBLE", `1.2345678|16777217|0.12345678901234567|'1e20'|1e-7|0x10|-0.5`},
	{"INT|BIGINT|DECIMAL(6,1)", `2.5|'-2.55'|25e-1|' 7'|'+7'|-0.01|TRUE|b'101'|'1e2'`},
	{"YEAR", `0|'0'|'00'|'0000'|69.6|'5'|2155`},
	{"BIT(9)|BIT(1)", `1|'1'|b'0'|0x0101`},
	{"ENUM('a','B')|SET('a','B')", `'b'|'A '|'b,a'|0x61`},
	{"UUID|INET6|TEXT", `'123E4567E89B12D3A456426655440000'|'0:0:0:0:0:0:0:A'`},
}

// sessions are settings that change what a default's text means.
var sessions = []string{
	"time_zone = '+08:00'",
	"time_zone = SYSTEM",
	"time_zone = '-03:30', character_set_connection = latin1",
	"sql_mode = 'TIME_TRUNCATE_FRACTIONAL'",
	"sql_mode = 'TIME_ROUND_FRACTIONAL'",
}

// One stream sees the DDL and one starts after it, at empty tables. In the schemas
// of both, each default must be the value that the server puts into a row.
func TestSchemaDefaultsAreWhatTheServerStores(t *testing.T) {
	harness.EachMySQL(t, func(t *testing.T, server *harness.MySQL) {
		database := server.NewDatabase(t)
		start := func() *harness.Stream {
			stream := harness.NewStream(t, server, database+".*")
			sink := stream.ToFile()
			sink["format"], sink["operations"], sink["debezium"] = "debezium-json", []string{"insert"}, harness.Keys{"value_schema": true}
			stream.CatchUp()
			return stream
		}
		before := start()
		definitions, tables := createDefaults(t, server, database)
		after := start()
		sql := server.Connect(t, database)
		for _, table := range tables {
			sql.Exec("SET sql_mode = ''; INSERT INTO " + table + " () VALUES ()")
		}
		for name, stream := range map[string]*harness.Stream{"from DDL": before, "from the server": after} {
			stream.CatchUp()
			messages := stream.Dumped()
			if len(messages) != len(tables) || len(definitions) < 100 {
				t.Fatalf("%s: %d rows of %d tables with %d columns", name, len(messages), len(tables), len(definitions))
			}
			for _, message := range messages {
				checkDefaults(t, name, message, definitions)
			}
		}
	})
}

// createDefaults makes a table for each session that the server allows, and returns what
// each column is. The first has every spelling, and the others a random part.
func createDefaults(t *testing.T, server *harness.MySQL, database string) (definitions map[string]string, tables []string) {
	definitions = map[string]string{}
	random := rand.New(rand.NewPCG(*randomSeed, 0))
	for n, session := range sessions {
		sql := server.Connect(t, database)
		sql.Exec("SET sql_mode = ''")
		if sql.Try("SET "+session) != nil {
			continue
		}
		var columns []string
		for _, spelling := range spellings {
			for kind := range strings.SplitSeq(spelling.types, "|") {
				for literal := range strings.SplitSeq(spelling.defaults, "|") {
					definition := kind + []string{" NULL", " NOT NULL"}[random.IntN(2)] + " DEFAULT " + literal
					if n > 0 && !strings.Contains(kind, "TIME") && random.IntN(3) > 0 ||
						sql.Try("CREATE TEMPORARY TABLE trial (c "+definition+") ENGINE=MyISAM; DROP TEMPORARY TABLE trial") != nil {
						continue
					}
					name := fmt.Sprint("c", len(definitions))
					definitions[name], columns = definition+" under "+session, append(columns, name+" "+definition)
				}
			}
		}
		tables = append(tables, fmt.Sprint("t", n))
		sql.Exec(fmt.Sprintf("CREATE TABLE t%d (%s)", n, strings.Join(columns, ", ")))
	}
	return definitions, tables
}

func checkDefaults(t *testing.T, stream string, message []byte, definitions map[string]string) {
	type schema struct {
		Field   string
		Default json.RawMessage
		Fields  []schema
	}
	var m struct {
		Schema  schema
		Payload struct{ After map[string]json.RawMessage }
	}
	if err := json.Unmarshal(message, &m); err != nil {
		t.Fatal(err)
	}
	for _, field := range m.Schema.Fields[1].Fields {
		value := m.Payload.After[field.Field]
		if string(field.Default) != string(value) && (field.Default != nil || string(value) != "null") {
			t.Errorf("%s: %s has the default %s and the value %s", stream, definitions[field.Field], field.Default, value)
		}
	}
}

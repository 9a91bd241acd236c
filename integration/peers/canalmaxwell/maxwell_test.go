package canalmaxwell_test

import (
	"encoding/json"
	"regexp"
	"testing"

	"github.com/millrace-cdc/millrace/integration/harness"
)

var maxwellDifferences = []difference{
	{"definitions lack the table's character set", `/(def|old)/charset: "\w+" \| -$|#order: database,charset,table,primary-key,columns \| database,table,primary-key,columns$`},
	{"definitions are as the server has them", `^(binary-trailing-zeros|charset-per-column-chinese|convert-to-charset|float-double-edges) \w+ /(def|old)/columns/\d/(type|charset): |^keys by_price /def/columns/1/signed: `},
	{"only statements on captured tables are sent", ` message: \w+ database-(create|alter|drop \D+IF EXISTS).* \| -$`},
	{"BINARY keeps its zero bytes", `^(binary-trailing-zeros token|convert-to-charset stamp|keys by_binary) (key|/primary_key/0|/(data|old)/[kcv]): .* \| .*A=*"`},
	{"Maxwell keeps 32 bits of a BIT", `^bit-widths mask /(data|old)/b(33|64): `},
	{"Java 17 prints more digits than needed", `: 9.9999999E14 \| 1.0E15$`},
	{"JSON is as the server prints it", `^json-(opaque-values receipt /(data|old)/j|scalars-and-empty pref /(data|old)/must)`},
	{"Maxwell wraps TIME round the clock", `^time-negative-fraction lap /(data|old)/t\d: ".*" \| "(-|\d{3}:|2[4-9]:|[3-9]\d:)`},
	{"Maxwell alters dates that no calendar has", `^zero-and-invalid-dates parish /(data|old)/\w+: ".*" \| "\d{4}-(00-|\d\d-00|02-3|04-31)`},
	{"Maxwell decodes text with Java's tables", `^(charset-gb18030 glyph /data/c: "︐|(charset-per-column-chinese|latin1-is-cp1252) \w+ /data/\w: ".*\x{FFFD})`},
	{"Maxwell rounds coordinates", `^keys shapes /data/g: .*\(0.3 3\).* \| .*\(0.30000000000000004 3\)`},
	{"a unique key stands in for a primary key", `^keys by_unique key: `},
	{"Maxwell keeps backquotes doubled", "^odd-identifiers .*(tick``?tock|``é``)"},
	{"Maxwell reads DDL as UTF-8", `^ddl-in-client-charset caf\x{FFFD} message: `},
	{"columns stay in table order", `^row-image-minimal form /data#order: `},
}

func compareMaxwell(t *testing.T, r recording) {
	topics := r.replay(t, map[string]harness.Keys{
		"usual": {"format": "maxwell"},
		"all": {"format": "maxwell", "maxwell": harness.Keys{
			"key_format": "array", "output_binlog_position": true, "output_server_id": true, "output_thread_id": true,
			"output_primary_keys": true, "output_primary_key_columns": true, "output_nulls": false, "output_commit_info": false,
		}},
	})
	captures := r.captures(t, "maxwell")
	stopped := stoppedIn(t, captures, "charset-utf16-utf32", "ddl-ansi-quotes", "ddl-comments", "ddl-in-client-charset",
		"enum-odd-labels", "odd-identifiers", "routines-views-grants", "type-synonyms", "xa-commit", "xa-rollback")
	var theirs, ours []message
	for options, records := range topics {
		for _, c := range captures {
			if c.Failure == "" {
				theirs = append(theirs, readMaxwell(t, options, c.Keys[options], []byte(c.Values[options])))
			}
		}
		for _, record := range records {
			ours = append(ours, readMaxwell(t, options, string(record.Key), record.Value))
		}
	}
	compare(t, theirs, ours, stopped, maxwellDifferences)
}

var randomUUID = regexp.MustCompile(`[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}`)

// readMaxwell keeps the key whole, because its bytes matter.
func readMaxwell(t *testing.T, options, key string, value []byte) message {
	t.Helper()
	var head struct{ Database, Table, Type, SQL string }
	must(t, json.Unmarshal(value, &head))
	m := message{head.Database, head.Table, options + " " + head.Type + " " + head.SQL, map[string]string{}}
	m.fields["key"] = randomUUID.ReplaceAllString(key, "UUID")
	flatten(t, m.fields, "", value)
	return m
}

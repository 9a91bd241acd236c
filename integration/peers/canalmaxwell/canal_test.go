package canalmaxwell_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/millrace-cdc/millrace/integration/harness"
)

var canalDifferences = []difference{
	{"Canal reads all text as UTF-8", `^(charset-\S+|convert-to-charset|drop-and-recreate|geometry-srid|latin1-is-cp1252|type-synonyms) \w+ ` + canalValue + `: (".*\x{FFFD}|"[Aa]?\\x0[01]|"[€é]")`},
	{"BINARY keeps its zero bytes", canalValue + `: ".*" \| ".*\\x00"$`},
	{"a binary character set makes a binary type", `^(binary-trailing-zeros|convert-to-charset) \w+ (/sqlType/\w|image\d/\w/2): "?(1|2005)"? \| "?2004"?$`},
	{"mysqlType is as the server prints it", `^(binary-trailing-zeros|bit-widths|convert-to-charset|enum-\S+|float-double-edges|tinyint1-not-boolean|type-synonyms) \w+ (/mysqlType/\w+|image\d/\w+/10): `},
	{"Canal's sqlType is that of a message's last row", ` /sqlType/\w+: (-6|5|4|-5|3|-7|2004|12|1111) \| (-6|5|4|-5|3|-7|2004|12|1111)$`},
	{"Java 17 prints more digits than needed", `: "9.9999999E14" \| "1.0E15"$`},
	{"JSON is as the server prints it", `^json-(opaque-values|scalars-and-empty) \w+ ` + canalValue + `: `},
	{"Canal keeps backquotes doubled", "^odd-identifiers .*(tick``?tock|``é``)"},
	{"a MINIMAL update has its key", `^row-image-minimal form (/pkNames|/\w+#order: .* \| id,|(/\w+/id|image2/id/\d+): - )`},
	{"XA is sent when committed", `^xa-rollback |^xa-commit  value/3: |^  message: .*XA (COMMIT|ROLLBACK)`},
	{"only statements on captured tables are sent", ` message: \D*((CREATE|ALTER) DATABASE|DROP DATABASE IF EXISTS|CREATE USER|DROP /\*!40005 TEMPORARY|RENAME TABLE job_view).* \| -$`},
	{"the original SQL of rows is not sent", `^ diary message: (flat QUERY|statement) (INSERT|UPDATE) .* \| -$`},
	{"Canal cannot parse or classify some DDL", ` message: .*(CREATE TABLE ("order"|alias_zoo)|REMOVE PARTITIONING)`},
	{"an ALTER that renames is a RENAME", `^rename-table-swap (parked (header/(8|9|11)|value/2): |\w+ message: .*ADD KEY \(n\), RENAME TO)`},
}

// canalValue matches the path of a column's value in either format.
const canalValue = `(/(data|old)/\w+|image\d/\w+/8)`

// asCanal are the options under which Millrace behaves like the recorded Canal.
var asCanal = harness.Keys{
	"time_zone": canalZone, "short_decimals": true, "null_keys": true, "key_change": "update", "transaction_entries": true,
}

func compareCanal(t *testing.T, r recording) {
	topics := r.replay(t, map[string]harness.Keys{
		"flat":   {"format": "canal-json", "canal": asCanal},
		"packet": {"format": "canal-protobuf", "canal": asCanal},
	})
	var theirs, ours []message
	captures := r.captures(t, "canal")
	var theirPackets, ourPackets [][]byte
	for _, c := range captures {
		if c.Flat != "" {
			theirs = append(theirs, readFlat(t, []byte(c.Flat))...)
		}
		theirPackets = append(theirPackets, c.Packet)
	}
	for _, record := range topics["flat"] {
		ours = append(ours, readFlat(t, record.Value)...)
	}
	for _, record := range topics["packet"] {
		ourPackets = append(ourPackets, record.Value)
	}
	for _, record := range append(topics["flat"], topics["packet"]...) {
		if record.Key != nil {
			t.Fatalf("a record has the key %s", record.Key)
		}
	}
	theirs, ours = append(theirs, readPackets(t, theirPackets)...), append(ours, readPackets(t, ourPackets)...)
	compare(t, theirs, ours, stoppedIn(t, captures, "ddl-ansi-quotes", "odd-identifiers"), canalDifferences)
}

// readFlat returns a message for each row, with what Canal would say of that row alone.
func readFlat(t *testing.T, value []byte) []message {
	t.Helper()
	var flat struct {
		Database, Table, Type, SQL string
		Data, Old                  []json.RawMessage
	}
	must(t, json.Unmarshal(value, &flat))
	shared := map[string]string{}
	flatten(t, shared, "", value)
	shared["/id"], shared["/ts"] = anyNumber(shared["/id"]), anyNumber(shared["/ts"])
	for path, text := range shared {
		if strings.HasPrefix(path, "/data/") || strings.HasPrefix(path, "/old/") {
			delete(shared, path)
		} else if strings.HasPrefix(path, "/mysqlType/") {
			shared[path] = plainType(text)
		}
	}
	whole := message{flat.Database, flat.Table, "flat " + flat.Type + " " + flat.SQL, shared}
	if flat.Data == nil {
		return []message{whole}
	}
	var rows []message
	for i, data := range flat.Data {
		m := whole
		m.fields = maps.Clone(shared)
		flatten(t, m.fields, "/data", data)
		if flat.Old != nil {
			old := map[string]string{}
			flatten(t, old, "", flat.Old[i])
			for column, text := range old { // Canal adds the columns that earlier rows changed.
				if strings.HasPrefix(column, "/") && (i == 0 || text != m.fields["/data"+column]) {
					m.fields["/old"+column] = text
				}
			}
		}
		rows = append(rows, m)
	}
	return rows
}

func anyNumber(text string) string {
	if _, err := strconv.ParseUint(text, 10, 64); err != nil {
		return text
	}
	return "a number"
}

var displayWidth = regexp.MustCompile(`(int|year)\(\d+\)`)

// plainType drops what differs between a type as DDL spells it and as the server does.
func plainType(text string) string { return displayWidth.ReplaceAllString(strings.ToLower(text), "$1") }

// wire is a protobuf message read with no schema, so that presence shows: the
// values of each field number, a varint as its decimal digits.
type wire map[protowire.Number][]string

func readWire(t *testing.T, text string) wire {
	t.Helper()
	w := wire{}
	for rest := []byte(text); len(rest) > 0; {
		number, kind, size := protowire.ConsumeField(rest)
		must(t, protowire.ParseError(size))
		value := rest[protowire.SizeTag(number):size]
		if kind == protowire.VarintType {
			n, _ := protowire.ConsumeVarint(value)
			w[number] = append(w[number], strconv.FormatInt(int64(n), 10))
		} else {
			content, _ := protowire.ConsumeString(value)
			w[number] = append(w[number], content)
		}
		rest = rest[size:]
	}
	return w
}

// take removes a field and returns its values.
func (w wire) take(number protowire.Number) []string {
	defer delete(w, number)
	return w[number]
}

func (w wire) one(number protowire.Number) string { return strings.Join(w[number], "") }

func (w wire) store(fields map[string]string, path string) {
	for number, values := range w {
		fields[fmt.Sprintf("%s/%d", path, number)] = strings.Trim(fmt.Sprintf("%q", values), "[]")
	}
}

// readPackets returns a message for each row and statement, and for the begin and end of each
// transaction that has rows. Those are attributed to the rows' database.
func readPackets(t *testing.T, packets [][]byte) (messages []message) {
	t.Helper()
	var begin *message
	var inside string // the database of the transaction's last row
	for _, data := range packets {
		packet := readWire(t, string(data))
		batch := readWire(t, strings.Join(packet.take(5), ""))
		entries := batch.take(2)
		batch[1] = []string{anyNumber(batch.one(1))}
		for _, entry := range entries {
			for _, m := range readEntry(t, readWire(t, entry)) {
				packet.store(m.fields, "packet")
				batch.store(m.fields, "batch")
				switch {
				case m.kind == "begin":
					begin, inside = &m, ""
					continue
				case m.kind == "end" && inside == "":
					begin = nil
					continue
				case m.kind == "end":
					m.database, inside = inside, ""
				case strings.HasPrefix(m.kind, "row"):
					inside = m.database
					if begin != nil {
						begin.database = inside
						messages, begin = append(messages, *begin), nil
					}
				}
				messages = append(messages, m)
			}
		}
	}
	return messages
}

func readEntry(t *testing.T, entry wire) []message {
	t.Helper()
	header, value := readWire(t, strings.Join(entry.take(1), "")), readWire(t, strings.Join(entry.take(3), ""))
	whole := message{database: header.one(8), table: header.one(9), fields: map[string]string{}}
	var rows []string
	switch entry.one(2) {
	case "1":
		whole.kind = "begin"
	case "3":
		whole.kind = "end"
	default:
		whole.kind, rows = "statement "+value.one(11), value.take(12)
	}
	if whole.kind == "begin" || whole.kind == "end" { // Millrace does not know these events' positions.
		header[3], header[6], header[10] = []string{anyNumber(header.one(3))}, []string{anyNumber(header.one(6))}, []string{anyNumber(header.one(10))}
	}
	for _, text := range header.take(12) {
		pair := readWire(t, text)
		whole.fields["header/"+pair.one(1)] = strings.Replace(pair.one(2), strconv.Itoa(len(rows)), "the rows", 1)
	}
	entry.store(whole.fields, "entry")
	header.store(whole.fields, "header")
	value.store(whole.fields, "value")
	if rows == nil {
		return []message{whole}
	}
	var messages []message
	for _, text := range rows {
		m := message{whole.database, whole.table, "row " + value.one(2), maps.Clone(whole.fields)}
		for image, columns := range readWire(t, text) {
			for _, text := range columns {
				column := readWire(t, text)
				column[10] = []string{plainType(column.one(10))}
				column.store(m.fields, fmt.Sprintf("image%d/%s", image, column.one(3)))
			}
		}
		messages = append(messages, m)
	}
	return messages
}

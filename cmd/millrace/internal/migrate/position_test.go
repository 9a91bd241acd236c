package migrate

import (
	"strings"
	"testing"
)

func expectStart(t *testing.T, file, got string, err error, want string) {
	t.Helper()
	if text, wanted := strings.CutPrefix(want, "error: "); wanted && (err == nil || !strings.Contains(err.Error(), text)) || !wanted && got != want {
		t.Errorf("%q: got %q, %v; want %s", file, got, err, want)
	}
}

func TestDebeziumStart(t *testing.T) {
	const key, old = `["c",{"server":"app"}]`, `{"file":"b.000001","pos":4}`
	rest := func(offset string) string {
		return `{"offsets":[{"partition":{"server":"app"},"offset":{` + offset + `}}]}`
	}
	for file, want := range map[string]string{
		rest(`"file":"b.000003","pos":800,"row":1,"event":2`):                              "b.000003:800 events=2 rows=1",
		rest(`"file":"b.000003","pos":"800"`):                                              "b.000003:800 events=0",
		rest(`"file":"b.000003","pos":800,"snapshot":"INITIAL","snapshot_completed":true`): "b.000003:800 events=0",
		rest(`"file":"b.000003","pos":800,"snapshot":"INITIAL"`):                           "error: unfinished",
		rest(`"file":"b.000003","pos":800,"snapshot":true`):                                "error: unfinished",
		rest(`"file":"b.000003","pos":800,"incremental_snapshot_collections":"[]"`):        "error: unfinished",
		rest(`"file":"b.000003"`):                                                          "error: not a binlog position",
		rest(`"file":"b.000003","pos":-1`):                                                 "error: unexpected structure",
		rest(`"file":"latest","pos":4`):                                                    "error: not a binlog position",
		"// note\n" + rest(`"file":"b.000003","pos":800`):                                  "error: give the valid JSON",
		`{"offsets":[]}`: "error: no offset",

		key + "\t" + old + "\r\n" + key + `:{"file":"b.000002","pos":9}` + "\n" + `["d",{"server":"app"}]` + old + "\n% Reached end": "b.000002:9 events=0",
		`{"schema":null,"payload":` + key + "}\t" + `{"schema":null,"payload":` + old + "}":                                          "b.000001:4 events=0",
		key + "\t" + old + "\n" + key + "\tnull":        "error: no offset",
		key + "\t" + old + "\n" + key + "\t" + old[:20]: "error: not valid JSON",
		key + "\t" + old + "\n" + key[:18]:              "error: give the valid JSON",
		old:                                             "error: give the valid JSON",
	} {
		got, err := debeziumStart([]byte(file), "c", "app")
		expectStart(t, file, got, err, want)
	}
}

// The file is one that Kafka Connect 4.4 wrote for Debezium 3.7.1.
func TestStandaloneOffsets(t *testing.T) {
	const name = "cutover_ic7eegghxh"
	file := []byte(read(t, "debezium/standalone.offsets"))
	got, err := debeziumStart(file, name, name)
	expectStart(t, "the whole file", got, err, "binlog.000001:229267 events=2 rows=13")
	for length := range file {
		if got, err := debeziumStart(file[:length], name, name); err == nil {
			t.Errorf("its first %d bytes give %s", length, got)
		}
	}
}

func TestCanalStart(t *testing.T) {
	client := func(position string) string { return `{"cursor":{"postion":{` + position + `}}}` } //nolint:misspell // as Canal spells it
	const uuid = "3e11fa47-71ca-11e1-9e33-c80aa9429562"
	for clients, want := range map[string]string{
		client(`"journalName":"b.1000000","position":4`) + "," + client(`"journalName":"b.999999","position":9`): "b.999999:9 events=1",
		client(`"journalName":"b.000001","position":9,"gtid":"` + uuid + `:5-9"`):                                "b.000001:9 events=1",
		client(`"gtid":"` + uuid + `:1-9"`):                                                                      uuid + ":1-9",
		client(`"gtid":"earliest"`):                                                                              "error: neither",
		client(`"journalName":"b.000001"`):                                                                       "error: not a binlog position",
		client(`"timestamp":1700000000000`):                                                                      "error: no cursor",
		`{"clientIdentity":{}}`:                                                                                  "error: no cursor",
	} {
		got, err := canalStart([]byte(`{"clientDatas":[` + clients + `]}`))
		expectStart(t, clients, got, err, want)
	}
}

func TestPositionOutlivesADifference(t *testing.T) {
	result, err := Debezium(save(t, "c", debezium.base+"snapshot.mode=initial_only"), "", "testdata/debezium/offsets.json")
	if err != nil || len(result.Differences) != 1 || loaded(t, result).Source.Start != "binlog.000003:800 events=2 rows=1" {
		t.Errorf("%v\n%s", err, result.YAML)
	}
}

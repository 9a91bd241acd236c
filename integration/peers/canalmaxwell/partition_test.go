package canalmaxwell_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/millrace-cdc/millrace/integration/harness"
)

// rowsOf names each row of a Canal or Maxwell message by its table and values.
func rowsOf(t *testing.T, value string) (rows []string) {
	t.Helper()
	var m struct {
		Database, Table string
		Data            json.RawMessage
	}
	must(t, json.Unmarshal([]byte(value), &m))
	var images []json.RawMessage
	if json.Unmarshal(m.Data, &images) != nil && m.Data != nil {
		images = append(images, m.Data)
	}
	for _, image := range images {
		fields := map[string]string{}
		flatten(t, fields, "", image)
		rows = append(rows, fmt.Sprint(m.Database, ".", m.Table, " ", fields))
	}
	return rows
}

// TestRecordedPartitions expects each row that a peer and Millrace spell alike on
// the partition that the peer's own partitioner chose.
func TestRecordedPartitions(t *testing.T) {
	r := unpack(t)
	theirs := map[string]map[string]int32{} // by row, then by rule
	for _, c := range r.captures(t, "canal") {
		for i, partitions := range c.Rows {
			theirs["canal-json "+rowsOf(t, c.Flat)[i]] = partitions
		}
	}
	for _, c := range r.captures(t, "maxwell") {
		if len(c.Partitions) > 0 {
			theirs["maxwell "+rowsOf(t, c.Values["usual"])[0]] = c.Partitions
		}
	}

	byColumns := func(partitioner, fallback string) harness.Keys {
		return harness.Keys{"partitioner": partitioner, "partition_columns": []string{"v", "id"}, "partition_fallback": fallback}
	}
	rules := map[string]harness.Keys{
		"primary_key/database": {"partitioner": "canal"},
		"primary_key/bare":     {"partitioner": "canal-no-database"},
		"table/database":       {"partitioner": "canal", "partition_by": "table"},
		"column/database":      byColumns("canal", "database"),
		"database/default":     {"partitioner": "maxwell"},
		"table/default":        {"partitioner": "maxwell", "partition_by": "table"},
		"primary_key/default":  {"partitioner": "maxwell", "partition_by": "key"},
		"primary_key/murmur3":  {"partitioner": "maxwell-murmur3", "partition_by": "key"},
		"column/default":       byColumns("maxwell", "table"),
	}
	sinks := map[string]harness.Keys{}
	for rule, keys := range rules {
		keys["format"], keys["partitions"], keys["ddl"] = "maxwell", partitionCount, "none"
		if strings.HasPrefix(keys["partitioner"].(string), "canal") {
			keys["format"], keys["canal"] = "canal-json", asCanal
		}
		sinks[strings.ReplaceAll(rule, "/", "-")] = keys
	}
	topics := r.replay(t, sinks)

	for _, rule := range slices.Sorted(maps.Keys(rules)) {
		records, compared := topics[strings.ReplaceAll(rule, "/", "-")], 0
		for _, record := range records {
			row := fmt.Sprint(rules[rule]["format"], " ", rowsOf(t, string(record.Value))[0])
			if want, found := theirs[row][rule]; found {
				compared++
				if record.Partition != want {
					t.Errorf("%s: %.200s is on partition %d, want %d", rule, row, record.Partition, want)
				}
			}
		}
		t.Logf("%s: %d of %d rows compared", rule, compared, len(records))
		if compared <= len(records)/2 {
			t.Errorf("%s: too few rows were compared", rule)
		}
	}
}

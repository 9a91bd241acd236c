//go:build peers

package peers_test

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/millrace-cdc/millrace/integration/harness"
	"github.com/millrace-cdc/millrace/integration/peers"
)

// A conversion is one key or value on its way through JsonConverter.
type conversion struct {
	text           []byte
	schemas, isKey bool
	// replacesNull is replace.null.with.default, which is on by default.
	replacesNull bool
}

// TestJsonConverterReadsEveryMessage has Kafka Connect's converter read the odd messages,
// and those of all SQL cases. It must hand a sink the payload's values and no others.
func TestJsonConverterReadsEveryMessage(t *testing.T) {
	classPath := peers.ClassPath(t, "org.apache.kafka:connect-json:4.4.0", "org.apache.kafka:connect-api:4.4.0")
	harness.EachMySQL(t, func(t *testing.T, server *harness.MySQL) {
		var conversions []conversion
		for _, schemas := range []bool{true, false} {
			for _, record := range oddMessages(t, server, schemas) {
				conversions = append(conversions, conversionsOf(record.Key, record.Value, schemas)...)
			}
		}
		convert(t, classPath, conversions)
	})
	t.Run("cases", func(t *testing.T) {
		mode := debeziumMode{name: "cases", allCases: true, ours: harness.Keys{
			"key_schema": true, "value_schema": true, "time_mode": "connect", "bigint_unsigned_mode": "precise", "truncates": true,
		}}
		var conversions []conversion
		for _, r := range mode.replay(t, debeziumRecording, harness.Keys{"format": "debezium-json"}) {
			conversions = append(conversions, conversionsOf(bytesOrNil(r.Key), bytesOrNil(r.Value), true)...)
		}
		convert(t, classPath, conversions)
	})
}

func bytesOrNil(text *string) []byte {
	if text == nil {
		return nil
	}
	return []byte(*text)
}

func conversionsOf(key, value []byte, schemas bool) (conversions []conversion) {
	if key != nil {
		conversions = append(conversions, conversion{text: key, schemas: schemas, isKey: true, replacesNull: true})
	}
	if value != nil {
		conversions = append(conversions,
			conversion{text: value, schemas: schemas}, conversion{text: value, schemas: schemas, replacesNull: true})
	}
	return conversions
}

func convert(t *testing.T, classPath string, conversions []conversion) {
	t.Helper()
	var lines []string
	for _, c := range conversions {
		lines = append(lines, fmt.Sprint(c.schemas, c.replacesNull, " ", base64.StdEncoding.EncodeToString(c.text)))
	}
	output := runReader(t, classPath, "ReadConnectJson.java", lines)
	if len(output) != len(lines) {
		t.Fatalf("%d lines for %d messages", len(output), len(lines))
	}
	for i, c := range conversions {
		var sent, read any
		noError(t, json.Unmarshal(c.text, &sent))
		if c.schemas {
			sent = sent.(map[string]any)["payload"]
		}
		if strings.HasPrefix(output[i], "refused:") {
			t.Errorf("%.200s\n%.300s", output[i], fmt.Sprint(sent))
			continue
		}
		noError(t, json.Unmarshal([]byte(output[i]), &read))
		// One key lacks a column with a default, for which the server stored 3.
		if key, _ := sent.(map[string]any); c.isKey && c.schemas && key["__table"] == "keyed" && key["tenant"] == nil {
			key["tenant"] = 3.0
		}
		if !c.agree(sent, read) {
			t.Errorf("sent %.600s\nread %.600s", fmt.Sprint(sent), fmt.Sprint(read))
		}
	}
}

// agree lets a NULL become the column's default only where the converter is set to do that.
func (c conversion) agree(sent, read any) bool {
	if number, isNumber := sent.(float64); isNumber {
		return read == number || read == float64(float32(number))
	}
	members, isStruct := sent.(map[string]any)
	if !isStruct {
		return sent == nil && c.replacesNull || reflect.DeepEqual(sent, read)
	}
	got, _ := read.(map[string]any)
	for name, member := range members {
		if value, found := got[name]; !found || !c.agree(member, value) {
			return false
		}
	}
	return len(got) == len(members)
}

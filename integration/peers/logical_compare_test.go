package peers_test

import (
	"maps"
	"strconv"
	"testing"

	"github.com/millrace-cdc/millrace/integration/peers"
)

const logicalRecording = "testdata/logical"

// logicalModes are ways to configure ByLogicalTableRouter, by their topic.prefix. Millrace has them from `import debezium`.
var logicalModes = map[string]peers.Properties{
	"plain":   {},
	"schemas": {"key.converter.schemas.enable": "true", "value.converter.schemas.enable": "true"},
	"renamed": {
		"transforms.route.key.field.name": "part", "transforms.route.key.field.regex": `.*order_(\d+)`,
		"transforms.route.key.field.replacement": "no. $1",
	},
	"bare":   {"key.converter.schemas.enable": "true", "value.converter.schemas.enable": "true", "transforms.route.key.enforce.uniqueness": "false"},
	"before": flattening("flat,route"),
	"after":  flattening("route,flat"),
	"all": {
		"key.converter.schemas.enable": "true", "include.schema.changes": "true",
		"transforms.route.topic.regex": `(.+)`, "transforms.route.topic.replacement": "$1.all",
	},
}

func flattening(order string) peers.Properties {
	return peers.Properties{
		"key.converter.schemas.enable": "true", "value.converter.schemas.enable": "true", "transforms": order,
		"transforms.flat.type": "io.debezium.transforms.ExtractNewRecordState", "transforms.flat.delete.tombstone.handling.mode": "rewrite-with-tombstone",
	}
}

func logicalProperties(mode string) peers.Properties {
	properties := peers.Properties{
		"topic.prefix": mode, "database.include.list": "logical", "include.schema.changes": "false",
		"key.converter": jsonConverter, "key.converter.schemas.enable": "false",
		"value.converter": jsonConverter, "value.converter.schemas.enable": "false",
		"topic.creation.default.partitions": strconv.Itoa(debeziumPartitions), "topic.creation.default.replication.factor": "1",
		"transforms": "route", "transforms.route.type": "io.debezium.transforms.ByLogicalTableRouter",
		"transforms.route.topic.regex": `(.*)_\d+`, "transforms.route.topic.replacement": "$1_all",
	}
	maps.Copy(properties, logicalModes[mode])
	return properties
}

// TestLogicalTableRouterRecording compares `import debezium` and topic_rewrites with what
// ByLogicalTableRouter sent for a binlog. It needs no server.
func TestLogicalTableRouterRecording(t *testing.T) {
	compareWithLogicalTableRouter(t, logicalRecording)
}

func compareWithLogicalTableRouter(t *testing.T, recording string) {
	for mode := range logicalModes {
		t.Run(mode, func(t *testing.T) {
			theirs := loadCaptured(t, recording, mode)
			if len(theirs) == 0 {
				t.Fatal("the recording is empty")
			}
			for _, d := range differences(t, theirs, replayImported(t, recording, logicalProperties(mode))) {
				if explain(knownDifferences, d) == nil {
					t.Errorf("%.400s", d)
				}
			}
		})
	}
}

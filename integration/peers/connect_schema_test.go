package peers_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-cdc/millrace/integration/harness"
)

// oddTables has each kind of column that a message can lack, or that can hold what its schema does not allow.
const oddTables = `SET sql_mode = '';
	CREATE TABLE t (id INT PRIMARY KEY, must INT NOT NULL, maybe INT, given INT NOT NULL DEFAULT 5, maybe_given INT DEFAULT 6,
		body MEDIUMTEXT NOT NULL, day DATE NOT NULL, at DATETIME NOT NULL DEFAULT CURRENT_TIMESTAMP, shape POINT,
		span TIME NOT NULL DEFAULT '-01:00:00', price DECIMAL(8,2) NOT NULL DEFAULT 1.5,
		nulled INT NOT NULL DEFAULT 7, hashed INT NOT NULL, fixed DATE NOT NULL,
		raw ENUM('a', X'FF') CHARACTER SET binary DEFAULT 'a', wide VARCHAR(9) CHARACTER SET ucs2);
	CREATE TABLE keyed (tenant INT NOT NULL DEFAULT 3, kind ENUM('a','b') NOT NULL, span TIME NOT NULL, n INT NOT NULL,
		PRIMARY KEY (tenant, kind, span));
	CREATE TABLE keyless (n INT NOT NULL DEFAULT 1, body TEXT NOT NULL);
	INSERT INTO t (id, must, body, span) VALUES (1, 1, 'one', '12:00:00'), (2, 2, 'two', '24:00:00'), (3, 3, 'three', 0)`

const oddChanges = `
	INSERT INTO t (id, maybe_given, day, span, shape, wide)
		VALUES (4, NULL, '0000-00-00', '838:59:59', POINT(1, 2), X'D800');
	INSERT INTO t (id, body) VALUES (5, REPEAT('x', 50000)); UPDATE t SET id = 6 WHERE id = 5; DELETE FROM t WHERE id = 6;
	SET binlog_row_image = NOBLOB;
	INSERT INTO t (id) VALUES (7); UPDATE t SET must = 8, body = 'new' WHERE id = 7; DELETE FROM t WHERE id = 7;
	SET binlog_row_image = MINIMAL;
	INSERT INTO t (id) VALUES (8); UPDATE t SET maybe = 9 WHERE id = 8; UPDATE t SET id = 9 WHERE id = 8; DELETE FROM t WHERE id = 9;
	INSERT INTO keyed (kind, span, n) VALUES ('b', '01:00:00', 1); INSERT INTO keyed (tenant, span) VALUES (4, '-25:00:00');
	INSERT INTO keyless () VALUES (); UPDATE keyless SET n = 2; DELETE FROM keyless;
	SET binlog_row_image = FULL;
	TRUNCATE keyless; ALTER TABLE keyless ADD m INT; RENAME TABLE keyless TO renamed; DROP TABLE renamed;
	SET sql_log_bin = 0; DELETE FROM t WHERE id = 2; SET sql_log_bin = 1`

// oddMessages returns the records of oddChanges and of a repair, from a sink for each shape of message.
func oddMessages(t *testing.T, server *harness.MySQL, schemas bool) []*kgo.Record {
	t.Helper()
	kafka, database := harness.SharedKafka(t), server.NewDatabase(t)
	sql, stream := server.Connect(t, database), harness.NewStream(t, server, database+".*")
	stream.Source["start"] = "snapshot"
	stream.Source["mask_columns"] = []harness.Keys{
		{"columns": []string{database + ".t.nulled"}},
		{"columns": []string{database + ".t.hashed"}, "with": "hash", "secret": "a secret that is long enough"},
		{"columns": []string{database + ".t.fixed"}, "with": "fixed", "value": "***"},
	}
	shapes := map[string]harness.Keys{
		"envelope": {"truncates": true},
		"connect":  {"time_mode": "connect"},
		"flat":     {"flatten": true},
		"rewrite":  {"flatten": true, "flatten_deletes": "rewrite", "add_fields": []string{"op", "snapshot", "transaction.id"}},
	}
	for name, options := range shapes {
		options["key_schema"], options["value_schema"] = schemas, schemas
		stream.AddSink(harness.Keys{
			"type": "kafka", "name": name, "brokers": kafka.Addrs, "topic": "{name}." + name, "partitions": 1, "ddl": "inline",
			"format": "debezium-json", "debezium": options, "key_include": []string{"database", "table"},
			"on_oversize": "omit-columns", "max_record_size": "32KiB", "null_zero_dates": name == "connect",
		})
	}
	sql.Exec(oddTables)
	stream.CatchUp()
	sql.Exec(oddChanges)
	stream.CatchUp()
	running := stream.Start()
	result := stream.Run("verify", database+".t", "--repair", "--sink", "envelope")
	if !strings.Contains(result.Stdout, `extra    {"id":2}`) {
		t.Fatalf("no repair:\n%s%s", result.Stdout, result.Stderr)
	}
	if result := stream.Run("verify", database+".t", "--sink", "envelope"); result.Code != 0 {
		t.Fatalf("after the repair:\n%s%s", result.Stdout, result.Stderr)
	}
	running.Stop()

	var records []*kgo.Record
	for name := range shapes {
		records = append(records, kafka.ReadTopic(t, stream.Name+"."+name)...)
	}
	if !slices.ContainsFunc(records, func(r *kgo.Record) bool {
		return slices.ContainsFunc(r.Headers, func(h kgo.RecordHeader) bool { return h.Key == "__millrace.omitted" })
	}) {
		t.Fatal("no record had columns omitted")
	}
	return records
}

// connectSchema is the schema in a message.
type connectSchema struct {
	Name, Field string
	Optional    bool
	Default     any
	Fields      []connectSchema
	Items       *connectSchema
}

// check checks a payload against the rules that TestJsonConverterReadsEveryMessage tries on the
// real converter. A key may lack a member that has a default.
func (s *connectSchema) check(value any, isKey bool) (err error) {
	if s.Default != nil {
		err = (&connectSchema{Name: s.Name, Field: s.Field + "'s default"}).check(s.Default, isKey)
	}
	switch value := value.(type) {
	case nil:
		if !s.Optional {
			return fmt.Errorf("%s is null and required", s.Field)
		}
	case float64:
		if s.Name == "org.apache.kafka.connect.data.Time" && (value < 0 || value > 24*60*60*1000) {
			return fmt.Errorf("%s is no time of day", s.Field)
		}
	case []any:
		for _, item := range value {
			err = errors.Join(err, s.Items.check(item, isKey))
		}
	case map[string]any:
		left := maps.Clone(value)
		for _, field := range s.Fields {
			if member, found := left[field.Field]; found {
				err = errors.Join(err, field.check(member, isKey))
			} else if !isKey || field.Default == nil {
				return fmt.Errorf("%s is absent", field.Field)
			}
			delete(left, field.Field)
		}
		if len(left) > 0 {
			return fmt.Errorf("the schema lacks %v", left)
		}
	}
	return err
}

func TestEveryMessageFitsItsSchema(t *testing.T) {
	harness.EachMySQL(t, func(t *testing.T, server *harness.MySQL) {
		for _, record := range oddMessages(t, server, true) {
			for i, text := range [][]byte{record.Key, record.Value} {
				if text == nil {
					continue
				}
				var message struct {
					Schema  connectSchema
					Payload any
				}
				noError(t, json.Unmarshal(text, &message))
				if err := message.Schema.check(message.Payload, i == 0); err != nil {
					t.Errorf("%s, offset %d: %v: %.300s", record.Topic, record.Offset, err, fmt.Sprint(message.Payload))
				}
			}
		}
	})
}

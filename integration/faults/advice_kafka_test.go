package faults_test

import (
	"fmt"
	"os"
	"testing"

	"github.com/millrace-cdc/millrace/integration/harness"
)

func (r *rig) stateTopic() string { return "_millrace." + r.Name + ".kafka" }

func TestDeletedStateTopicIsRestored(t *testing.T) {
	eachShared(t, func(t *testing.T, server *harness.MySQL) {
		r := newRig(t, server).toKafka(harness.SharedKafka(t))
		r.CatchUp()
		r.mark()
		r.CatchUp()
		r.deleteTopic(r.stateTopic())
		r.mark()
		r.sql.Exec("CREATE INDEX by_version ON orders (version)") // so that the current definitions would be wrong
		r.refuses(r.stateTopic(), "millrace position restore")

		mentions(t, r.command("position", "restore"), "skips nothing", "REPEATS", "Nothing was changed")
		r.refuses("millrace position restore")
		r.command("position", "restore", "--yes")
		r.mark()
		r.finish()
		if result := r.Run("position", "restore", "--yes"); result.Code != 1 {
			t.Errorf("a second restore gave %+v", result)
		}
	})
}

func TestDeletedTopicIsAcceptedAndFilledAgain(t *testing.T) {
	t.Parallel()
	r := newRig(t, anyShared(t)).toKafka(harness.SharedKafka(t))
	r.CatchUp()
	r.mark()
	r.CatchUp()
	r.deleteTopic(r.Name)
	r.refuses("has lost records", "accept_lost_topics")

	r.sink["accept_lost_topics"] = []string{r.Name}
	r.command("snapshot", r.database+".*")
	r.CatchUp()
	delete(r.sink, "accept_lost_topics")
	process := r.run()
	if r.verify() > 0 {
		t.Error("the topic does not equal the tables")
	}
	stops(t, process)
}

func TestTopicOfADroppedTableMayBeDeleted(t *testing.T) {
	t.Parallel()
	r := newRig(t, anyShared(t)).toKafka(harness.SharedKafka(t))
	r.sink["routes"] = []harness.Keys{{"tables": []string{"*.old*"}, "topic": "{name}.{table}"}}
	r.CatchUp()
	r.sql.Exec("CREATE TABLE old1 (id INT); CREATE TABLE old2 (id INT); INSERT INTO old1 VALUES (1); INSERT INTO old2 VALUES (1); DROP TABLE old1")
	r.CatchUp()
	r.deleteTopic(r.Name + ".old1")
	r.deleteTopic(r.Name + ".old2")
	r.refuses(r.Name + ".old2 has lost records")

	r.sql.Exec("DROP TABLE old2") // which the stream has not read yet
	r.mark()
	r.finish()
}

func TestTopicOfATableThatTheUserCannotSeeMayNotBeDeleted(t *testing.T) {
	t.Parallel()
	r := newRig(t, anyShared(t)).toKafka(harness.SharedKafka(t))
	user := r.asPlainUser(r.server)
	t.Cleanup(func() { r.sql.Exec("SET sql_log_bin = 0; DROP USER " + user) })
	r.sink["topic"] = "{name}.{table}"
	r.CatchUp()
	r.mark()
	r.CatchUp()
	r.sql.Exec(fmt.Sprintf("SET sql_log_bin = 0; REVOKE ALL, GRANT OPTION FROM %[1]s; "+
		"GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO %[1]s; SET sql_log_bin = 1", user))
	r.deleteTopic(r.Name + ".accounts")
	r.refuses(r.Name + ".accounts has lost records")
	mentions(t, r.checkText(), r.Name+".accounts has lost records")

	r.sql.Exec("DROP TABLE accounts, orders")
	r.CatchUp()
}

func TestMistypedTopicConfigIsNoOutage(t *testing.T) {
	t.Parallel()
	r := newRig(t, anyShared(t)).toKafka(harness.SharedKafka(t))
	r.sink["topic_config"] = harness.Keys{"retension.ms": "86400000"}
	r.CatchUp()
	r.mark()
	r.refuses("retension.ms", "correct topic_config")
	if _, err := os.Stat(r.fallbackDir()); err == nil {
		t.Error("the fallback was used")
	}
	r.sink["topic_config"] = harness.Keys{"retention.ms": "86400000"}
	r.finish()
}

func TestFallbackUnderOtherMasksIsWarnedOf(t *testing.T) {
	t.Parallel()
	r := newRig(t, anyShared(t))
	link := r.toKafkaByLink()
	process := r.run()
	link.cut()
	r.awaitInDump(process, r.fallbackDir(), r.mark())
	stops(t, process)
	link.mend()

	r.Source["mask_columns"] = []harness.Keys{{"columns": []string{"*.*.note"}, "with": "fixed", "value": "hidden"}}
	process = r.run()
	stops(t, process)
	mentions(t, process.Log(), "encoded with different masks")
}

package security

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/millrace-cdc/millrace/integration/harness"
	"github.com/millrace-cdc/millrace/sinks"
)

func TestSecuredKafka(t *testing.T) {
	t.Parallel()
	certificates := harness.NewCertificates(t)
	kafka := harness.StartSecuredKafka(t, certificates)
	// Other tests' writes would leave a stopped stream behind, where verify waits for it,
	// and make a running one commit, which raises its epoch.
	server := harness.StartMySQL(t, harness.MySQL84, harness.MySQLOptions{}).MySQL
	admin := kadm.NewClient(kafka.Client(t))
	_, err := admin.AlterUserSCRAMs(t.Context(), nil, []kadm.UpsertSCRAM{
		{User: "short", Mechanism: kadm.ScramSha256, Iterations: 4096, Password: secret},
		{User: "long", Mechanism: kadm.ScramSha512, Iterations: 4096, Password: secret},
	})
	must(t, err)
	database := server.NewDatabase(t)
	sql := server.Connect(t, database)
	sql.Exec("CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1)")
	newStream := func(t *testing.T, sasl keys) (*harness.Stream, keys) {
		s := harness.NewStream(t, server, database+".*")
		s.Source["start"] = "snapshot"
		sink := s.AddSink(keys{"type": "kafka", "brokers": kafka.SASL, "tls": keys{"ca_file": certificates.CA}, "sasl": sasl, "send_timeout": "1m"})
		if sasl == nil {
			sink["brokers"], sink["tls"] = kafka.TLS, keys{"ca_file": certificates.CA, "cert_file": certificates.Client, "key_file": certificates.Client}
		}
		return s, sink
	}
	expectRows := func(t *testing.T, s *harness.Stream, want int) {
		t.Helper()
		run(t, s, 0, "run", "--until", "caught-up", "--log-level", "debug")
		if got := len(kafka.ReadTopic(t, s.Name+"."+database+".t")); got != want {
			t.Errorf("the topic has %d rows, want %d", got, want)
		}
	}
	plain := keys{"mechanism": "PLAIN", "username": "plain", "password": harness.PlainPassword}

	t.Run("printed ACLs are exactly enough, and check changes nothing", func(t *testing.T) {
		s, _ := newStream(t, plain)
		expect(t, check(t, s, 1), sinks.LevelError, "acls", "--allow-principal User:plain")
		list := acls(t, printed(t, s, "acls"))
		setACLs(t, admin, true, list...)
		for _, acl := range list {
			setACLs(t, admin, false, acl)
			expect(t, check(t, s, 1), sinks.LevelError, "acls", "kafka-acls.sh")
			setACLs(t, admin, true, acl)
		}
		check(t, s, 0)
		if topics, err := admin.ListTopicsWithInternal(t.Context()); err != nil || len(topics) > 0 {
			t.Errorf("check has created %v (%v)", topics.Names(), err)
		}
		expectRows(t, s, 1)
		run(t, s, 0, "snapshot", database+".t")
		expectRows(t, s, 2)
		if said := run(t, s, 1, "verify").Stderr; !strings.Contains(said, "need the ACL Read") {
			t.Errorf("verify says %s", said)
		}

		process := s.Start()
		deliver := func(statement string, want int) {
			sql.Exec(statement)
			harness.Eventually(t, "the change", func() bool {
				return !process.Running() || len(kafka.ReadTopic(t, s.Name+"."+database+".t")) == want
			})
		}
		epoch := func() int16 {
			if harness.KafkaVersion() == harness.Kafka28 {
				return 0 // It cannot be asked. A fenced stream still shows, in its log.
			}
			id := "millrace." + s.Name + ".kafka"
			described, err := admin.DescribeTransactions(t.Context(), id)
			must(t, err)
			transaction, err := described.On(id, nil)
			must(t, cmp.Or(err, transaction.Err))
			return transaction.ProducerEpoch
		}
		deliver("INSERT INTO t VALUES (2)", 3)
		before := epoch()
		check(t, s, 0)
		if after := epoch(); after != before {
			t.Errorf("check has moved the producer's epoch from %d to %d", before, after)
		}
		deliver("DELETE FROM t WHERE id = 2", 4)
		if code := process.Stop(); code != 0 || strings.Contains(process.Log(), "level=ERROR") ||
			strings.Contains(process.Log(), "send failed") {
			t.Errorf("check has disturbed the stream: exit code %d\n%s", code, process.Log())
		}
	})

	for name, sasl := range map[string]keys{
		"client certificate": nil,
		"scram-sha-256":      {"mechanism": "scram-sha-256", "username": "short", "password": secret},
		"scram-sha-512":      {"mechanism": "scram-sha-512", "username": "long", "password_file": write(t, filepath.Join(t.TempDir(), "p"), secret+"\r\n")},
	} {
		t.Run(name+" with topics made beforehand", func(t *testing.T) {
			s, sink := newStream(t, sasl)
			sink["create_topics"] = false
			setACLs(t, admin, true, acls(t, printed(t, s, "acls"))...)
			expect(t, check(t, s, 1), sinks.LevelError, "topics", "create_topics is off")
			createTopics(t, admin, printed(t, s, "topics"))
			check(t, s, 0)
			expectRows(t, s, 1)
		})
	}

	t.Run("a sink is renamed on a new machine, under the printed ACLs", func(t *testing.T) {
		s, sink := newStream(t, plain)
		setACLs(t, admin, true, acls(t, printed(t, s, "acls"))...)
		expectRows(t, s, 1)
		sink["name"], s.Config["state_dir"] = "primary", t.TempDir()
		setACLs(t, admin, true, acls(t, printed(t, s, "acls"))...)
		expect(t, check(t, s, 1), sinks.LevelError, "sinks", "millrace position carry kafka primary")
		run(t, s, 1, "run")
		run(t, s, 0, "position", "carry", "kafka", "primary", "--yes")
		expectRows(t, s, 1) // a fresh start would take the snapshot again
	})

	t.Run("a stream resyncs and verifies itself under the printed ACLs", func(t *testing.T) {
		own := server.NewDatabase(t)
		sql := server.Connect(t, own)
		sql.Exec("CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1)")
		s, _ := newStream(t, plain)
		s.Source["tables"] = own + ".*"
		setACLs(t, admin, true, acls(t, printed(t, s, "acls"))...)
		s.Config["snapshot"], s.Config["verify"] = keys{"resync_after_ddl": true}, keys{"every": "1h", "repair": true}
		expect(t, check(t, s, 1), sinks.LevelError, "acls", "--operation Read")
		setACLs(t, admin, true, acls(t, printed(t, s, "acls"))...)
		s.CatchUp()
		sql.Exec("TRUNCATE t")
		s.CatchUp()
		sql.Exec("SET sql_log_bin = 0; INSERT INTO t VALUES (2)")
		process := s.Start()
		harness.Eventually(t, "the repair", func() bool { return !process.Running() || len(kafka.ReadTopic(t, s.Name+"."+own+".t")) == 3 })
		run(t, s, 0, "verify")
	})

	t.Run("a repair does not wait for an ACL that the stream lacks", func(t *testing.T) {
		own := server.NewDatabase(t)
		sql := server.Connect(t, own)
		sql.Exec("CREATE TABLE t (id INT PRIMARY KEY, code INT NOT NULL); INSERT INTO t VALUES (1, 2)")
		s, sink := newStream(t, plain)
		s.Source["tables"], sink["routes"] = own+".*", []keys{{"tables": own + ".t", "key": "code"}}
		setACLs(t, admin, true, acls(t, printed(t, s, "acls"))...)
		s.CatchUp()
		sql.Exec("SET sql_log_bin = 0; DELETE FROM t")
		read := acls(t, []string{"--allow-principal User:plain --operation Read --topic " + s.Name + "." + own + ".t"})
		setACLs(t, admin, true, read...)
		run(t, s, 1, "verify", "--repair")
		setACLs(t, admin, false, read...)
		s.CatchUp()
		if said := s.Run("snapshot", "status").Stdout; !strings.Contains(said, "need the ACL Read") {
			t.Errorf("snapshot status says %s", said)
		}
	})

	t.Run("topics are not listed for tables that cannot be seen", func(t *testing.T) {
		s, _ := newStream(t, plain)
		s.Source["tables"] = database + ".absent"
		if result := run(t, s, 1, "check", "--print", "topics"); result.Stdout != "" || !strings.Contains(result.Stderr, "sees no captured table") {
			t.Errorf("it printed %s%s", result.Stdout, result.Stderr)
		}
	})

	t.Run("routes and replicas that cannot be had", func(t *testing.T) {
		s, sink := newStream(t, plain)
		sink["replication_factor"] = 3
		sink["routes"] = []keys{{"tables": "other.*", "topic": "elsewhere"}, {"tables": database + ".t", "key": "absent"}}
		setACLs(t, admin, true, acls(t, printed(t, s, "acls"))...)
		found := check(t, s, 1)
		expect(t, found, sinks.LevelWarning, "patterns", "routes[0].tables")
		expect(t, found, sinks.LevelError, "routes", "absent")
		expect(t, found, sinks.LevelError, "topics", "eplication factor") // older brokers capitalise it
	})

	t.Run("a state topic that is not compacted", func(t *testing.T) {
		s, _ := newStream(t, plain)
		setACLs(t, admin, true, acls(t, printed(t, s, "acls"))...)
		createTopics(t, admin, []string{"kafka-topics.sh --partitions 1 --topic _millrace." + s.Name + ".kafka"})
		expect(t, check(t, s, 1), sinks.LevelError, "topics", "cleanup.policy=compact")
		if log := run(t, s, 1, "run").Stderr; !strings.Contains(log, "would delete checkpoints") {
			t.Error(log)
		}
	})

	for advice, spoil := range map[string]keys{
		"the secret under sasl": {"sasl": keys{"mechanism": "plain", "username": "plain", "password": "wrong-" + secret}},
		"set tls.ca_file":       {"tls": keys{"mode": "verify"}},
		"tls.server_name":       {"tls": keys{"ca_file": certificates.CA, "server_name": "other"}},
		"tls.cert_file":         {"brokers": kafka.TLS, "sasl": nil},
	} {
		t.Run(advice, func(t *testing.T) {
			if advice == "tls.cert_file" && harness.KafkaVersion() == harness.Kafka28 {
				t.Skip("this broker garbles its alert, so the client sees only a bad record MAC")
			}
			s, sink := newStream(t, plain)
			maps.Copy(sink, spoil)
			// The client tries until its time is up, and has a cause to name only if the broker answered by then.
			var found sinks.Findings
			for _, sink["send_timeout"] = range []string{"2s", "10s", "1m"} {
				found = check(t, s, 1)
				if strings.Contains(fmt.Sprint(found), advice) {
					break
				}
			}
			expect(t, found, sinks.LevelError, "brokers", advice)
		})
	}
}

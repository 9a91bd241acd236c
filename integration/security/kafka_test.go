package security

import (
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/millrace-cdc/millrace/integration/harness"
	"github.com/millrace-cdc/millrace/sinks"
)

func TestSecuredKafka(t *testing.T) {
	t.Parallel()
	certificates := harness.NewCertificates(t)
	kafka, server := harness.StartSecuredKafka(t, certificates), harness.SharedMySQL(t, harness.MySQL84)
	admin := kadm.NewClient(kafka.Client(t))
	_, err := admin.AlterUserSCRAMs(t.Context(), nil, []kadm.UpsertSCRAM{
		{User: "short", Mechanism: kadm.ScramSha256, Iterations: 4096, Password: secret},
		{User: "long", Mechanism: kadm.ScramSha512, Iterations: 4096, Password: secret},
	})
	must(t, err)
	database := server.NewDatabase(t)
	server.Connect(t, database).Exec("CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1)")
	newStream := func(t *testing.T, sasl keys) (*harness.Stream, keys) {
		s := harness.NewStream(t, server, database+".*")
		s.Source["start"] = "snapshot"
		sink := s.AddSink(keys{"type": "kafka", "brokers": kafka.SASL, "tls": keys{"ca_file": certificates.CA}, "sasl": sasl, "send_timeout": "30s"})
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
		if said := run(t, s, 1, "verify").Stderr; !strings.Contains(said, "needs the ACL Read") {
			t.Errorf("verify says %s", said)
		}

		process := s.Start()
		process.AwaitLog(t, "streaming")
		epochs := func() map[string]int16 {
			described, err := admin.DescribeTransactions(t.Context(), "millrace."+s.Name+".kafka")
			must(t, err)
			found := map[string]int16{}
			for id, transaction := range described {
				must(t, transaction.Err)
				found[id] = transaction.ProducerEpoch
			}
			return found
		}
		process.Pause() // its own commits raise the epoch too
		before := epochs()
		check(t, s, 0)
		if after := epochs(); len(after) != 1 || !reflect.DeepEqual(before, after) {
			t.Errorf("check has moved the producer's epoch from %v to %v", before, after)
		}
		if code := process.Stop(); code != 0 || strings.Contains(process.Log(), "level=ERROR") {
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

	t.Run("topics are not listed for tables that cannot be seen", func(t *testing.T) {
		s, _ := newStream(t, plain)
		s.Source["tables"] = database + ".absent"
		if result := run(t, s, 1, "check", "--print", "topics"); result.Stdout != "" || !strings.Contains(result.Stderr, "sees no table") {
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
		expect(t, found, sinks.LevelError, "topics", "replication factor")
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
			s, sink := newStream(t, plain)
			sink["send_timeout"] = "3s"
			for key, value := range spoil {
				sink[key] = value
			}
			expect(t, check(t, s, 1), sinks.LevelError, "brokers", advice)
		})
	}
}

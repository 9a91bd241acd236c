package security

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/millrace-cdc/millrace/integration/harness"
	"github.com/millrace-cdc/millrace/sinks"
)

func TestSecuredMySQL(t *testing.T) {
	t.Parallel()
	for _, version := range harness.Versions() {
		t.Run(string(version), func(t *testing.T) {
			if version == harness.MySQL57 {
				t.Skip("this build has no TLS 1.2")
			}
			t.Parallel()
			certificates := harness.NewCertificates(t)
			server := harness.StartMySQL(t, version, harness.MySQLOptions{Flags: certificates.MySQLFlags(), NoGTIDs: version == harness.MySQL80})
			root := server.Connect(t, "")
			root.Exec("CREATE DATABASE shop; CREATE TABLE shop.t (id INT PRIMARY KEY); INSERT INTO shop.t VALUES (1);" +
				"CREATE USER cdc IDENTIFIED BY 'p@ss/" + secret + "' REQUIRE X509")
			s := harness.NewStream(t, server.MySQL, "shop.*")
			s.ToFile()
			password := write(t, filepath.Join(t.TempDir(), "password"), "p@ss/"+secret+"\n")
			s.Source["url"], s.Source["password_file"], s.Source["start"] = "mysql://cdc@"+server.Addr, password, "snapshot"

			stranger := harness.NewCertificates(t).Client
			for advice, tls := range map[string]keys{
				"requires TLS":    nil,
				"tls.ca_file":     {"mode": "verify"},
				"tls.server_name": {"ca_file": certificates.CA, "server_name": "other"},
				"tls.cert_file":   {"ca_file": certificates.CA, "cert_file": stranger, "key_file": stranger},
			} {
				s.Source["tls"] = tls
				if !strings.Contains(run(t, s, 1, "run").Stderr, advice) {
					t.Errorf("with %v, the error lacks %q", tls, advice)
				}
			}
			s.Source["tls"] = keys{"ca_file": certificates.CA, "cert_file": certificates.Client, "key_file": certificates.Client}

			found := check(t, s, 1)
			for _, privilege := range []string{"SELECT ON `shop`.*", "REPLICATION SLAVE", "REPLICATION CLIENT"} {
				expect(t, found, sinks.LevelError, "grants", "GRANT "+privilege)
			}
			root.Exec(strings.Join(printed(t, s, "grants"), ""))
			check(t, s, 0)
			s.CatchUp()
			run(t, s, 0, "snapshot", "shop.t")
			s.CatchUp()

			// A rotated password is picked up, and acks travel through TLS.
			variable := "rpl_semi_sync_master"
			if version != harness.MariaDB {
				variable = "rpl_semi_sync_source"
				root.Exec("INSTALL PLUGIN rpl_semi_sync_source SONAME 'semisync_source.so'")
			}
			s.Source["semi_sync"] = true
			expect(t, check(t, s, 1), sinks.LevelError, "semi-sync", variable+"_enabled")
			root.Exec("SET GLOBAL " + variable + "_enabled = ON, GLOBAL " + variable + "_timeout = 120000")
			expect(t, check(t, s, 0), sinks.LevelWarning, "semi-sync", "2 minutes")
			process := s.Start()
			process.AwaitLog(t, "streaming")
			harness.Eventually(t, "the server to know its replica", func() bool {
				return root.Rows("SHOW GLOBAL STATUS LIKE '" + variable + "_clients'")[0][1].String == "1"
			})
			write(t, password, "new-"+secret)
			root.Exec("SET sql_log_bin = 0; ALTER USER cdc IDENTIFIED BY 'new-" + secret + "'; SET sql_log_bin = 1")
			root.Exec("KILL " + root.Value("SELECT MAX(id) FROM information_schema.processlist WHERE command LIKE 'Binlog Dump%'"))
			harness.Eventually(t, "a reconnect", func() bool { return strings.Count(process.Log(), "msg=streaming") > 1 || !process.Running() })
			root.Exec("INSERT INTO shop.t VALUES (2)")
			if acked := root.Rows("SHOW GLOBAL STATUS LIKE '" + variable + "_yes_tx'")[0][1].String; acked != "1" || len(s.Dumped()) != 3 {
				t.Errorf("%s commits were acknowledged and %d rows dumped, want 1 and 3", acked, len(s.Dumped()))
			}
			if code := process.Stop(); code != 0 || strings.Contains(process.Log(), secret) {
				t.Errorf("exit code %d\n%s", code, process.Log())
			}
			run(t, s, 0, "position", "--json")
			expectPrivate(t, s.StateDir)
			expectPrivate(t, s.DumpDir)
		})
	}
}

func expectPrivate(t *testing.T, dir string) {
	t.Helper()
	must(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		must(t, err)
		info, err := entry.Info()
		must(t, err)
		if text, _ := os.ReadFile(path); info.Mode().Perm()&0o077 != 0 || strings.Contains(string(text), secret) {
			t.Errorf("%s has mode %v, or holds a secret", path, info.Mode())
		}
		return nil
	}))
}

func TestCheckOfASource(t *testing.T) {
	t.Parallel()
	for _, version := range harness.Versions() {
		t.Run(string(version), func(t *testing.T) {
			server := harness.StartMySQL(t, version, harness.MySQLOptions{Flags: []string{"--binlog-ignore-db=quiet"}})
			root := server.Connect(t, "")
			root.Exec(`CREATE DATABASE shop; CREATE DATABASE quiet; CREATE TABLE quiet.t (id INT PRIMARY KEY); USE shop;
				CREATE TABLE parent (id INT PRIMARY KEY); CREATE TABLE log (line TEXT);
				CREATE TABLE child (id INT PRIMARY KEY, parent INT, FOREIGN KEY (parent) REFERENCES parent (id) ON DELETE CASCADE);
				SET GLOBAL binlog_format = 'MIXED', GLOBAL binlog_row_image = 'MINIMAL'`)
			if version == harness.MySQL57 {
				root.Exec("SET GLOBAL expire_logs_days = 1")
			} else {
				root.Exec("SET GLOBAL binlog_expire_logs_seconds = 86400")
			}
			s := harness.NewStream(t, server.MySQL, "shop.*", "quiet.*", "shpo.*")
			s.ToFile()
			s.Source["server_id"] = root.Value("SELECT @@server_id")

			file, offset := root.BinlogEnd()
			found := check(t, s, 1)
			if text := run(t, s, 1, "check").Stdout; !strings.Contains(text, "The stream is not ready: 3 errors") {
				t.Error(text)
			}
			_, stateErr := os.Stat(s.StateDir)
			_, dumpErr := os.Stat(s.DumpDir)
			if fileNow, offsetNow := root.BinlogEnd(); fileNow != file || offsetNow != offset || stateErr == nil || dumpErr == nil {
				t.Error("check has written to the server or the disk")
			}
			expect(t, found, sinks.LevelError, "server id", "the server's own")
			expect(t, found, sinks.LevelError, "binlog filters", "quiet.t")
			expect(t, found, sinks.LevelWarning, "patterns", "shpo.*")
			if version != harness.MySQL96 {
				expect(t, found, sinks.LevelWarning, "foreign keys", "make to shop.child")
			}
			for _, fix := range [][]string{
				expect(t, found, sinks.LevelError, "binlog", "MIXED"), expect(t, found, sinks.LevelWarning, "row images", "MINIMAL"),
				expect(t, found, sinks.LevelWarning, "retention", "24 hours"), expect(t, found, sinks.LevelWarning, "keys", "shop.log"),
			} {
				root.Exec(fix[0])
			}
			delete(s.Source, "server_id")
			s.Source["tables"], s.Source["exclude_columns"] = "shop.*", "shop.parent.pasword"
			expect(t, check(t, s, 1), sinks.LevelError, "column rules", "pasword")
			delete(s.Source, "exclude_columns")
			for _, f := range check(t, s, 0) {
				if !strings.Contains("durability, foreign keys, binlog filters, disk", f.Check) {
					t.Errorf("after its fix: %+v", f)
				}
			}

			s.CatchUp()
			check(t, s, 0)
			root.Exec("INSERT INTO parent VALUES (1); FLUSH BINARY LOGS")
			harness.Eventually(t, "the purge", func() bool {
				file, _ := root.BinlogEnd()
				root.Exec("PURGE BINARY LOGS TO ?", file)
				return len(root.Rows("SHOW BINARY LOGS")) == 1
			})
			expect(t, check(t, s, 1), sinks.LevelError, "checkpoint", "position set snapshot")
		})
	}
}

// The server simulates RDS, with a table like Amazon's.
func TestCheckOfAReplicaOnRDS(t *testing.T) {
	t.Parallel()
	server := harness.StartMySQL(t, harness.MySQL84, harness.MySQLOptions{
		Flags: []string{"--log-replica-updates=OFF", "--read-only", "--tls-version="},
	})
	root := server.Connect(t, "mysql")
	root.Exec(`CHANGE REPLICATION SOURCE TO SOURCE_HOST = '127.0.0.1', SOURCE_PORT = 1;
		CREATE USER cdc IDENTIFIED WITH caching_sha2_password BY '` + secret + `'; GRANT ALL ON *.* TO cdc;
		CREATE TABLE rds_configuration (name TEXT, value TEXT); INSERT INTO rds_configuration VALUES ('binlog retention hours', NULL)`)
	s := harness.NewStream(t, server.MySQL)
	s.Source["url"] = "mysql://cdc:" + secret + "@" + server.Addr
	found := check(t, s, 1)
	expect(t, found, sinks.LevelError, "retention", "CALL mysql.rds_set_configuration")
	expect(t, found, sinks.LevelError, "replica", "log_replica_updates = ON")
	root.Exec("UPDATE rds_configuration SET value = '5'")
	expect(t, check(t, s, 1), sinks.LevelWarning, "retention", "5 hours")

	s.Source["tls"] = keys{"mode": "no-verify"}
	if log := run(t, s, 1, "run").Stderr; !strings.Contains(log, "the server has no TLS") {
		t.Error(log)
	}
}

func TestLogsHoldNoPassword(t *testing.T) {
	t.Parallel()
	server := harness.SharedMySQL(t, harness.MySQL84)
	database, user, root := server.NewDatabase(t), harness.Name("cdc"), server.Connect(t, "")
	root.Exec("CREATE TABLE " + database + ".t (id INT PRIMARY KEY); CREATE USER `" + user + "` IDENTIFIED BY '" + secret + "'")
	t.Cleanup(func() { root.Exec("DROP USER `" + user + "`") })
	for _, format := range []string{"text", "json"} {
		s := harness.NewStream(t, server, database+".*")
		s.ToFile()
		s.Source["url"], s.Source["start"] = "mysql://"+user+":"+secret+"@"+server.Addr, "snapshot"
		root.Exec(strings.Join(printed(t, s, "grants"), ""))
		log := run(t, s, 0, "run", "--until", "caught-up", "--log-level", "debug", "--log-format", format).Stderr
		if !strings.Contains(log, server.Addr) {
			t.Errorf("the log does not name the source:\n%s", log)
		}
	}
}

func TestFirstStartWarnsOfATypoInTables(t *testing.T) {
	t.Parallel()
	server := harness.SharedMySQL(t, harness.MySQL84)
	database := server.NewDatabase(t)
	server.Connect(t, database).Exec("CREATE TABLE t (id INT PRIMARY KEY)")
	log := run(t, harness.NewStream(t, server, database+".t", database+".typo"), 0, "run", "--until", "caught-up").Stderr
	if strings.Count(log, "matches no table") != 1 || !strings.Contains(log, "pattern="+database+".typo") {
		t.Error(log)
	}
}

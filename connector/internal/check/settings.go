package check

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/millrace-cdc/millrace/connector/internal/source"
)

func (s *server) checkSettings() {
	is := func(variable string) string { return variable + " is " + s.variables[variable] }
	switch {
	case s.variables["log_bin"] == "ON":
	case s.variables["innodb_read_only"] == "ON":
		s.Fail("binlog", "the server is read-only and has no binlog, like an Aurora reader", "put the writer's endpoint in source.url")
	case s.retention.Platform == source.AmazonRDS:
		s.Fail("binlog", "log_bin is OFF, so there is nothing to stream", "turn on automated backups; on Aurora, set binlog_format to ROW in the cluster's parameter group")
	default:
		s.Fail("binlog", "log_bin is OFF, so there is nothing to stream", s.restartWith("log_bin = binlog"))
	}
	if s.variables["binlog_storage_engine"] != "" {
		s.Fail("binlog", source.ErrEngineBinlog.Error(), s.restartWith("remove binlog_storage_engine"))
	}
	if s.variables["binlog_format"] != "ROW" {
		s.Fail("binlog", is("binlog_format")+", so changes are not logged as rows",
			append(s.set("binlog_format", "ROW"), "then have the applications reconnect")...)
	}
	if s.variables["binlog_checksum"] == "NONE" {
		s.Warn("binlog", "binlog_checksum is NONE, so corrupt events can go undetected", s.set("binlog_checksum", "CRC32")...)
	}
	s.Pass("binlog", "on, in ROW format, with checksums")

	if image := s.variables["binlog_row_image"]; !strings.HasPrefix(image, "FULL") {
		s.Warn("row images", is("binlog_row_image")+", so messages will lack the columns that the binlog leaves out", s.set("binlog_row_image", "FULL")...)
	}
	s.Pass("row images", "full")

	if logs := s.named("binlog_rows_query_log_events", "binlog_annotate_row_events"); s.Queries && logs != "" && s.variables[logs] != "ON" {
		s.Warn("statements", is(logs)+", so include_query finds no statement in the binlog",
			append(s.set(logs, "ON"), "then have the applications reconnect")...)
	}

	if s.variables["sync_binlog"] != "1" {
		s.Warn("durability", is("sync_binlog")+", so a crash of the server's host can roll back changes that were "+
			"already delivered, which stops the stream",
			s.set("sync_binlog", "1")...)
	}

	if !s.info.MariaDB && s.variables["gtid_mode"] != "ON" {
		report := s.Warn
		if s.FailsOver {
			report = s.Fail
		}
		report("gtids", is("gtid_mode")+", so the stream cannot follow a failover to another server",
			s.restartWith("gtid_mode = ON, enforce_gtid_consistency = ON"))
	}
	if s.FailsOver && s.variables["wsrep_on"] == "ON" && s.variables["wsrep_gtid_mode"] == "OFF" {
		s.Fail("gtids", "wsrep_gtid_mode is OFF, so the stream cannot move to another Galera node",
			s.restartWith("wsrep_gtid_mode = ON, log_slave_updates = ON, and one wsrep_gtid_domain_id on all nodes"))
	}
	s.Pass("gtids", "on")
}

// checkReplica detects a replica whose binlog lacks the changes that it replicates.
func (s *server) checkReplica() error {
	r, err := source.ReadReplication(s.conn, s.info, s.Filter.Table)
	if err != nil {
		return err
	}
	logUpdates := s.restartWith(r.LogSetting + " = ON")
	switch {
	case r.Logged:
	case r.Replica && !r.Promoted:
		s.Fail("replica", "the server is a replica and "+r.LogSetting+" is OFF, so its binlog lacks all "+
			"replicated changes", logUpdates)
		return nil
	case s.FailsOver && !r.Hidden:
		s.Warn("replica", r.LogSetting+" is OFF, so while the server is a replica, "+
			"its binlog lacks all replicated changes", logUpdates)
	}
	fix := []string{"check the server's replica status for the cause, and start replication"}
	if r.Promoted {
		fix = append(fix, "or, if it has been promoted, RESET REPLICA ALL (RESET SLAVE ALL on MySQL 5.7 and MariaDB)")
	}
	if r.Filtered {
		fix = []string{logUpdates}
	}
	if r.Hidden {
		privilege := "REPLICATION CLIENT"
		if s.info.MariaDB {
			privilege = "SLAVE MONITOR"
		}
		fix = []string{grant(privilege, "*.*", s.account), "or " + logUpdates}
	}
	for _, warning := range r.Warnings() {
		s.Warn("replica", warning, fix...)
	}
	return nil
}

// firstAnswer tries each spelling of a statement, and returns the result of the first that succeeds.
func (s *server) firstAnswer(statements ...string) (rows [][]string, err error) {
	for _, statement := range statements {
		if rows, err = s.conn.Query(statement); err == nil {
			break
		}
	}
	return rows, err
}

const (
	day = 24 * time.Hour
	// shortRetention is the retention needed to survive an outage over a weekend.
	shortRetention = 3 * day
	rdsRetention   = "CALL mysql.rds_set_configuration('binlog retention hours', 168);"
)

func (s *server) checkRetention() {
	var fix []string
	switch {
	case s.retention.Platform == source.AmazonRDS:
		fix = []string{rdsRetention}
	case s.named("binlog_expire_logs_seconds") == "":
		fix = s.set("expire_logs_days", "7")
	default:
		fix = s.set("binlog_expire_logs_seconds", "604800")
	}
	switch r := s.retention; {
	case r.Platform == source.AliyunRDS:
		s.Warn("retention", "Aliyun purges the binlog by a policy that is not visible through SQL, "+
			"by default after 3 hours",
			"in the console, raise the retention of local logs to 168 hours, and their share of the storage to match")
	case !r.Known:
		s.Warn("retention", "this user cannot see how long RDS keeps the binlog, which by default is minutes",
			"CALL mysql.rds_show_configuration;", rdsRetention)
	case r.Kept == 0:
		s.Fail("retention", "the service purges the binlog as soon as it can, "+
			"so stopping the stream for a few minutes loses changes", fix...)
	case r.Kept == source.Forever:
		s.Pass("retention", "the binlog is kept until someone purges it")
	case r.Kept < shortRetention:
		s.Warn("retention", "the binlog is kept for "+roughly(r.Kept)+"; after a longer stop, "+
			"all tables need a new snapshot", fix...)
	default:
		s.Pass("retention", "the binlog is kept for "+roughly(r.Kept))
	}
}

func roughly(d time.Duration) string {
	switch {
	case d >= 2*day:
		return fmt.Sprintf("%d days", d/day)
	case d >= 2*time.Hour:
		return fmt.Sprintf("%d hours", d/time.Hour)
	case d >= 2*time.Minute:
		return fmt.Sprintf("%d minutes", d/time.Minute)
	}
	return d.String()
}

func (s *server) checkServerID() {
	const fix = "remove source.server_id, so that a random one is used"
	id := strconv.FormatUint(uint64(s.ServerID), 10)
	// The stream does not register as a replica, so a running stream is not in this list.
	replicas, err := s.firstAnswer("SHOW REPLICAS", "SHOW SLAVE HOSTS")
	switch {
	case s.variables["server_id"] == "0":
		s.Fail("server id", "the server's server_id is 0, so it refuses all replicas", s.set("server_id", "1")...)
	case s.ServerID == 0:
		s.Pass("server id", "chosen at random at each start")
	case id == s.variables["server_id"]:
		s.Fail("server id", "source.server_id is "+id+", which is the server's own", fix)
	case slices.ContainsFunc(replicas, func(row []string) bool { return row[0] == id }):
		s.Fail("server id", "source.server_id is "+id+", which a replica also uses: each would disconnect the other", fix)
	case err != nil:
		s.Pass("server id", id+" is not the server's own; this user cannot list the replicas")
	default:
		s.Pass("server id", id+" is neither the server's nor a registered replica's")
	}
}

func (s *server) checkSemiSync() {
	if !s.SemiSync {
		return
	}
	enabled := s.named("rpl_semi_sync_source_enabled", "rpl_semi_sync_master_enabled")
	if s.variables[enabled] != "ON" {
		var fix []string
		if enabled == "" {
			role := "source"
			if s.info.Version < 80026 {
				role = "master"
			}
			enabled = "rpl_semi_sync_" + role + "_enabled"
			fix = []string{fmt.Sprintf("INSTALL PLUGIN rpl_semi_sync_%[1]s SONAME 'semisync_%[1]s.so';", role)}
		}
		s.Fail("semi-sync", "source.semi_sync is true, but semi-sync is off on the server, so commits do not wait", append(fix, s.set(enabled, "ON")...)...)
		return
	}
	prefix := strings.TrimSuffix(enabled, "enabled")
	timeout := time.Duration(min(s.number(prefix+"timeout"), 1<<32)) * time.Millisecond
	s.Warn("semi-sync", fmt.Sprintf("when the stream stops or stalls, commits on the server hang for up to %s and then stop waiting for it", roughly(timeout)),
		"lower "+prefix+"timeout to what the applications can tolerate, or set source.semi_sync: false")
	if s.variables[prefix+"wait_point"] == "AFTER_COMMIT" {
		s.Warn("semi-sync", prefix+"wait_point is AFTER_COMMIT, so other sessions see a commit before the stream "+
			"has stored it",
			s.set(prefix+"wait_point", "AFTER_SYNC")...)
	}
	replicas, _ := s.firstAnswer("SHOW REPLICAS", "SHOW SLAVE HOSTS")
	if count := s.named(prefix+"wait_for_replica_count", prefix+"wait_for_slave_count"); len(replicas) >= max(s.number(count), 1) {
		fix := []string{"set source.semi_sync: false"}
		if count != "" {
			fix = s.set(count, strconv.Itoa(len(replicas)+1))
		}
		s.Warn("semi-sync", "if the server's replicas are semi-synchronous too, "+
			"the stream's acknowledgement can count in place of theirs, and a failover can then lose commits", fix...)
	}
}

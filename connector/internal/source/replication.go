package source

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/millrace-cdc/millrace/connector/internal/mysqlconn"
	"github.com/millrace-cdc/millrace/pipeline"
	"github.com/millrace-cdc/millrace/pipeline/change"
)

// ErrUnloggedReplica means that a server applies changes which its binlog lacks.
var ErrUnloggedReplica = errors.New("the server is a replica that does not log what it replicates")

// Replication describes a server's role as a replica. read_only alone does not show the role: a
// replica can be writable, and a primary read-only. A Galera node logs the other nodes' changes
// whatever its settings, and has no channel for them.
type Replication struct {
	// LogSetting is the server's name for log_replica_updates, and Logged its value.
	LogSetting string
	Logged     bool
	// Replica is true if the server has a source, whether or not replication runs.
	Replica bool
	// Promoted is true if the server is writable, and that every channel is stopped.
	Promoted bool
	// Filtered is true if the server does not log replicated changes, and has a channel whose
	// filters pass no captured table. The other fields ignore such a channel.
	Filtered bool
	// Hidden is true if the user may not list the replication channels. Replica is then true only
	// while an applier runs.
	Hidden bool
	// Stopped describes each channel that receives or applies nothing.
	Stopped []string

	// applied is MariaDB's gtid_slave_pos.
	applied string
	// executed lists each channel's executed position.
	executed string
	// running is true if some channel receives or applies changes.
	running bool
	// accountable is true for MySQL with GTIDs, where gtid_purged includes everything applied
	// without logging.
	accountable bool
}

// ReadReplication queries the server. MariaDB 10.5.9 and later require SLAVE MONITOR for that.
// Streaming does not need the privilege, so without it the result is only less complete.
func ReadReplication(c *mysqlconn.Conn, server pipeline.Server, captures func(change.TableName) bool) (r Replication, err error) {
	settings, err := c.Variables(append([]string{"log_replica_updates", "log_slave_updates", "gtid_slave_pos", "wsrep_on", "gtid_mode", "read_only"},
		replicaFilterNames...)...)
	if err != nil {
		return r, err
	}
	r.LogSetting = "log_replica_updates"
	if settings[r.LogSetting] == "" {
		r.LogSetting = "log_slave_updates"
	}
	r.Logged = settings[r.LogSetting] != "OFF"
	if settings["wsrep_on"] != "ON" { // Galera shares it between nodes
		r.applied = settings["gtid_slave_pos"]
	}
	r.accountable = settings["gtid_mode"] == "ON"

	tables := sync.OnceValues(func() ([]change.TableName, error) { return Tables(c) })
	spares := func(filter replicaFilter) (bool, error) {
		if r.Logged || filter == (replicaFilter{}) {
			return false, nil
		}
		names, err := tables()
		return !slices.ContainsFunc(names, func(name change.TableName) bool { return captures(name) && filter.passes(name) }), err
	}
	channels, err := c.QueryByName(statusQuery(server))
	if err != nil && !mysqlconn.IsLost(err) {
		r.Hidden = true
		running, err := c.Query("SHOW GLOBAL STATUS LIKE 'Slaves_running'")
		if err != nil {
			return r, err
		}
		r.Filtered, err = spares(readReplicaFilter(settings))
		r.Replica = !r.Filtered && len(running) > 0 && running[0][1] != "0"
		r.running = r.Replica
		return r, err
	}
	for _, channel := range channels {
		host := cmp.Or(channel["Source_Host"], channel["Master_Host"])
		if host == "" || strings.HasPrefix(channel["Channel_Name"], "group_replication_") {
			continue
		}
		if spared, err := spares(readReplicaFilter(channel)); err != nil {
			return r, err
		} else if spared {
			r.Filtered = true
			continue
		}
		r.Replica = true
		applier := cmp.Or(channel["Replica_SQL_Running"], channel["Slave_SQL_Running"])
		receiver := cmp.Or(channel["Replica_IO_Running"], channel["Slave_IO_Running"])
		r.running = r.running || applier != "No" || receiver != "No"
		r.executed += fmt.Sprintln(host, cmp.Or(channel["Relay_Source_Log_File"], channel["Relay_Master_Log_File"]),
			cmp.Or(channel["Exec_Source_Log_Pos"], channel["Exec_Master_Log_Pos"]))
		if stopped := describeStop(channel); stopped != "" {
			r.Stopped = append(r.Stopped, stopped)
		}
	}
	r.Promoted = r.Replica && !r.running && settings["read_only"] == "OFF"
	return r, err
}

// describeStop is empty for a channel that receives and applies. It omits error messages, which can
// hold row values.
func describeStop(channel map[string]string) string {
	host := cmp.Or(channel["Source_Host"], channel["Master_Host"])
	switch {
	case cmp.Or(channel["Replica_SQL_Running"], channel["Slave_SQL_Running"]) != "Yes":
		return fmt.Sprintf("its applier for %s is stopped (error %s)", host, channel["Last_SQL_Errno"])
	case cmp.Or(channel["Replica_IO_Running"], channel["Slave_IO_Running"]) != "Yes":
		return fmt.Sprintf("it is not connected to %s (error %s)", host, channel["Last_IO_Errno"])
	}
	return ""
}

func statusQuery(server pipeline.Server) string {
	switch {
	case server.MariaDB:
		return "SHOW ALL SLAVES STATUS"
	case server.Version < 80022:
		return "SHOW SLAVE STATUS"
	}
	return "SHOW REPLICA STATUS"
}

// check rejects a replica whose binlog lacks the changes that it applies. A stopped replica is
// rejected too, because it may have run since the checkpoint, unless it has been promoted.
func (r Replication) check() error {
	if r.Logged || !r.Replica || r.Promoted {
		return nil
	}
	return r.unlogged()
}

// checkPromoted rejects a promoted replica that may have applied, without logging them,
// transactions that the stream has not passed. If that cannot be determined, Warnings reports it.
func (s *Server) checkPromoted(passed change.GTIDSet) error {
	if s.replication.Logged || !s.replication.Promoted || !s.replication.provable() {
		return nil
	}
	err := s.checkNotPurged(passed)
	if errors.Is(err, ErrPurged) {
		return s.replication.unlogged()
	}
	return err
}

// provable reports whether gtid_purged shows if the stream has missed a replicated change to a
// captured table.
func (r Replication) provable() bool { return r.accountable && !r.Filtered }

// appliedSince reports whether the server replicates, or may have replicated since last was read.
func (r Replication) appliedSince(last Replication) bool {
	return r.running || !r.Filtered && !last.Filtered && r.applied != last.applied || r.Replica && r.executed != last.executed
}

func (r Replication) unlogged() error {
	return fmt.Errorf("%w: restart it with %s = ON, or stream from its primary; if it has been promoted, "+
		"run RESET REPLICA ALL (RESET SLAVE ALL on MySQL 5.7 and MariaDB); if it replicates no captured table, "+
		"declare that with a replication filter. If it has applied changes since the stream began, send those with %s",
		ErrUnloggedReplica, r.LogSetting, copyAdvice)
}

// Warnings lists the ways in which the stream may be missing changes of the server's sources.
func (r Replication) Warnings() (warnings []string) {
	if r.Hidden && !r.Logged {
		warnings = append(warnings, r.LogSetting+" is OFF and the user may not check whether the server is a "+
			"replica; if it is one, its binlog lacks all that it replicates")
	}
	if r.Promoted && !r.Logged && !r.provable() {
		warnings = append(warnings, r.LogSetting+" is OFF and the server is assumed to be a promoted replica; "+
			"if it has replicated since the stream began, its binlog lacks those changes")
	}
	if r.Filtered {
		warnings = append(warnings, r.LogSetting+" is OFF, and the server is accepted because its replication "+
			"filters pass no captured table; its binlog lacks all replicated changes")
	}
	for _, stopped := range r.Stopped {
		warnings = append(warnings, "the server is a replica and "+stopped+", so its source's changes do not reach the stream")
	}
	return warnings
}

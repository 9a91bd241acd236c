package source

import (
	"strconv"
	"strings"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

// Lineage describes where a server's transactions come from.
type Lineage struct {
	identity string
	// executed is MySQL's gtid_executed.
	executed change.GTIDSet
	// origins holds, on MariaDB, the last sequence number of each DOMAIN-SERVER pair in the
	// server's history.
	origins map[string]uint64
	// machine is MariaDB's host and port, since its identity is only its server_id.
	machine string
	// follows is true if the server replicates, or may replicate, from another.
	follows bool
}

// Lineage reads the server's lineage. known is false for a server without GTIDs.
func (s *Server) Lineage() (l Lineage, known bool, err error) {
	settings, err := s.conn.Variables("gtid_binlog_state", "gtid_slave_pos", "group_replication_group_name", "hostname", "port")
	if err != nil || !s.info.GTIDs {
		return l, false, err
	}
	l = Lineage{identity: s.info.Identity, origins: map[string]uint64{}}
	l.follows = s.replication.Replica || s.galera != noGalera || settings["group_replication_group_name"] != ""
	if !s.info.MariaDB {
		l.executed, err = s.gtidSet("@@global.gtid_executed")
		return l, err == nil, err
	}
	l.machine = settings["hostname"] + ":" + settings["port"]
	for gtid := range strings.SplitSeq(settings["gtid_binlog_state"]+","+settings["gtid_slave_pos"], ",") {
		if end := strings.LastIndexByte(gtid, '-'); end > 0 {
			origin := strings.TrimSpace(gtid[:end])
			number, _ := strconv.ParseUint(strings.TrimSpace(gtid[end+1:]), 10, 64) // the server printed it, so it parses
			l.origins[origin] = max(l.origins[origin], number)
		}
	}
	return l, true, nil
}

// Unrelated reports whether two servers have no transaction in common, and never will. MariaDB
// servers with the same server_id generate the same GTIDs, and cannot replicate from each other.
func (l Lineage) Unrelated(other Lineage) bool {
	switch {
	case l.identity == other.identity:
		return l.machine != other.machine && !l.follows && !other.follows
	case l.isEmpty() && (l.follows || other.isEmpty()), other.isEmpty() && other.follows:
		return false
	}
	for origin := range l.origins {
		if other.origins[origin] > 0 {
			return false
		}
	}
	return l.executed.Intersection(other.executed).IsZero()
}

// Forked reports whether each of two servers has transactions that the other lacks and will not
// get, as when both were restored from the same backup.
func (l Lineage) Forked(other Lineage) bool {
	return l.identity != other.identity && !l.follows && !other.follows && l.exceeds(other) && other.exceeds(l)
}

func (l Lineage) isEmpty() bool { return l.executed.IsZero() && len(l.origins) == 0 }

func (l Lineage) exceeds(other Lineage) bool {
	for origin, last := range l.origins {
		if last > other.origins[origin] {
			return true
		}
	}
	return !other.executed.ContainsAll(l.executed)
}

package source

import (
	"strconv"
	"strings"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

// Lineage is what a server shows of where its transactions come from.
type Lineage struct {
	identity string
	// executed is MySQL's gtid_executed.
	executed change.GTIDSet
	// origins has, on MariaDB, the last number of each DOMAIN-SERVER whose transactions it has.
	origins map[string]uint64
	// machine is MariaDB's host and port, since its identity is only its server_id.
	machine string
	// follows says that the server gets, or may get, the transactions of another.
	follows bool
}

// Lineage reports false for a server that has no GTIDs.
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
			number, _ := strconv.ParseUint(strings.TrimSpace(gtid[end+1:]), 10, 64) // the server's own spelling
			l.origins[origin] = max(l.origins[origin], number)
		}
	}
	return l, true, nil
}

// Unrelated reports whether two servers have no transaction in common, and will get none.
// MariaDB servers with one server_id number their transactions alike, and cannot replicate.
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

// Forked reports whether each of two servers has transactions that the other lacks and
// will not get, as when both were made from one backup.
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

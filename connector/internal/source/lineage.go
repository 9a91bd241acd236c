package source

import (
	"slices"
	"strings"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

// Lineage is what a server shows of where its transactions come from.
type Lineage struct {
	identity string
	mariaDB  bool
	// executed is MySQL's gtid_executed, or MariaDB's gtid_binlog_pos.
	executed change.GTIDSet
	// origins has DOMAIN-SERVER for each MariaDB server whose transactions this one has.
	origins []string
	// follows says that the server gets, or may get, the transactions of another.
	follows bool
}

// Lineage reports false for a server that has no GTIDs, or no transaction yet.
func (s *Server) Lineage() (l Lineage, known bool, err error) {
	settings, err := s.conn.Variables("gtid_binlog_state", "gtid_slave_pos", "group_replication_group_name")
	if err != nil || !s.info.GTIDs {
		return l, false, err
	}
	l = Lineage{identity: s.info.Identity, mariaDB: s.info.MariaDB}
	l.follows = s.replication.Replica || s.replication.Hidden || s.galera != noGalera || settings["group_replication_group_name"] != ""
	if !l.mariaDB {
		l.executed, err = s.gtidSet("@@global.gtid_executed")
		return l, !l.executed.IsZero(), err
	}
	for gtid := range strings.SplitSeq(settings["gtid_binlog_state"]+","+settings["gtid_slave_pos"], ",") {
		if end := strings.LastIndexByte(gtid, '-'); end > 0 {
			l.origins = append(l.origins, strings.TrimSpace(gtid[:end]))
		}
	}
	return l, l.origins != nil, nil
}

// Unrelated reports whether two servers have no transaction in common.
func (l Lineage) Unrelated(other Lineage) bool {
	if l.mariaDB || other.mariaDB {
		return !slices.ContainsFunc(l.origins, func(origin string) bool { return slices.Contains(other.origins, origin) })
	}
	return l.executed.Intersection(other.executed).IsZero()
}

// Forked reports whether each of two MySQL servers has transactions that the other lacks
// and will not get, as when both were made from one backup.
func (l Lineage) Forked(other Lineage) bool {
	return l.identity != other.identity && !l.follows && !other.follows &&
		!l.executed.ContainsAll(other.executed) && !other.executed.ContainsAll(l.executed)
}

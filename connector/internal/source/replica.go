package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/millrace-cdc/millrace/connector/internal/mysqlconn"
	"github.com/millrace-cdc/millrace/pipeline/backoff"
	"github.com/millrace-cdc/millrace/pipeline/change"
)

// ErrUnfitReplica means that a server's rows cannot be matched to a position in the source's binlog.
var ErrUnfitReplica = errors.New("the server cannot be used as a replica of the source")

func unfit(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrUnfitReplica, fmt.Sprintf(format, args...))
}

// A Replica is a server from which tables are read instead of the source.
//
// A row read from the replica is the source's row at some moment between two points. The first
// point is any that the replica had passed before the SELECT, according to ReplicaState.Has. The
// second is what End returns for a Look after the SELECT. Both Looks must use the SELECT's
// connection, because one address may lead to several servers. GTIDs identify each transaction, so
// an applier that commits out of order needs no special care.
type Replica struct {
	source *Server
	dialer mysqlconn.Dialer
	// placed is true once a MariaDB source has recognised the replica's position in its binlog.
	placed atomic.Bool
}

// Replica returns a Replica without connecting. It logs in with the same settings as the source.
func (s *Server) Replica(address mysqlconn.Address) *Replica {
	return &Replica{source: s, dialer: s.options.Dialer(address)}
}

func (r *Replica) String() string { return r.dialer.Address.String() }

// Dial opens a connection.
func (r *Replica) Dial(ctx context.Context) (*mysqlconn.Conn, error) { return r.dialer.Dial(ctx) }

// ReplicaState is a replica's state at one moment.
type ReplicaState struct {
	// IsSource is true if the address leads to the source itself, as after a failover.
	IsSource bool
	Writable bool
	// Stopped describes the channels that receive or apply nothing.
	Stopped []string
	// Delay is the longest replication delay configured on any channel.
	Delay time.Duration
	// Applied holds the transactions that are visible to every later SELECT.
	Applied change.GTIDSet

	mariaDB bool
	// reach (on MySQL) and writers (on MariaDB) are upper bounds on what earlier SELECTs have seen.
	reach    change.GTIDSet
	writers  []change.GTID
	channels []map[string]string
}

var gtidOwner = regexp.MustCompile(`#\d+`)

// Look reads the replica's state. It fails with ErrUnfitReplica for the problems that are
// detectable without the source.
func (r *Replica) Look(ctx context.Context, conn *mysqlconn.Conn) (state ReplicaState, err error) {
	if !r.source.info.GTIDs {
		return state, unfit("the source has no GTIDs; turn gtid_mode ON on both servers, or remove snapshot.url")
	}
	settings, err := conn.Variables("version", "gtid_mode", "read_only", "server_uuid", "server_id", "hostname", "port",
		"replica_skip_errors", "slave_skip_errors")
	if err != nil {
		return state, err
	}
	info := ParseVersion(settings["version"])
	state = ReplicaState{mariaDB: info.MariaDB, Writable: settings["read_only"] == "OFF", IsSource: instanceOf(settings) == r.source.instance}
	skipped := cmp.Or(settings["replica_skip_errors"], settings["slave_skip_errors"], "OFF")
	switch {
	case info.MariaDB != r.source.info.MariaDB:
		return state, unfit("one server is MySQL and the other MariaDB, and their GTIDs are incompatible")
	case state.IsSource:
		return state, r.lookAtSource(ctx, conn, &state)
	case !info.MariaDB && settings["gtid_mode"] != "ON":
		return state, unfit("its gtid_mode is not ON")
	case skipped != "OFF":
		return state, unfit("it skips changes that fail (replica_skip_errors or slave_skip_errors is %s); "+
			"restart it without that setting", skipped)
	}
	if state.channels, err = conn.QueryByName(statusQuery(info)); err != nil {
		if !mysqlconn.IsLost(err) {
			err = unfit("the user may not read its replication status; GRANT REPLICATION CLIENT ON *.* " +
				"(SLAVE MONITOR on MariaDB from 10.5.9) on the source, or on the replica after SET sql_log_bin = 0")
		}
		return state, err
	}
	if err := state.readChannels(); err != nil {
		return state, err
	}
	if info.MariaDB {
		return state, state.readMariaDB(conn)
	}
	return state, state.readMySQL(conn)
}

// instanceOf distinguishes a server from any other, even one with the same server_id.
func instanceOf(settings map[string]string) string {
	return fmt.Sprintln(settings["server_uuid"], settings["server_id"], settings["hostname"], settings["port"])
}

func (r *Replica) lookAtSource(ctx context.Context, conn *mysqlconn.Conn, state *ReplicaState) (err error) {
	if !state.mariaDB {
		return state.readMySQL(conn)
	}
	row, err := conn.QueryRow("SELECT @@global.gtid_binlog_pos", 1)
	if err != nil {
		return err
	}
	if state.Applied, err = change.ParseGTIDSet(row[0]); err != nil {
		return err
	}
	end, err := r.source.BinlogEnd(conn)
	if err != nil {
		return err
	}
	return r.source.AwaitVisible(ctx, conn, end)
}

// blindFilters drop transactions, or DDL by the session's default database, whatever tables they touch.
var blindFilters = []string{
	"Replicate_Do_DB", "Replicate_Ignore_DB", "Replicate_Rewrite_DB",
	"Replicate_Ignore_Server_Ids", "Replicate_Do_Domain_Ids", "Replicate_Ignore_Domain_Ids",
}

func (s *ReplicaState) readChannels() error {
	if len(s.channels) == 0 {
		return unfit("it is not a replica; put a replica of the source in snapshot.url")
	}
	for _, channel := range s.channels {
		for _, filter := range blindFilters {
			if channel[filter] != "" {
				return unfit("its filter %s = %s can drop changes of any table; use replicate_wild_do_table or "+
					"replicate_wild_ignore_table instead, or another replica", strings.ToLower(filter), channel[filter])
			}
		}
		if channel["Using_Gtid"] == "No" {
			return unfit("it replicates without GTIDs; on it, run CHANGE MASTER TO MASTER_USE_GTID = slave_pos")
		}
		if stopped := describeStop(channel); stopped != "" {
			s.Stopped = append(s.Stopped, stopped)
		}
		seconds, _ := strconv.Atoi(channel["SQL_Delay"])
		s.Delay = max(s.Delay, time.Duration(seconds)*time.Second)
	}
	return nil
}

// readMySQL includes commits in progress, because a commit becomes visible just before it is in
// gtid_executed.
func (s *ReplicaState) readMySQL(conn *mysqlconn.Conn) error {
	row, err := conn.QueryRow("SELECT @@global.gtid_owned, @@global.gtid_executed", 2)
	if err != nil {
		return err
	}
	if s.Applied, err = change.ParseGTIDSet(row[1]); err != nil {
		return err
	}
	owned, err := change.ParseGTIDSet(gtidOwner.ReplaceAllString(row[0], ""))
	s.reach = s.Applied.Union(owned)
	return err
}

// readMariaDB includes all received transactions, because a commit becomes visible just before it
// is in gtid_slave_pos.
func (s *ReplicaState) readMariaDB(conn *mysqlconn.Conn) error {
	row, err := conn.QueryRow("SELECT @@global.gtid_current_pos, @@global.gtid_binlog_state", 2)
	if err != nil {
		return err
	}
	s.writers = parseGTIDs(row[0] + "," + row[1])
	for _, channel := range s.channels {
		s.writers = append(s.writers, parseGTIDs(channel["Gtid_IO_Pos"])...)
	}
	s.Applied, err = change.ParseGTIDSet(row[0])
	return err
}

// Has reports whether these transactions are visible to every later SELECT. On MariaDB, sequence
// numbers are guaranteed to increase only within one writer.
func (s ReplicaState) Has(gtids change.GTIDSet) bool {
	if !s.Applied.ContainsAll(gtids) {
		return false
	}
	return !s.mariaDB || len(notAmong(parseGTIDs(gtids.String()), parseGTIDs(s.Applied.String()))) == 0
}

// notAmong returns the MariaDB GTIDs that are later than their writer's entry in last.
func notAmong(gtids, last []change.GTID) (missing []string) {
	for _, gtid := range gtids {
		covers := func(g change.GTID) bool {
			return g.Source == gtid.Source && g.Server == gtid.Server && g.Number >= gtid.Number
		}
		if !slices.ContainsFunc(last, covers) && !slices.Contains(missing, gtid.String()) {
			missing = append(missing, gtid.String())
		}
	}
	return missing
}

// CheckApplies fails with ErrUnfitReplica if a replication filter may drop a table's changes.
func (s ReplicaState) CheckApplies(table change.TableName) error {
	for _, channel := range s.channels {
		if !readReplicaFilter(channel).surelyPasses(table) {
			return unfit("its replication filters leave out %s; use another replica, or leave the table out of snapshot.tables", table)
		}
	}
	return nil
}

// Lacks describes what the replica has yet to apply, and what delays it.
func (s ReplicaState) Lacks(gtids change.GTIDSet) string {
	text := "it has not yet applied all of " + gtids.String()
	if s.Delay > 0 {
		text += ", and is delayed by " + s.Delay.String()
	}
	return strings.Join(append([]string{text}, s.Stopped...), "; ")
}

// aheadPatience is how many heartbeats to wait for the source to have the replica's transactions. A
// commit can reach a replica before it is visible on the source, and the source may itself be a replica.
const aheadPatience = 5

// End returns a position in the source's binlog that is after everything visible on the replica
// before state was read. It can fail with ErrUnfitReplica. The connection is to the source.
func (r *Replica) End(ctx context.Context, source *mysqlconn.Conn, state ReplicaState) (*change.Checkpoint, error) {
	compare := r.compareMySQL
	if state.mariaDB {
		compare = r.compareMariaDB
	}
	for start := time.Now(); ; {
		extra, err := compare(source, state)
		switch {
		case err != nil:
			return nil, err
		case extra == "":
			return r.source.BinlogEnd(source)
		case time.Since(start) > aheadPatience*r.source.options.Heartbeat:
			return nil, r.errant(extra)
		}
		if !backoff.Sleep(ctx, time.Millisecond+time.Since(start)/10) {
			return nil, ctx.Err()
		}
	}
}

func (r *Replica) errant(gtids string) error {
	advice := "use another replica"
	if !r.source.info.MariaDB {
		advice += ", or if they changed no captured table, commit an empty transaction with each of those GTIDs on the source"
	}
	return unfit("it has errant transactions that the source lacks (%s), so its rows may differ; %s", gtids, advice)
}

var errUnrelated = unfit("it shares no history with the source; put a replica of the source in snapshot.url")

// compareMySQL returns the replica's transactions that the source lacks.
func (r *Replica) compareMySQL(source *mysqlconn.Conn, state ReplicaState) (extra string, err error) {
	row, err := source.QueryRow("SELECT GTID_SUBTRACT('"+state.reach.String()+"', @@global.gtid_executed)", 1)
	if err != nil {
		return "", err
	}
	foreign, err := change.ParseGTIDSet(row[0])
	if err != nil {
		return "", err
	}
	direct := slices.ContainsFunc(state.channels, func(channel map[string]string) bool {
		return cmp.Or(channel["Source_UUID"], channel["Master_UUID"]) == r.source.info.Identity
	})
	if !state.IsSource && !direct && foreign.ContainsAll(state.reach) {
		return "", errUnrelated
	}
	return foreign.String(), nil
}

// compareMariaDB is compareMySQL for servers whose GTIDs are not globally unique.
func (r *Replica) compareMariaDB(source *mysqlconn.Conn, state ReplicaState) (extra string, err error) {
	if state.IsSource {
		return "", nil
	}
	row, err := source.QueryRow("SELECT @@global.gtid_binlog_state, @@global.server_id", 2)
	if err != nil {
		return "", err
	}
	logged := parseGTIDs(row[0])
	shared := slices.ContainsFunc(state.writers, func(w change.GTID) bool {
		return slices.ContainsFunc(logged, func(g change.GTID) bool { return g.Source == w.Source && g.Server == w.Server })
	})
	direct := slices.IndexFunc(state.channels, func(channel map[string]string) bool { return channel["Master_Server_Id"] == row[1] })
	if direct >= 0 {
		err = r.checkPlace(source, state.channels[direct])
	} else if !shared {
		err = errUnrelated
	}
	return strings.Join(notAmong(state.writers, logged), ","), err
}

// checkPlace distinguishes a replica of the source from a replica of another server with the same
// server_id. It makes the source read a binlog file, so it is not repeated after one success.
func (r *Replica) checkPlace(source *mysqlconn.Conn, channel map[string]string) error {
	place, err := change.ParsePosition(channel["Master_Log_File"] + ":" + channel["Read_Master_Log_Pos"])
	if err != nil || r.placed.Load() {
		return nil //nolint:nilerr // a channel that has received nothing has no place
	}
	var row []string
	err = source.Patient(func() (err error) {
		row, err = source.QueryRow(fmt.Sprintf("SELECT BINLOG_GTID_POS(%s, %d) IS NULL", mysqlconn.QuoteText(place.File), place.Offset), 1)
		return err
	})
	if err != nil {
		return err
	}
	if row[0] == "1" {
		return unfit("it has received up to %s, which is not a position in the source's binlog: that file is purged, "+
			"or it replicates another server with the same server_id", place)
	}
	r.placed.Store(true)
	return nil
}

// Vet checks the replica once, as a read of the given tables would.
func (r *Replica) Vet(ctx context.Context, tables []change.TableName) (ReplicaState, error) {
	conn, err := r.Dial(ctx)
	if err != nil {
		return ReplicaState{}, err
	}
	defer conn.Close()
	state, err := r.Look(ctx, conn)
	if err != nil {
		return state, err
	}
	for _, table := range tables {
		if err := state.CheckApplies(table); err != nil {
			return state, err
		}
	}
	source, err := r.source.Dial(ctx)
	if err != nil {
		return state, err
	}
	defer source.Close()
	_, err = r.End(ctx, source, state)
	return state, err
}

// Explain names the replica in an error, which may be nil.
func (r *Replica) Explain(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("snapshot.url %s: %w", r, err)
}

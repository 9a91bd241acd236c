package source

import (
	"context"
	"encoding/binary"
	"errors"
	"slices"
	"testing"

	"github.com/millrace-cdc/millrace/pipeline"
	"github.com/millrace-cdc/millrace/pipeline/change"
)

// These tests cover the rules that need no query. MySQL compares GTID sets itself, so
// those rules are tested against real servers, in package integration.

const (
	primary = "11111111-1111-1111-1111-111111111111"
	replica = "22222222-2222-2222-2222-222222222222"
)

func gtids(t *testing.T, text string) change.GTIDSet {
	t.Helper()
	set, err := change.ParseGTIDSet(text)
	if err != nil {
		t.Fatal(err)
	}
	return set
}

// listing is a binlog of which only the files' sizes and creation time can be read.
type listing struct {
	binlog
	info    pipeline.Server
	ends    []change.Position
	created uint32
}

func (l listing) Describe() pipeline.Server         { return l.info }
func (l listing) files() ([]change.Position, error) { return l.ends, nil }

func (l listing) read(context.Context, change.Position, change.GTIDSet, bool) (pipeline.Source, error) {
	return eventsAt{time: l.created}, nil
}

// eventsAt yields events that have nothing but a time.
type eventsAt struct {
	pipeline.Source
	time uint32
}

func (e eventsAt) Next(dst []byte) ([]byte, bool, error) {
	return binary.LittleEndian.AppendUint32(dst, e.time), false, nil
}

func (eventsAt) Close() {}

func TestWhichServerHasACheckpointsHistory(t *testing.T) {
	const created = 1_700_000_000
	at := func(file string, offset uint64) change.Position {
		return change.Position{File: "binlog.00000" + file, Offset: offset}
	}
	passed := gtids(t, primary+":1-9")
	for _, test := range []struct {
		name       string
		checkpoint change.Checkpoint
		hasGTIDs   bool
		galera     galera
		want       error
	}{
		{name: "the same server", checkpoint: change.Checkpoint{Server: primary, Position: at("4", 500), FileCreated: created}},
		{name: "an earlier file", checkpoint: change.Checkpoint{Server: primary, Position: at("3", 900), FileCreated: created}},
		{name: "no creation time to compare", checkpoint: change.Checkpoint{Server: primary, Position: at("4", 400)}},
		{
			// gtid_executed lacks a commit that waits for a semi-sync ack.
			name:       "the file is proof, whatever the GTIDs",
			checkpoint: change.Checkpoint{Server: primary, Position: at("4", 500), FileCreated: created, GTIDs: passed}, hasGTIDs: true,
		},
		{name: "a crash cut the file short", checkpoint: change.Checkpoint{Server: primary, Position: at("4", 501)}, want: ErrDiverged},
		{name: "a reset removed the file", checkpoint: change.Checkpoint{Server: primary, Position: at("5", 4)}, want: ErrDiverged},
		{
			name:       "a reset reused the file's name",
			checkpoint: change.Checkpoint{Server: primary, Position: at("4", 400), FileCreated: created - 1}, want: ErrDiverged,
		},
		{
			name:       "another server, and no GTIDs in the checkpoint",
			checkpoint: change.Checkpoint{Server: replica, Position: at("4", 400), FileCreated: created}, hasGTIDs: true, want: ErrDiverged,
		},
		{
			name:       "another server, which has no GTIDs",
			checkpoint: change.Checkpoint{Server: replica, Position: at("4", 400), GTIDs: passed}, want: ErrDiverged,
		},
		{
			name:       "another Galera node with GTIDs of its own",
			checkpoint: change.Checkpoint{Server: replica, Position: at("4", 400), GTIDs: passed},
			hasGTIDs:   true, galera: ownGTIDs, want: ErrDiverged,
		},
	} {
		info := pipeline.Server{Identity: primary, GTIDs: test.hasGTIDs}
		src := &Source{
			binlog: listing{info: info, ends: []change.Position{at("3", 900), at("4", 500)}, created: created},
			Server: &Server{info: info, galera: test.galera},
		}
		if err := src.CheckDelivered(t.Context(), &test.checkpoint); !errors.Is(err, test.want) {
			t.Errorf("%s: got %v, want %v", test.name, err, test.want)
		}
	}
}

func TestAPurgedFileIsNotResumedByPosition(t *testing.T) {
	info := pipeline.Server{Identity: primary}
	src := &Source{binlog: listing{info: info, ends: []change.Position{{File: "binlog.000003", Offset: 900}}}, Server: &Server{info: info}}
	for file, want := range map[string]error{"binlog.000002": ErrPurged, "binlog.000003": nil} {
		from := &change.Checkpoint{Server: primary, Position: change.Position{File: file, Offset: 400}}
		if _, err := src.readFrom(t.Context(), from, true); !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", file, err, want)
		}
	}
}

func TestWhichTransactionsAMariaDBLacks(t *testing.T) {
	for _, test := range []struct {
		name, delivered, binlogState string
		lacks                        []string
	}{
		{"caught up", "0-1-9", "0-1-9", nil},
		{"promoted after it had caught up", "0-1-9", "0-1-9,0-2-12", nil},
		{"behind", "0-1-9", "0-1-8", []string{"0-1-9"}},
		{"promoted while behind, so it reused the numbers", "0-1-9", "0-1-8,0-2-12", []string{"0-1-9"}},
		{"behind in one domain", "0-1-9,1-1-3", "0-1-20, 1-1-2", []string{"1-1-3"}},
		{"empty", "0-1-9", "", []string{"0-1-9"}},
	} {
		if lacks := notAmong(parseGTIDs(test.delivered), parseGTIDs(test.binlogState)); !slices.Equal(lacks, test.lacks) {
			t.Errorf("%s: it lacks %v, want %v", test.name, lacks, test.lacks)
		}
	}
}

func TestWhichReplicasAreStreamed(t *testing.T) {
	for _, test := range []struct {
		name        string
		replication Replication
		want        error
	}{
		{"a primary", Replication{}, nil},
		{"a replica that logs", Replication{Replica: true, Logged: true, running: true}, nil},
		{"one that does not log", Replication{Replica: true, running: true}, ErrUnloggedReplica},
		{"one that does not log and is stopped", Replication{Replica: true}, ErrUnloggedReplica},
		{"one that has been promoted", Replication{Replica: true, Promoted: true}, nil},
		{"one that replicates no captured table", Replication{Filtered: true}, nil},
	} {
		server := &Server{replication: test.replication}
		if err := server.preflight(map[string]string{"log_bin": "ON", "binlog_format": "ROW"}); !errors.Is(err, test.want) {
			t.Errorf("%s: got %v, want %v", test.name, err, test.want)
		}
	}
}

func TestWhichServersShareAHistory(t *testing.T) {
	mysql := func(identity, executed string, follows bool) Lineage {
		return Lineage{identity: identity, executed: gtids(t, executed), follows: follows}
	}
	mariaDB := func(identity, machine string, origins map[string]uint64) Lineage {
		return Lineage{identity: identity, machine: machine, origins: origins}
	}
	type origins = map[string]uint64
	first, firstMariaDB := mysql(primary, primary+":1-9", false), mariaDB("mariadb-1", "a", origins{"0-1": 9})
	for _, test := range []struct {
		name string
		a, b Lineage
		want string
	}{
		{"one server at two addresses", first, first, "shared"},
		{"a replica that is behind", first, mysql(replica, primary+":1-5", true), "shared"},
		{"a new replica", first, mysql(replica, "", true), "shared"},
		{"a promoted replica", first, mysql(replica, primary+":1-9,"+replica+":1-3", false), "shared"},
		{"a replica with an errant transaction", first, mysql(replica, primary+":1-5,"+replica+":1", true), "shared"},
		{"two empty servers", mysql(primary, "", false), mysql(replica, "", false), "shared"},
		{"an empty server that is no replica", first, mysql(replica, "", false), "unrelated"},
		{"two primaries", first, mysql(replica, replica+":1-9", false), "unrelated"},
		{"two primaries from one backup", first, mysql(replica, primary+":1-5,"+replica+":1-3", false), "forked"},
		{"a promoted MariaDB", firstMariaDB, mariaDB("mariadb-2", "b", origins{"0-1": 9, "0-2": 12}), "shared"},
		{"two MariaDBs", firstMariaDB, mariaDB("mariadb-2", "b", origins{"0-2": 9}), "unrelated"},
		{"two MariaDBs with one server_id", firstMariaDB, mariaDB("mariadb-1", "b", origins{"0-1": 9}), "unrelated"},
		{"two MariaDBs from one backup", firstMariaDB, mariaDB("mariadb-2", "b", origins{"0-1": 5, "0-2": 7}), "forked"},
	} {
		for _, pair := range [][2]Lineage{{test.a, test.b}, {test.b, test.a}} {
			got := "shared"
			if pair[0].Unrelated(pair[1]) {
				got = "unrelated"
			} else if pair[0].Forked(pair[1]) {
				got = "forked"
			}
			if got != test.want {
				t.Errorf("%s: got %s, want %s", test.name, got, test.want)
			}
		}
	}
}

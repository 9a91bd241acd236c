package platforms_test

import (
	"bytes"
	"net"
	"slices"
	"testing"

	"github.com/millrace-cdc/millrace/integration/harness"
	"github.com/millrace-cdc/millrace/sinks"
)

// undate clears the time of the events that open and close a file, as a Galera node does after it
// has been a state transfer donor.
func undate(packet []byte) []byte {
	const rotate, format, checkpoint, gtidList = 4, 15, 161, 163
	if len(packet) > 20 && packet[0] == 0 && slices.Contains([]byte{rotate, format, checkpoint, gtidList}, packet[5]) {
		clear(packet[1:5])
	}
	return packet
}

func TestBinlogFilesWithNoTime(t *testing.T) {
	t.Parallel()
	server := harness.StartMySQL(t, harness.MariaDB, harness.MySQLOptions{Flags: []string{"--binlog-checksum=NONE"}}).MySQL
	donor := standIn(t, server, func(client, server net.Conn) { relay(client, server, nil, undate) })
	db := server.Connect(t, "")
	db.Exec(`SET timestamp = 1700000000; CREATE DATABASE d; CREATE TABLE d.t (id INT PRIMARY KEY); INSERT INTO d.t VALUES (1);
		SET timestamp = 1700000100; INSERT INTO d.t VALUES (2); FLUSH LOGS;
		SET timestamp = 1700000200; INSERT INTO d.t VALUES (3)`)
	s := harness.NewStream(t, donor, "d.*")
	s.Source["start"] = "2023-11-14T22:14:10Z" // between the first two rows
	s.ToFile()
	s.CatchUp()
	db.Exec("INSERT INTO d.t VALUES (4)")
	s.CatchUp()
	expectDumped(t, s, `c null {"id":2}`, `c null {"id":3}`, `c null {"id":4}`)
}

// asGalera shows variables that are OFF as ON.
func asGalera(t *testing.T, server *harness.MySQL, variables ...string) *harness.MySQL {
	return standIn(t, server, func(client, server net.Conn) {
		relay(client, server, nil, func(row []byte) []byte {
			if name, off := bytes.CutSuffix(row, []byte("\x03OFF")); off && len(name) > 0 && slices.Contains(variables, string(name[1:])) {
				return append(name, "\x02ON"...)
			}
			return row
		})
	})
}

// The nodes are servers that run the same statements, and so have the same GTIDs at other positions.
func TestMovingToAnotherGaleraNode(t *testing.T) {
	t.Parallel()
	var nodes [2]*harness.MySQL
	for i := range nodes {
		nodes[i] = harness.StartMySQL(t, harness.MariaDB, harness.MySQLOptions{Flags: []string{"--server-id=42"}}).MySQL
	}
	onBoth := func(sql string) {
		for _, node := range nodes {
			node.Connect(t, "").Exec("SET server_id = 42;" + sql)
		}
	}
	nodes[0].Connect(t, "").Exec("FLUSH LOGS; FLUSH LOGS")
	onBoth("CREATE DATABASE d; CREATE TABLE d.t (id INT PRIMARY KEY)")

	shared := harness.NewStream(t, nodes[0], "d.*")
	shared.ToFile()
	for i, insert := range []string{"DO 0", "INSERT INTO d.t VALUES (1)", "INSERT INTO d.t VALUES (2)"} {
		onBoth(insert)
		shared.Source["url"] = asGalera(t, nodes[i%2], "wsrep_on", "wsrep_gtid_mode").URL()
		shared.CatchUp()
	}
	expectDumped(t, shared, `c null {"id":1}`, `c null {"id":2}`)

	nodes[1].Connect(t, "").Exec("SET GLOBAL server_id = 43")
	first, second := asGalera(t, nodes[0], "wsrep_on"), asGalera(t, nodes[1], "wsrep_on")
	own := harness.NewStream(t, first, "d.*")
	own.ToFile()
	own.CatchUp()
	own.Source["url"] = second.URL()
	mentions(t, stops(t, own), "without wsrep_gtid_mode")
	delete(own.Source, "url")
	own.Source["urls"] = []string{first.URL(), second.URL()}
	mentions(t, findings(t, own, sinks.LevelError, "gtids"), "wsrep_gtid_mode = ON")
}

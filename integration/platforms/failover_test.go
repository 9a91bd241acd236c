package platforms_test

import (
	"net"
	"sync/atomic"
	"testing"

	"github.com/millrace-cdc/millrace/integration/harness"
	"github.com/millrace-cdc/millrace/sinks"
)

// refuseCommand lets the client log in, and answers its first command with an error.
func refuseCommand(code uint16, message string) func(client, server net.Conn) {
	return func(client, server net.Conn) {
		loggedIn := false
		relay(client, server, func(request []byte) []byte {
			if loggedIn {
				_ = errorPacket(1, code, message).write(client)
				client.Close()
				return []byte{1} // COM_QUIT
			}
			loggedIn = true // root has no password, so one packet does it
			return request
		}, nil)
	}
}

func TestPassingStatesOfAFailoverAreWaitedOut(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		away func(client, server net.Conn)
		says string
	}{
		"MySQL Router": {func(client, _ net.Conn) {
			_ = errorPacket(0, 2003, "Can't connect to remote MySQL server").write(client)
		}, "2003"},
		"Galera":   {refuseCommand(1047, "#08S01WSREP has not yet prepared node for application use"), "1047"},
		"ProxySQL": {refuseCommand(9001, "#HY000Max connect timeout reached while reaching hostgroup 0"), "9001"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var back atomic.Bool
			server := anyShared(t)
			s := oneRow(t, server, standIn(t, server, func(client, server net.Conn) {
				if back.Load() {
					relay(client, server, nil, nil)
				} else {
					c.away(client, server)
				}
			}))
			process := s.Start("--until", "caught-up")
			process.AwaitLog(t, "the source is unavailable")
			mentions(t, process.Log(), c.says)
			back.Store(true)
			if code := process.Wait(); code != 0 {
				t.Fatalf("exit code %d", code)
			}
			expectDumped(t, s, copiedRow)
		})
	}
}

func TestACommandThatTheServerWillNeverKnowStops(t *testing.T) {
	t.Parallel()
	server := anyShared(t)
	mentions(t, stops(t, oneRow(t, server, standIn(t, server, refuseCommand(1047, "#08S01Unknown command")))), "Unknown command")
}

// An Aurora reader has innodb_read_only on and no binlog.
func TestAnAuroraReaderIsWaitedOut(t *testing.T) {
	t.Parallel()
	server := harness.StartMySQL(t, harness.MariaDB, harness.MySQLOptions{})
	s := oneRow(t, server.MySQL, server.MySQL)
	server.Restart(t, "--skip-log-bin", "--innodb-read-only")
	mentions(t, findings(t, s, sinks.LevelError, "binlog"), "writer's endpoint")
	process := s.Start("--until", "caught-up")
	process.AwaitLog(t, "Aurora reader")
	server.Restart(t)
	if code := process.Wait(); code != 0 {
		t.Fatalf("exit code %d", code)
	}
	expectDumped(t, s, copiedRow)
}

package faults_test

import (
	"fmt"
	"net"
	"strings"
	"testing"

	"github.com/millrace-cdc/millrace/integration/harness"
)

const unloggedError = "a replica that does not log what it replicates"

// asPlainUser makes the stream log in to a server with no more than the grants that `check` prints.
func (r *rig) asPlainUser(server *harness.MySQL) (user string) {
	r.t.Helper()
	user = harness.Name("cdc")
	r.Source["url"] = "mysql://" + user + "@" + server.Addr
	admin := server.Connect(r.t, "")
	admin.Exec("SET sql_log_bin = 0; CREATE USER " + user)
	admin.Exec(strings.TrimSpace(r.command("check", "--print", "grants")))
	return user
}

func (r *rig) checkText() string { return strings.Join(strings.Fields(r.Run("check").Stdout), " ") }

// replicate returns the statements that start replication from the beginning of a server's binlog.
func (f flavour) replicate(primary *harness.MySQL) string {
	_, port, _ := net.SplitHostPort(primary.Addr)
	statements := fmt.Sprintf("CHANGE REPLICATION SOURCE TO SOURCE_HOST='%s', SOURCE_PORT=%s, SOURCE_USER='root'; START REPLICA",
		primary.ReplicationHost(), port)
	if f.version == harness.MariaDB || f.version == harness.MySQL57 {
		return strings.NewReplacer("REPLICATION SOURCE", "MASTER", "SOURCE", "MASTER", "REPLICA", "SLAVE").Replace(statements)
	}
	return statements
}

func TestReplicaThatDoesNotLog(t *testing.T) {
	each(t, withGTIDs(), func(t *testing.T, f flavour) {
		primary, replica := f.start(t), f.start(t, "--log-slave-updates=OFF")
		control := replica.Connect(t, "")
		r := newRig(t, primary.MySQL).toFile()
		r.Source["heartbeat"] = "200ms"
		r.asPlainUser(replica.MySQL)

		// It is not a replica yet, whether or not it is read-only.
		control.Exec("SET GLOBAL read_only = 1")
		r.CatchUp()
		mentions(t, r.checkText(), "The stream can run")
		control.Exec("SET GLOBAL read_only = 0")
		process := r.run()
		if f.version == harness.MariaDB {
			mentions(t, process.Log(), "may not check whether the server is a replica")
			mentions(t, r.checkText(), "may not check whether the server is a replica", "GRANT SLAVE MONITOR")
		}

		control.Exec(f.replicate(primary.MySQL))
		r.mark()
		fails(t, process, unloggedError)
		replica.AwaitReplication(t, primary)
		log := r.refusal(unloggedError)
		mentions(t, r.checkText(), "ERROR", "its binlog lacks all replicated changes")
		control.Exec(dialect(f.version, "STOP REPLICA"))
		r.sourceAt(replica.Addr)
		if f.version == harness.MariaDB {
			control.Exec("SET GLOBAL read_only = 1") // otherwise it would look promoted
		}
		r.refuses(unloggedError)

		replica.Restart(t, "--log-slave-updates=ON")
		r.command(append(advice(t, log, "send those"), "--yes")...)
		r.CatchUp()
		r.mark()
		replica.AwaitReplication(t, primary)
		r.CatchUp()
		messages := r.delivered()["the dump"]
		for i := range messages {
			messages[i].Op = "c" // the snapshot is the first message for these rows
		}
		must(t, audit(messages, r.selected()))

		// A replica that logs replicated changes only lags while its applier is stopped.
		control = replica.Connect(t, "")
		process = r.run()
		control.Exec(dialect(f.version, "STOP REPLICA SQL_THREAD"))
		process.AwaitLog(t, "is stopped")
		mentions(t, r.checkText(), "WARNING", "its applier for "+primary.ReplicationHost()+" is stopped", "The stream can run")
		stops(t, process)

		replica.Restart(t)
		r.refuses(unloggedError, "RESET REPLICA ALL")
		replica.Promote(t)
		r.CatchUp()
	})
}

// A failover often leaves the old channel configured.
func TestPromotedReplicaThatKeepsItsChannel(t *testing.T) {
	each(t, []flavour{mysql84}, func(t *testing.T, f flavour) {
		primary := f.start(t)
		replica := f.startReplica(t, primary, "--log-replica-updates=OFF")
		old, control := primary.Connect(t, ""), replica.Connect(t, "")
		old.Exec("CREATE DATABASE earlier")
		replica.AwaitReplication(t, primary)
		control.Exec("STOP REPLICA; SET GLOBAL read_only = 0")

		r := newRig(t, replica.MySQL).toFile()
		r.Source["heartbeat"] = "200ms"
		process := r.run()
		process.AwaitLog(t, "is stopped")
		r.await(process, r.mark())
		mentions(t, r.checkText(), "WARNING", "The stream can run")

		old.Exec("CREATE DATABASE later")
		control.Exec("START REPLICA")
		replica.AwaitReplication(t, primary)
		control.Exec("STOP REPLICA")
		fails(t, process, unloggedError)
		r.refuses(unloggedError)
	})
}

// A writable server replicates another database without logging it, and is then promoted.
func TestReplicaThatAppliesNothingCaptured(t *testing.T) {
	each(t, allFlavours(), func(t *testing.T, f flavour) {
		primary, replica := f.start(t), f.start(t, "--log-slave-updates=OFF", "--replicate-wild-do-table=other%.%")
		old, control := primary.Connect(t, ""), replica.Connect(t, "")
		old.Exec("CREATE DATABASE other; CREATE TABLE other.t (id INT)")
		control.Exec(f.replicate(primary.MySQL))
		r := newRig(t, replica.MySQL).toFile()
		rows := 0
		replicateRow := func() {
			old.Exec("INSERT INTO other.t VALUES (1)")
			rows++
			harness.Eventually(t, "the replicated row", func() bool {
				return control.Value("SELECT COUNT(*) FROM information_schema.tables WHERE table_schema = 'other'") == "1" &&
					control.Value("SELECT COUNT(*) FROM other.t") == fmt.Sprint(rows)
			})
		}
		r.Source["heartbeat"] = "200ms"
		r.asPlainUser(replica.MySQL)
		process := r.run()
		process.AwaitLog(t, "filters pass no captured table")
		replicateRow()
		r.await(process, r.mark())
		stops(t, process)
		r.sourceAt(replica.Addr)
		r.mark()
		replicateRow()
		r.rotate()
		r.mark()
		replicateRow()
		r.finish()
		mentions(t, r.checkText(), "WARNING", "The stream can run")

		r.Source["tables"] = []string{r.database + ".*", "other.*"}
		r.refuses(unloggedError)

		control.Exec(dialect(f.version, "STOP REPLICA"))
		r.rotate()
		r.mark()
		r.command("position", "set", "latest", "--yes")
		process = r.run()
		process.AwaitLog(t, "is stopped")
		r.await(process, r.mark())
		control.Exec(dialect(f.version, "START REPLICA"))
		fails(t, process, unloggedError)
	})
}

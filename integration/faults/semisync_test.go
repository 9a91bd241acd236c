package faults_test

import (
	"testing"

	"github.com/millrace-cdc/millrace/integration/harness"
)

// A semiSyncRig has a server whose commits wait for the stream for longer than any test runs.
type semiSyncRig struct {
	*rig
	link *link
}

func newSemiSyncRig(t *testing.T, server *harness.MySQL) semiSyncRig {
	t.Helper()
	r := semiSyncRig{rig: newRig(t, server)}
	r.link = r.toKafkaByLink()
	r.Source["semi_sync"] = true
	r.set("timeout = 3600000")
	r.set("enabled = ON")
	t.Cleanup(func() { r.set("enabled = OFF") })
	return r
}

func (r semiSyncRig) set(setting string) {
	r.t.Helper()
	r.server.Connect(r.t, "").Exec(dialect(r.server.Version, "SET GLOBAL rpl_semi_sync_source_"+setting))
}

func (r semiSyncRig) status(name string) string {
	r.t.Helper()
	return r.sql.Rows(dialect(r.server.Version, "SHOW GLOBAL STATUS LIKE 'Rpl_semi_sync_source_"+name+"'"))[0][1].String
}

// commit runs statements in a session of their own, and yields their outcome once they return.
func (r semiSyncRig) commit(statements string) chan error {
	r.t.Helper()
	session, outcome := r.server.Connect(r.t, r.database), make(chan error, 1)
	r.t.Cleanup(func() { r.set("enabled = OFF") }) // or the session could not be closed
	go func() { outcome <- session.Try(statements) }()
	return outcome
}

func (r semiSyncRig) returns(process *harness.Process, outcome chan error) {
	r.t.Helper()
	whileRunning(r.t, process, "the commit to return", func() bool { return len(outcome) > 0 })
	must(r.t, <-outcome)
	if unacknowledged := r.status("no_tx"); unacknowledged != "0" {
		r.t.Fatalf("the server gave up on %s acknowledgements", unacknowledged)
	}
}

func (r semiSyncRig) stillWaits(outcome chan error) {
	r.t.Helper()
	harness.Eventually(r.t, "the commit to wait", func() bool { return len(outcome) > 0 || r.status("wait_sessions") == "1" })
	if len(outcome) > 0 {
		r.t.Fatalf("the commit returned (%v) before the sink had it", <-outcome)
	}
}

func TestSemiSync(t *testing.T) {
	each(t, allFlavours(), func(t *testing.T, f flavour) {
		server := harness.StartMySQL(t, f.version, harness.MySQLOptions{NoGTIDs: !f.gtids, SemiSync: true})
		server.Connect(t, "").Exec(dialect(f.version, "SET GLOBAL rpl_semi_sync_source_enabled = OFF"))
		for name, test := range map[string]func(semiSyncRig){
			"a commit that returned is durable":       commitThatReturnedIsDurable,
			"every kind of commit returns":            everyKindOfCommitReturns,
			"a commit waits through a restart":        commitWaitsThroughARestart,
			"a restart acknowledges what was sent":    restartAcknowledgesWhatWasSent,
			"the fallback takes the first that fails": fallbackTakesTheFirstThatFails,
			"released commits are delivered later":    releasedCommitsAreDeliveredLater,
		} {
			t.Run(name, func(t *testing.T) {
				server.Connect(t, "").Exec("FLUSH STATUS")
				test(newSemiSyncRig(t, server.MySQL))
			})
		}
	})
}

func commitThatReturnedIsDurable(r semiSyncRig) {
	r.toFile().withoutFallback()
	for range 3 {
		process := r.run()
		_, insert := r.nextMark()
		err := r.sql.Try(insert)
		process.Kill()
		must(r.t, err)
		r.audit()
	}
}

func everyKindOfCommitReturns(r semiSyncRig) {
	r.Source["exclude_tables"] = []string{r.database + ".filtered"}
	r.withSmallBatches()
	process := r.run()
	for _, statements := range []string{
		"CREATE TABLE filtered (id INT PRIMARY KEY)",
		"INSERT INTO filtered VALUES (1)",
		largeTransaction(),
		"FLUSH BINARY LOGS; DELETE FROM orders WHERE id = 1",
		"XA START 'kept'; DELETE FROM orders WHERE id = 2; XA END 'kept'; XA PREPARE 'kept'; XA COMMIT 'kept'",
		"XA START 'undone'; DELETE FROM orders WHERE id = 3; XA END 'undone'; XA PREPARE 'undone'; XA ROLLBACK 'undone'",
	} {
		r.returns(process, r.commit(statements))
	}
	r.await(process, r.mark())
	r.audit()
}

func commitWaitsThroughARestart(r semiSyncRig) {
	r.withoutFallback()
	process := r.run()
	note, insert := r.nextMark()
	r.link.cutAt(note)
	outcome := r.commit(insert)
	r.link.awaitCut(process)
	process.AwaitLog(r.t, "send failed")
	r.stillWaits(outcome)
	process.Kill()

	r.link.mend()
	r.link.cutAt(note)
	process = r.Start()
	r.link.awaitCut(process)
	r.stillWaits(outcome)
	r.link.mend()
	r.returns(process, outcome)
	r.audit()
}

// The server does not send that transaction again, so it asks for no acknowledgement of it.
func restartAcknowledgesWhatWasSent(r semiSyncRig) {
	r.withoutFallback()
	process := r.run()
	note, insert := r.nextMark()
	r.link.cutAfterCommitOf(note)
	outcome := r.commit(insert)
	r.link.awaitCut(process)
	process.Kill()
	r.stillWaits(outcome)

	r.link.mend()
	r.returns(r.Start(), outcome)
	r.audit()
}

func fallbackTakesTheFirstThatFails(r semiSyncRig) {
	r.sink["max_try_times"] = 1000
	process := r.run()
	r.link.cut()
	note, insert := r.nextMark()
	r.returns(process, r.commit(insert))
	process.Kill()
	mentions(r.t, r.cat(r.fallbackDir()), note)
	r.link.mend()
	r.finish()
}

// It follows the runbook's "Commits wait".
func releasedCommitsAreDeliveredLater(r semiSyncRig) {
	process := r.run()
	process.Pause()
	_, insert := r.nextMark()
	outcome := r.commit(insert)
	r.stillWaits(outcome)
	r.set("enabled = OFF")
	must(r.t, <-outcome)
	process.Kill()

	r.refuses("semi-sync is off on the server")
	r.Source["semi_sync"] = false
	r.finish()
}

func TestSemiSyncNeedsTheServersHalf(t *testing.T) {
	eachShared(t, func(t *testing.T, server *harness.MySQL) {
		r := newRig(t, server).toFile()
		r.Source["semi_sync"] = true
		r.refuses("semi-sync is off on the server", "rpl_semi_sync_source_enabled")
	})
}

package faults_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"
)

// loadRows is how many accounts a load works on. Marks have ids below them.
const loadRows = 1000

// A load commits small and large updates, deletes, re-inserts and rollbacks.
type load struct {
	r      *rig
	cancel context.CancelFunc
	ended  chan error
}

// startLoad fills accounts if that has not been done, and writes to it until stopped.
func (r *rig) startLoad(seed uint64) *load {
	r.t.Helper()
	if r.sql.Value("SELECT COUNT(*) FROM accounts WHERE id >= 0") == "0" {
		r.sql.Exec(inserts("accounts", 0, loadRows))
	}
	ctx, cancel := context.WithCancel(r.t.Context())
	l, session := &load{r, cancel, make(chan error, 1)}, r.server.Connect(r.t, r.database)
	session.Exec("SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED") // no gap locks, which would hold marks up
	go func() {
		defer close(l.ended)
		defer session.Close()
		for dice := rand.New(rand.NewPCG(seed, 0)); ; {
			select {
			case <-ctx.Done():
				return
			case <-time.After(25 * time.Millisecond):
			}
			if err := session.Try(r.transaction(dice)); err != nil {
				l.ended <- err
				return
			}
		}
	}()
	return l
}

func (r *rig) transaction(dice *rand.Rand) string {
	first, width := dice.IntN(loadRows), 1
	if dice.IntN(100) == 0 {
		width = 300
	}
	statements := []string{"BEGIN", fmt.Sprintf("UPDATE accounts SET version = version + 1 WHERE id BETWEEN %d AND %d", first, first+width)}
	if r.banks != nil {
		statements = append(statements, transfer(dice))
	}
	if dice.IntN(10) == 0 {
		statements = append(statements, fmt.Sprint("DELETE FROM accounts WHERE id = ", dice.IntN(loadRows)))
	}
	statements = append(statements, fmt.Sprintf("INSERT IGNORE INTO accounts (id, version, note) VALUES (%d, %d, 'again')", dice.IntN(loadRows), dice.IntN(1<<30)))
	if dice.IntN(20) == 0 {
		return strings.Join(append(statements, "ROLLBACK"), "; ")
	}
	return strings.Join(append(statements, "COMMIT"), "; ")
}

func (l *load) stop() {
	l.r.t.Helper()
	l.cancel()
	must(l.r.t, <-l.ended)
}

// abandon is stop for a load whose server has been killed.
func (l *load) abandon() {
	l.cancel()
	<-l.ended
}

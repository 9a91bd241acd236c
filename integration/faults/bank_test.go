package faults_test

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-cdc/millrace/integration/harness"
	"github.com/millrace-cdc/millrace/sinks/kafka/cuts"
)

// banks are tables of accounts, whose notes are balances. Transfers keep the sum of all.
var banks = []string{"checking", "savings", "loans"}

const (
	bankRows       = 400
	openingBalance = 1000
)

// withBanks creates the banks, which a load then makes transfers between, and turns cuts on.
func (r *rig) withBanks() {
	r.t.Helper()
	for _, bank := range banks {
		r.sql.Exec("CREATE TABLE " + bank + " " + columns)
	}
	r.banks, r.sink["cuts"] = banks, harness.Keys{"every": "50ms"}
}

// openAccounts fills all banks in one transaction.
func (r *rig) openAccounts() {
	r.t.Helper()
	var rows []string
	for id := range bankRows {
		rows = append(rows, fmt.Sprintf("(%d, 0, %d)", id, openingBalance))
	}
	statements := "BEGIN; "
	for _, bank := range banks {
		statements += "INSERT INTO " + bank + " VALUES " + strings.Join(rows, ", ") + "; "
	}
	r.sql.Exec(statements + "COMMIT")
}

// book returns a statement that adds an amount to each of some accounts.
func book(bank string, first, count, amount int) string {
	return fmt.Sprintf("UPDATE %s SET version = version + 1, note = CAST(note AS SIGNED) + %d WHERE id >= %d AND id < %d", bank, amount, first, first+count)
}

// transfer returns the statements of a transfer between two banks. Some are larger than a small batch.
func transfer(dice *rand.Rand) string {
	count, amount, order := 1, 1+dice.IntN(100), dice.Perm(len(banks))
	if dice.IntN(100) == 0 {
		count = bankRows
	}
	return book(banks[order[0]], dice.IntN(bankRows-count+1), count, -amount) + "; " + book(banks[order[1]], dice.IntN(bankRows-count+1), count, amount)
}

// cut returns what `millrace cut` prints.
func (r *rig) cut(flags ...string) *cuts.Cut {
	r.t.Helper()
	cut, err := cuts.Parse([]byte(r.command(append([]string{"cut"}, flags...)...)))
	must(r.t, err)
	return cut
}

// auditCuts reads from cut to cut up to the newest, and returns them. It fails unless
//   - at each, the banks hold no account or all, with the opening sum;
//   - none is followed by a change from before its time;
//   - the newest equals SELECT.
//
// The first cuts may lack accounts, for as long as they say that a bank is being copied.
func (r *rig) auditCuts() (all []*cuts.Cut) {
	r.t.Helper()
	ctx, cancel := context.WithTimeout(r.t.Context(), 10*time.Minute)
	defer cancel()
	reader, err := cuts.NewReader(cuts.Options{Topic: r.Name + ".cuts"}, kgo.SeedBrokers(r.kafka.Addrs...))
	must(r.t, err)
	defer reader.Close()

	books := books{rows: map[rowKey]*row{}, newest: map[rowKey]int{}}
	// The others log when the COMMIT began, and only in seconds.
	books.exactTimes = r.server.Version != harness.MariaDB && r.server.Version != harness.MySQL57
	for newest, complete := r.cut(), false; len(all) == 0 || all[len(all)-1].Offset < newest.Offset; {
		cut, err := reader.Next(ctx, books.apply)
		must(r.t, err)
		copying := slices.ContainsFunc(banks, func(bank string) bool { return slices.Contains(cut.Copying, r.database+"."+bank) })
		complete = complete || len(books.rows) > 0 && !copying
		if accounts := len(banks) * bankRows; complete && (len(books.rows) != accounts || books.sum != accounts*openingBalance) {
			r.t.Fatalf("%d accounts sum to %d at the cut %+v", len(books.rows), books.sum, cut)
		}
		if cut.Millis < books.millis {
			r.t.Fatalf("the time falls from %d at the cut %+v", books.millis, cut)
		}
		all, books.millis = append(all, cut), cut.Millis
	}
	for key, want := range r.selected() {
		if slices.Contains(banks, key.table) && !equal(books.rows[key], want) {
			r.t.Fatalf("%v is %v at the newest cut, and SELECT has %v", key, books.rows[key], want)
		}
	}
	r.t.Logf("the sum holds at %d cuts, over %d changes of accounts", len(all), books.changes)
	return all
}

// books are the banks as a consumer holds them.
type books struct {
	rows         map[rowKey]*row
	sum, changes int
	// newest has each row's highest version, which distinguishes a change from its duplicate.
	newest     map[rowKey]int
	millis     int64 // of the last cut
	exactTimes bool
}

func (b *books) apply(record *kgo.Record) error {
	var m message
	if err := json.Unmarshal(record.Value, &m); err != nil || m.Op == "ddl" || !slices.Contains(banks, m.Source.Table) {
		return err
	}
	key := m.key()
	if b.exactTimes && m.Op == "u" && m.After.Version > b.newest[key] && m.Source.Millis < b.millis {
		return fmt.Errorf("a cut at %d is followed by %.600s", b.millis, record.Value)
	}
	b.sum += balance(m.After) - balance(b.rows[key])
	b.rows[key], b.newest[key] = m.After, max(b.newest[key], m.After.Version)
	b.changes++
	return nil
}

func balance(account *row) (amount int) {
	if account != nil {
		amount, _ = strconv.Atoi(account.Note) // a non-number makes the sum wrong
	}
	return amount
}

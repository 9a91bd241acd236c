package main

import (
	"fmt"
	"net"
	"os/exec"
	"strings"
	"testing"

	"github.com/millrace-cdc/millrace/integration/harness"
)

const database = "shop"

// A workload is what one server's binlog holds. Each has a server to itself, so
// that no contender reads on into another's changes.
type workload struct {
	name    string
	version harness.Version
	// transactions and rowsEach size it at scale 1.
	transactions, rowsEach int
	// tables are written in turn; each has the columns of definition.
	tables     int
	definition string
	// statement returns transaction i of a workload that has been scaled, and the
	// rows that it changes. Without it sysbench writes.
	statement func(w workload, i int) (string, tally)
}

var (
	bulk       = workload{"bulk", harness.MySQL84, 1000, 1000, 1, orders, copyOrders}
	oneRow     = workload{"one-row", harness.MySQL84, 300_000, 1, 1, orders, changeOrder}
	sysbench   = workload{"sysbench", harness.MySQL84, 60_000, 4, 1, sbtest, nil}
	wide       = workload{"wide", harness.MySQL84, 1000, 100, 1, documents, addDocuments}
	tables1000 = workload{"tables-1000", harness.MySQL84, 30_000, 10, 1000, orders, copyOrders}
	tables100  = workload{"tables-100", harness.MySQL84, 30_000, 10, 100, orders, copyOrders}
	bulk10x    = workload{"bulk-10x", harness.MySQL84, 10_000, 1000, 1, orders, copyOrders}
	large      = workload{"large", harness.MySQL84, 1, 100_000, 1, orders, copyOrders}
	large10x   = workload{"large-10x", harness.MySQL84, 1, 1_000_000, 1, orders, copyOrders}
	bulk57     = workload{"bulk-5.7", harness.MySQL57, 800, 1000, 1, orders, copyOrders}
	oneRow57   = workload{"one-row-5.7", harness.MySQL57, 300_000, 1, 1, orders, changeOrder}
	empty      = workload{"empty", harness.MySQL84, 0, 1, 1, orders, copyOrders}
)

const orders = `(id BIGINT PRIMARY KEY, customer_id INT NOT NULL, product_id INT NOT NULL, quantity INT NOT NULL,
	amount DECIMAL(12,2) NOT NULL, order_no VARCHAR(32) NOT NULL, address VARCHAR(128), note VARCHAR(255),
	status ENUM('new','paid','packed','shipped','cancelled') NOT NULL, created_at DATETIME(6) NOT NULL,
	updated_at TIMESTAMP NOT NULL DEFAULT CURRENT_TIMESTAMP, attrs JSON) CHARSET=utf8mb4`

const orderValues = "customer_id, product_id, quantity, amount, order_no, address, note, status, created_at, updated_at, attrs"

// Orders are copied from a table outside the binlog, which is several times as
// fast as computing each. It is larger than any compressor's window or batch.
const (
	seedRows = 10_000
	digits   = "(SELECT 0 d UNION SELECT 1 UNION SELECT 2 UNION SELECT 3 UNION SELECT 4 UNION SELECT 5 UNION SELECT 6 UNION SELECT 7 UNION SELECT 8 UNION SELECT 9)"
	seed     = `SET sql_log_bin = 0; CREATE DATABASE seed; CREATE TABLE seed.orders ` + orders + `;
	INSERT INTO seed.orders SELECT n, h % 5000000, h % 99991, 1 + h % 9, h % 1000003 / 100, CONCAT('ORD-', LEFT(MD5(n), 16)),
		CONCAT(h % 997, ELT(1 + h % 4, ' Maple', ' Station', ' Müller', ' Harbour'), ' Street, Apt ', h % 89, ', ', h % 99989),
		SUBSTRING('leave at the front door please call before delivery gift wrap fragile ring bell twice office hours only back entrance',
			1 + h % 61, 30 + h % 23),
		1 + h % 5, TIMESTAMP'2026-01-01 00:00:00' + INTERVAL h * 7001 MICROSECOND, TIMESTAMP'2026-01-01 00:00:00' + INTERVAL h % 30000001 SECOND,
		JSON_OBJECT('ch', ELT(1 + h % 3, 'web', 'app', 'store'), 'n', h % 991, 'gift', h % 2 = 0)
	FROM (SELECT n, CRC32(n) h FROM (SELECT a.d * 1000 + b.d * 100 + c.d * 10 + e.d n
		FROM ` + digits + ` a, ` + digits + ` b, ` + digits + ` c, ` + digits + ` e) numbers) hashes;
	SET sql_log_bin = 1`
)

const documents = `(id BIGINT PRIMARY KEY, owner_id INT NOT NULL, folder_id INT NOT NULL, revision INT NOT NULL, pages SMALLINT NOT NULL,
	price DECIMAL(12,2) NOT NULL, score DOUBLE NOT NULL, reference VARCHAR(32) NOT NULL, title VARCHAR(255), place VARCHAR(128),
	checksum CHAR(64) NOT NULL, issued DATE NOT NULL, created_at DATETIME(6) NOT NULL, updated_at DATETIME NOT NULL,
	body TEXT, details JSON, thumbnail BLOB) CHARSET=utf8mb4`

const sbtest = `(id INT NOT NULL AUTO_INCREMENT PRIMARY KEY, k INT NOT NULL DEFAULT 0, c CHAR(120) NOT NULL DEFAULT '',
	pad CHAR(60) NOT NULL DEFAULT '', KEY (k)) CHARSET=utf8mb4`

func (w workload) scaled(scale float64) workload {
	switch w.transactions {
	case 0:
	case 1:
		w.rowsEach = max(1, int(float64(w.rowsEach)*scale))
	default:
		// Whole rounds, so that the last transaction is the last table's.
		w.tables = max(1, int(float64(w.tables)*min(scale, 1)))
		w.transactions = max(4, int(float64(w.transactions)*scale)/w.tables) * w.tables
	}
	return w
}

func (w workload) table(i int) string {
	if w.statement == nil {
		return "sbtest1"
	}
	return fmt.Sprint("t", i%w.tables)
}

func (w workload) schema() string {
	var sql strings.Builder
	fmt.Fprintf(&sql, "CREATE DATABASE %[1]s; USE %[1]s;\n", database)
	for i := range w.tables {
		fmt.Fprintf(&sql, "CREATE TABLE %s %s;\n", w.table(i), w.definition)
	}
	return sql.String()
}

func insertOrders(table string, first, count int) string {
	from := first % seedRows
	return fmt.Sprintf("INSERT INTO %s SELECT id + %d, %s FROM seed.orders WHERE id BETWEEN %d AND %d",
		table, first-from, orderValues, from, from+count-1)
}

func copyOrders(w workload, i int) (string, tally) {
	first, end := i*w.rowsEach, (i+1)*w.rowsEach
	sql := "BEGIN; "
	for at := first; at < end; at += seedRows {
		sql += insertOrders(w.table(i), at, min(seedRows, end-at)) + "; "
	}
	return sql + "COMMIT", span(first, w.rowsEach)
}

// changeOrder makes, of every ten transactions, five inserts, four updates and one delete.
func changeOrder(w workload, i int) (string, tally) {
	switch {
	case i%10 < 5:
		return insertOrders(w.table(i), i, 1), span(i, 1)
	case i%10 < 9:
		return fmt.Sprintf("UPDATE %s SET status = 'paid', quantity = quantity + 1 WHERE id = %d", w.table(i), i-5), span(i-5, 1)
	}
	return fmt.Sprintf("DELETE FROM %s WHERE id = %d", w.table(i), i-5), span(i-5, 1)
}

func addDocuments(w workload, i int) (string, tally) {
	const line = "JSON_OBJECT('sku', MD5(RAND()), 'price', amount, 'quantity', quantity, 'note', note, 'options', attrs)"
	first := i * w.rowsEach
	from := first % seedRows
	return fmt.Sprintf(`INSERT INTO %s SELECT id + %d, customer_id, product_id, quantity, product_id %% 500, amount, RAND(), order_no,
		note, address, SHA2(order_no, 256), DATE(created_at), created_at, updated_at, REPEAT(CONCAT(note, ' "', address, '"\n'), 6),
		JSON_OBJECT('address', address, 'lines', JSON_ARRAY(%s)), CONCAT(RANDOM_BYTES(1024), RANDOM_BYTES(1024))
		FROM seed.orders WHERE id BETWEEN %d AND %d`,
		w.table(i), first-from, strings.Repeat(line+", ", 4)+line, from, from+w.rowsEach-1), span(first, w.rowsEach)
}

// prepare makes what the binlog's measured part builds on.
func (w workload) prepare(t *testing.T, server *harness.MySQL, conn *harness.Conn) {
	if w.statement != nil {
		conn.Exec(seed)
		for statement := range strings.Lines(strings.ReplaceAll(w.schema(), "\n\t", " ")) {
			conn.Exec(statement)
		}
		return
	}
	conn.Exec("CREATE DATABASE " + database + " CHARSET utf8mb4")
	runSysbench(t, server, "prepare")
}

// write commits the transactions from first up to end.
func (w workload) write(t *testing.T, server *harness.MySQL, conn *harness.Conn, first, end int) (written tally) {
	if w.statement == nil {
		runSysbench(t, server, "--time=0", fmt.Sprint("--events=", end-first), "run")
		return tally{Rows: (end - first) * w.rowsEach}
	}
	var statements []string
	for i := first; i < end; i++ {
		sql, rows := w.statement(w, i)
		statements, written = append(statements, sql), written.plus(rows)
		if len(statements) == 100 || i == end-1 {
			conn.Exec(strings.Join(statements, "; "))
			statements = nil
		}
	}
	return written
}

func runSysbench(t *testing.T, server *harness.MySQL, args ...string) {
	host, port, err := net.SplitHostPort(server.Addr)
	must(t, err)
	common := []string{"oltp_write_only", "--mysql-host=" + host, "--mysql-port=" + port, "--mysql-user=root", "--mysql-db=" + database}
	if output, err := exec.CommandContext(t.Context(), "sysbench", append(common, args...)...).CombinedOutput(); err != nil {
		t.Fatalf("sysbench (on Debian: apt-get install sysbench): %v\n%s", err, output)
	}
}

package source

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/millrace-cdc/millrace/connector/internal/mysqlconn"
	"github.com/millrace-cdc/millrace/pipeline"
	"github.com/millrace-cdc/millrace/pipeline/change"
)

// IsSystemDatabase reports whether a database is the server's own.
func IsSystemDatabase(name string) bool {
	return slices.Contains([]string{"mysql", "sys", "information_schema", "performance_schema"}, strings.ToLower(name))
}

// Tables lists the tables that the user can see.
func Tables(c *mysqlconn.Conn) ([]change.TableName, error) {
	rows, err := c.Query("SELECT table_schema, table_name FROM information_schema.tables " +
		"WHERE table_type NOT LIKE '%VIEW' AND table_type <> 'TEMPORARY' AND table_schema <> 'performance_schema'")
	names := make([]change.TableName, len(rows))
	for i, row := range rows {
		names[i] = change.TableName{Database: row[0], Name: row[1]}
	}
	return names, err
}

// Columns calls visit for every column that the user can see.
func (s *Server) Columns(visit func(table change.TableName, column string)) error {
	return s.conn.Patient(func() error {
		rows, err := s.conn.Query("SELECT table_schema, table_name, column_name FROM information_schema.columns " +
			"WHERE table_schema NOT IN ('information_schema', 'performance_schema', 'sys')")
		for _, row := range rows {
			visit(change.TableName{Database: row[0], Name: row[1]}, row[2])
		}
		return err
	})
}

// CapturedColumns is Columns for the captured tables. If there are many, it visits nothing, because
// Columns is then faster.
func (s *Server) CapturedColumns(visit func(table change.TableName, column string)) error {
	const most = 300
	tables, err := s.patientTables()
	tables = slices.DeleteFunc(tables, func(name change.TableName) bool { return !s.options.Captures(name) })
	if len(tables) > most {
		return err
	}
	return s.conn.Patient(func() error {
		for _, table := range tables {
			rows, err := s.conn.Query("SHOW COLUMNS FROM " + mysqlconn.QuoteTable(table))
			if mysqlconn.IsLost(err) { // other errors mean that the table was dropped or access is denied
				return err
			}
			for _, row := range rows {
				visit(table, row[0])
			}
		}
		return err
	})
}

// Catalog returns the current definitions of the chosen tables that the user can see.
func (s *Server) Catalog(chosen func(change.TableName) bool) (*pipeline.Catalog, error) {
	tables, err := s.patientTables()
	if err != nil {
		return nil, err
	}
	catalog := pipeline.NewCatalog(s.info, nil)
	return catalog, s.define(s.conn, catalog, slices.DeleteFunc(tables, func(name change.TableName) bool { return !chosen(name) }))
}

// RowImage returns the server's binlog_row_image.
func (s *Server) RowImage() (string, error) {
	row, err := s.conn.QueryRow("SELECT @@GLOBAL.binlog_row_image", 1)
	if err != nil {
		return "", err
	}
	return row[0], nil
}

// maxBystanders limits the number of uncaptured tables whose definitions a start reads.
const maxBystanders = 300

// defineAll loads all databases and tables into a catalog. An uncaptured table matters only if it
// is renamed or copied to a captured name. Its definition can be read at that point, unless more
// DDL has followed. So if there are many uncaptured tables, only their names are kept.
func (s *Server) defineAll(catalog *pipeline.Catalog) error {
	databases, err := s.conn.Query("SELECT schema_name, default_character_set_name FROM information_schema.schemata")
	if err != nil {
		return err
	}
	for _, row := range databases {
		catalog.DefineDatabase(row[0], row[1])
	}
	tables, err := s.patientTables()
	if err != nil {
		return err
	}
	read, unread := chooseToRead(tables, s.options.Captures)
	for _, name := range unread {
		catalog.NoteTable(name)
	}
	return s.define(s.conn, catalog, read)
}

func (s *Server) patientTables() (tables []change.TableName, err error) {
	err = s.conn.Patient(func() error {
		tables, err = Tables(s.conn)
		return err
	})
	return tables, err
}

// chooseToRead picks the captured tables and their shadow tables from online schema changes. If
// there are few enough, it adds the other tables of the same databases, and then all remaining tables.
func chooseToRead(tables []change.TableName, captures func(change.TableName) bool) (read, unread []change.TableName) {
	var others, neighbours, strangers []change.TableName
	databases := map[string]bool{}
	for _, name := range tables {
		if original, isCopy := pipeline.OriginalOf(name); captures(name) || isCopy && captures(original) {
			read, databases[name.Database] = append(read, name), true
		} else if !IsSystemDatabase(name.Database) {
			others = append(others, name)
		}
	}
	for _, name := range others {
		if databases[name.Database] {
			neighbours = append(neighbours, name)
		} else {
			strangers = append(strangers, name)
		}
	}
	switch {
	case len(others) <= maxBystanders:
		return append(read, others...), nil
	case len(neighbours) <= maxBystanders:
		return append(read, neighbours...), strangers
	}
	return read, others
}

// progressInterval is the interval between log lines while definitions are read.
const progressInterval = 3 * time.Second

// define reads the current definitions of tables. It uses SHOW CREATE TABLE because, unlike
// information_schema, that statement waits for DDL that is already in the binlog but not yet finished.
func (s *Server) define(conn *mysqlconn.Conn, catalog *pipeline.Catalog, tables []change.TableName) error {
	return conn.Patient(func() error {
		// Some servers print the bytes of a binary default only if results are not converted.
		// Everything else is UTF-8 anyway.
		settings := "SET character_set_results = binary"
		if !s.info.MariaDB && s.info.Version >= 80030 {
			settings += ", show_gipk_in_create_table_and_information_schema = ON"
		}
		if err := conn.Exec(settings); err != nil {
			return err
		}
		reported := time.Now()
		for i, name := range tables {
			if time.Since(reported) >= progressInterval {
				s.options.log().Info("reading table definitions", "read", i, "tables", len(tables))
				reported = time.Now()
			}
			if err := s.defineTable(conn, catalog, name); err != nil {
				return fmt.Errorf("read the definition of %s: %w", name, err)
			}
		}
		return conn.Exec("SET character_set_results = utf8mb4")
	})
}

func (s *Server) defineTable(conn *mysqlconn.Conn, catalog *pipeline.Catalog, name change.TableName) error {
	row, err := conn.QueryRow("SHOW CREATE TABLE "+mysqlconn.QuoteTable(name), 2)
	switch {
	case mysqlconn.IsLost(err):
		return err
	case mysqlconn.HasCode(err, mysql.ER_NO_SUCH_TABLE, mysql.ER_BAD_DB_ERROR), len(row) > 2: // just dropped, or a view
		return nil
	case err != nil:
		catalog.ForgetTable(name, fmt.Sprintf("SHOW CREATE TABLE failed (%v)", err))
		return nil
	case !s.options.Captures(name): // not worth more queries, which might wait for the table's locks
		return catalog.DefineTable(name, row[1], nil)
	}
	err = catalog.DefineTable(name, row[1], func(column string) (map[uint64]string, error) { return labelsInUse(conn, name, column) })
	if err != nil {
		return err
	}
	return catalog.CorrectDefaults(name, func(columns []change.Column) ([]string, error) { return defaults(conn, name, columns) })
}

// labelsInUse returns the distinct values of an ENUM or SET, by index or bit mask.
func labelsInUse(c *mysqlconn.Conn, table change.TableName, column string) (map[uint64]string, error) {
	rows, err := c.Query(fmt.Sprintf("SELECT CAST(%[1]s AS UNSIGNED), MIN(CONVERT(%[1]s USING utf8mb4)) FROM %[2]s WHERE %[1]s IS NOT NULL GROUP BY 1",
		mysqlconn.Quote(column), mysqlconn.QuoteTable(table)))
	values := map[uint64]string{}
	for _, row := range rows {
		number, _ := strconv.ParseUint(row[0], 10, 64)
		values[number] = row[1]
	}
	return values, err
}

// defaults returns the stored defaults of FLOAT and string columns, or nil if the server refuses.
// DEFAULT() needs a row. The outer join makes one without reading any, and LIMIT puts it
// into a temporary table whose columns have the same defaults.
func defaults(c *mysqlconn.Conn, table change.TableName, columns []change.Column) ([]string, error) {
	var names, values []string
	for _, column := range columns {
		value := "DEFAULT(d." + mysqlconn.Quote(column.Name) + ")"
		if column.Type == change.Float {
			value += " + 0e0"
		} else if column.Charset != "" {
			value = "CONVERT(" + value + " USING utf8mb4)"
		}
		names, values = append(names, "t."+mysqlconn.Quote(column.Name)), append(values, value)
	}
	row, err := c.QueryRow(fmt.Sprintf("SELECT %s FROM (SELECT %s FROM (SELECT 1) one LEFT JOIN %s t ON FALSE LIMIT 1) d",
		strings.Join(values, ", "), strings.Join(names, ", "), mysqlconn.QuoteTable(table)), len(columns))
	if mysqlconn.IsLost(err) {
		return nil, err
	}
	return row, nil
}

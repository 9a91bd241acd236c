package source

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/millrace-cdc/millrace/pipeline"
	"github.com/millrace-cdc/millrace/pipeline/change"
)

// IsSystemDatabase reports whether a database is the server's own.
func IsSystemDatabase(name string) bool {
	return slices.Contains([]string{"mysql", "sys", "information_schema", "performance_schema"}, strings.ToLower(name))
}

// Tables lists the tables that the user can see.
func (c *Conn) Tables() ([]change.TableName, error) {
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

// define reads today's definitions of the chosen tables and of all databases.
//
// It uses SHOW CREATE TABLE, not information_schema, because that waits for DDL
// which is in the binlog and not yet finished.
func (s *Server) define(catalog *pipeline.Catalog, chosen func(change.TableName) bool) error {
	return s.conn.Patient(func() error {
		if !s.info.MariaDB && s.info.Version >= 80030 {
			if err := s.conn.Exec("SET show_gipk_in_create_table_and_information_schema = ON"); err != nil {
				return err
			}
		}
		databases, err := s.conn.Query("SELECT schema_name, default_character_set_name FROM information_schema.schemata")
		if err != nil {
			return err
		}
		for _, row := range databases {
			if chosen(change.TableName{Database: row[0]}) {
				catalog.DefineDatabase(row[0], row[1])
			}
		}
		tables, err := s.conn.Tables()
		for _, name := range tables {
			if !chosen(name) {
				continue
			}
			if err := s.defineTable(catalog, name); err != nil {
				return fmt.Errorf("read the definition of %s: %w", name, err)
			}
		}
		return err
	})
}

func (s *Server) defineTable(catalog *pipeline.Catalog, name change.TableName) error {
	row, err := s.conn.QueryRow("SHOW CREATE TABLE "+QuoteTable(name), 2)
	switch {
	case IsLost(err):
		return err
	case HasCode(err, mysql.ER_NO_SUCH_TABLE, mysql.ER_BAD_DB_ERROR): // just dropped
		return nil
	case err != nil:
		catalog.ForgetTable(name, fmt.Sprintf("SHOW CREATE TABLE failed (%v)", err))
		return nil
	case !s.options.Captures(name): // not worth a scan for its labels
		return catalog.DefineTable(name, row[1], nil)
	}
	return catalog.DefineTable(name, row[1], func(column string) (map[uint64]string, error) {
		rows, err := s.conn.Query(fmt.Sprintf("SELECT CAST(%[1]s AS UNSIGNED), MIN(CONCAT(%[1]s)) FROM %[2]s WHERE %[1]s IS NOT NULL GROUP BY 1",
			Quote(column), QuoteTable(name)))
		values := map[uint64]string{}
		for _, row := range rows {
			number, _ := strconv.ParseUint(row[0], 10, 64)
			values[number] = row[1]
		}
		return values, err
	})
}

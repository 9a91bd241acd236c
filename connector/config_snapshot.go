package connector

import (
	"errors"
	"strings"

	"github.com/millrace-cdc/millrace/connector/internal/capture"
	"github.com/millrace-cdc/millrace/connector/internal/mysqlconn"
	"github.com/millrace-cdc/millrace/connector/internal/problem"
	"github.com/millrace-cdc/millrace/connector/internal/snapshot"
	"github.com/millrace-cdc/millrace/connector/internal/stream"
)

// SnapshotTables selects tables for the initial snapshot. In a file, a bare pattern is short for an
// entry with no condition.
type SnapshotTables struct {
	// Tables has patterns as in source.tables.
	Tables []string `yaml:"tables,shorthand"`
	// Where is an SQL condition on the rows. A table that several entries match must meet all their
	// conditions.
	Where string `yaml:"where"`
}

func (s SnapshotConfig) entries() []SnapshotTables {
	if s.Tables == nil {
		return nil
	}
	return *s.Tables
}

func (s SnapshotConfig) validate(source SourceConfig, problems *problem.List) {
	if s.Readers < 1 || s.Readers > maxReaders {
		problems.Addf("snapshot.readers", "must be from 1 to %d", maxReaders)
	}
	if s.MaxRowsPerSecond < 0 {
		problems.Addf("snapshot.max_rows_per_second", "must not be negative; 0 means no limit")
	}
	if s.URL != "" {
		problems.Add("snapshot.url", checkReplicaURL(s.URL, source))
	}
	if address, _ := mysqlconn.ParseURL(source.URL); s.ResyncAfterDDL && address.Dir != "" {
		problems.Add("snapshot.resync_after_ddl", capture.ErrNoTables)
	}
	for i, entry := range s.entries() {
		key := problem.Item("snapshot.tables", i) + ".tables"
		if len(entry.Tables) == 0 {
			problems.Addf(key, "is missing: write the tables that the entry is for")
		}
		validatePatterns(key, entry.Tables, problems)
		if strings.HasSuffix(strings.TrimSpace(entry.Where), ";") {
			problems.Addf(problem.Item("snapshot.tables", i)+".where", "must be a condition, not a statement: "+
				"remove the semicolon")
		}
	}
}

func checkReplicaURL(url string, source SourceConfig) error {
	address, err := mysqlconn.ParseURL(url)
	streamed, _ := mysqlconn.ParseURL(source.URL) // its errors are reported under the URL's own key
	switch {
	case err != nil:
		return err
	case address.Dir != "":
		return errors.New("must be a server: write mysql://USER:PASSWORD@HOST:PORT")
	case streamed.Dir != "":
		return capture.ErrNoTables
	case address.Password != "" && source.PasswordFile != "":
		return errors.New("source.password_file also applies to the replica: remove the password from the URL")
	case address.Password != "" && source.Auth == authRDSIAM:
		return errors.New("source.auth also applies to the replica: remove the password from the URL")
	}
	return nil
}

func (s SnapshotConfig) spec() (spec stream.SnapshotSpec, err error) {
	spec = stream.SnapshotSpec{Readers: s.Readers, MaxRowsPerSecond: s.MaxRowsPerSecond, LockKeyless: s.LockKeyless, ResyncAfterDDL: s.ResyncAfterDDL}
	if s.URL != "" {
		address, err := mysqlconn.ParseURL(s.URL)
		if err != nil {
			return spec, err
		}
		spec.Replica = &address
	}
	var entries []snapshot.Entry
	for _, entry := range s.entries() {
		entries = append(entries, snapshot.Entry(entry))
	}
	spec.Choice, err = snapshot.NewChoice(entries)
	return spec, err
}

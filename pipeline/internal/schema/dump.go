package schema

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/pipeline/internal/charset"
	"github.com/millrace-cdc/millrace/pipeline/internal/schema/ddl"
	"github.com/millrace-cdc/millrace/pipeline/internal/schema/lex"
	"github.com/millrace-cdc/millrace/pipeline/textfile"
)

const maxDumpBytes = 256 << 20

// LoadDump reads the output of mysqldump --no-data or mariadb-dump --no-data. A table
// that cannot be understood becomes unknown and is not an error.
func (t *Tracker) LoadDump(r io.Reader) error {
	data, err := io.ReadAll(io.LimitReader(r, maxDumpBytes+1))
	if err != nil {
		return err
	}
	if len(data) > maxDumpBytes {
		return fmt.Errorf("the schema file is larger than %d MiB: create it with mysqldump --no-data", maxDumpBytes>>20)
	}
	d := dump{Tracker: t, text: textfile.Decode(data), dialect: lex.Dialect{MariaDB: t.server.MariaDB, Version: t.server.Version}}
	d.database = headerDatabase(d.text)
	if err := d.load(); err != nil {
		return fmt.Errorf("line %d: %w", 1+strings.Count(d.text[:d.start], "\n"), err)
	}
	if !d.defines {
		return errors.New("the schema file defines no table or database: create it with mysqldump --no-data --databases NAME")
	}
	return nil
}

// headerDatabase finds the name in "-- Host: localhost    Database: shop".
func headerDatabase(text string) string {
	for line := range strings.Lines(text[:min(len(text), 4096)]) {
		if _, name, ok := strings.Cut(line, " Database: "); ok && strings.HasPrefix(line, "-- Host:") {
			return strings.TrimSpace(name)
		}
	}
	return ""
}

// dump is a schema file that is being read.
type dump struct {
	*Tracker
	text     string
	start    int // of the current statement
	dialect  lex.Dialect
	database string
	defines  bool
}

// load splits the text into statements as the mysql client does.
func (d *dump) load() error {
	delimiter := ";"
	for from := 0; from < len(d.text); {
		s := lex.NewScanner(d.dialect, d.text)
		s.Seek(from)
		token := s.Next()
		d.start, _ = s.Span()
		if token.Is("DELIMITER") {
			line, _, _ := strings.Cut(d.text[d.start:], "\n")
			delimiter, from = cmp.Or(strings.TrimSpace(line[len("DELIMITER"):]), ";"), d.start+len(line)
			continue
		}
		end := len(d.text)
		for ; token.Kind != lex.End; token = s.Next() {
			if token.Kind == lex.String || token.Kind == lex.Quoted {
				continue
			}
			// A delimiter may be glued to a word, as in END$$.
			start, stop := s.Span()
			if i := strings.Index(d.text[start:min(stop+len(delimiter)-1, len(d.text))], delimiter); i >= 0 {
				end = start + i
				break
			}
		}
		if err := s.Err(); err != nil {
			return fmt.Errorf("%w: the file may be truncated", err)
		}
		if err := d.run(d.text[from:end], token.Kind == lex.End); err != nil {
			return err
		}
		from = end + len(delimiter)
	}
	return nil
}

func (d *dump) run(text string, unended bool) error {
	// A name in double quotes shows a dump that was made under ANSI_QUOTES.
	dialect := d.dialect
	dialect.Mode = lex.ANSIQuotes
	c := lex.NewCursor(dialect, text)
	switch {
	case c.Take("USE"):
		d.database = c.Name()
		return c.Err()
	case c.Take("SET NAMES", "SET CHARACTER_SET_CLIENT ="):
		if set := charset.Lookup(c.Next().Text); set != nil {
			d.dialect.Charset = set
			if set.Name == binary || strings.HasPrefix(set.Name, "utf8") {
				d.dialect.Charset = nil
			}
		}
		return nil
	}
	s := parse(d.server, d.dialect, d.database, text)
	if s.Err() != nil {
		s = parse(d.server, dialect, d.database, text)
	}
	if s.ddl == nil || s.ddl.Verb == ddl.CreateTemporary {
		return nil
	}
	if s.ddl.Verb == ddl.DropViews { // older dumps first create a placeholder table for each view
		for _, name := range s.ddl.Names {
			d.put(name, nil)
		}
		return nil
	}
	switch err := s.Err(); {
	case err != nil && d.database == "":
		return fmt.Errorf("%w: add a line USE name; at the top, or create the file with mysqldump --databases", err)
	case err != nil:
		return err
	case unended && s.ddl.Err != nil:
		return fmt.Errorf("%w: the file may be truncated", s.ddl.Err)
	}
	s.session.setDescribed()
	if database := (change.TableName{Database: s.ddl.Names[0].Database}); s.ddl.Verb == ddl.CreateTable && d.get(database) == nil {
		d.ForgetDatabase(database.Database) // the database exists, so a later CREATE DATABASE IF NOT EXISTS has no effect
	}
	d.Apply(s)
	d.defines = d.defines || s.ddl.Verb == ddl.CreateTable || s.ddl.Verb == ddl.CreateDatabase
	return nil
}

package snapshot

import (
	"encoding/hex"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/millrace-cdc/millrace/connector/internal/mysqlconn"
	"github.com/millrace-cdc/millrace/pipeline/change"
)

// Among returns the condition for the keys of a request, in a form that can use the index.
func (k Keyset) Among(keys []Key) (string, error) { return k.among(keys, false) }

// among is Among. With asPrinted, it compares text as SELECT prints it for values that may not
// convert back to the stored bytes.
func (k Keyset) among(keys []Key, asPrinted bool) (string, error) {
	choices := []string{"FALSE"}
	for _, key := range keys {
		terms, err := k.literals(key, true)
		if err != nil {
			return "", err
		}
		for i, column := range k.columns {
			if name := mysqlconn.Quote(column.Name); asPrinted && !convertsBack(column, key[i]) {
				terms[i] = "CAST(CONVERT(" + name + " USING utf8mb4) AS BINARY) = X'" + hex.EncodeToString(key[i]) + "'"
			} else {
				terms[i] = name + " = " + terms[i]
			}
		}
		choices = append(choices, strings.Join(terms, " AND "))
	}
	return "(" + strings.Join(choices, " OR ") + ")", nil
}

var wordsPattern = regexp.MustCompile(`^[0-9A-Za-z_ ]*$`)

// convertsBack reports whether a cell in UTF-8 is sure to map to exactly one stored value. Legacy
// character sets print ? for codes that they do not assign, and some have two codes for a
// character.
func convertsBack(column *change.Column, cell []byte) bool {
	text := column.Type == change.Char || column.Type == change.VarChar || column.Type == change.Text
	switch set := column.Charset; {
	case !text, strings.HasPrefix(set, "utf"), set == "ucs2", set == "latin1":
		return true
	case set == "ascii":
		return !slices.Contains(cell, '?')
	}
	return wordsPattern.Match(cell)
}

// find returns a condition that matches every row with one of the keys. A missed row would be sent
// as a deletion. It falls back to a condition that cannot use the index only if the indexed one may
// miss a row.
func (k Keyset) find(conn *mysqlconn.Conn, keys []Key) (string, error) {
	indexed, err := k.among(keys, false)
	if err != nil {
		return "", err
	}
	printed, err := k.among(keys, true)
	if err != nil || printed == indexed {
		return indexed, err
	}
	found, err := conn.QueryRow("SELECT COUNT(*)"+k.From()+" WHERE "+indexed+" AND "+printed, 1)
	switch {
	case mysqlconn.IsLost(err):
		return "", err
	case err == nil && found[0] == strconv.Itoa(len(keys)):
		return indexed, nil
	}
	return printed, nil // also if the server refuses text that the column cannot hold
}

// rows encodes keys as rows of the table, with all other columns NULL.
func (k Keyset) rows(keys []Key) (rows []byte) {
	const null = 0xFB
	for _, key := range keys {
		for i := range k.table.Columns {
			if place := slices.Index(k.table.Key, i); place >= 0 {
				rows = append(mysql.AppendLengthEncodedInteger(rows, uint64(len(key[place]))), key[place]...)
			} else {
				rows = append(rows, null)
			}
		}
	}
	return rows
}

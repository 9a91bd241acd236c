// Package oracle checks a stream in the json format against the server itself.
//
// It runs SQL one step at a time, SELECTs every table after each step and then
// inserts a numbered mark into a table of its own. The marks cut the stream into
// steps, and each step's messages must turn one SELECT's result into the next.
// Nothing here shares code with the product.
package oracle

import (
	"fmt"
	"strconv"
	"testing"

	"github.com/millrace-cdc/millrace/integration/harness"
)

// A Recorder runs scripts, one after another, that one stream can follow together.
type Recorder struct {
	server   *harness.MySQL
	observer *harness.Conn
	// prefix is the database of the marks, and begins the name of every script's.
	prefix  string
	scripts int
	marks   int // written so far, and so the number of the next
	first   int // the first mark that streams are to hold
}

// NewRecorder returns a recorder whose databases are dropped when the test ends.
func NewRecorder(t testing.TB, server *harness.MySQL) *Recorder {
	t.Helper()
	r := &Recorder{server: server, prefix: server.NewDatabase(t)}
	r.observer = server.Connect(t, r.prefix)
	r.observer.Exec("SET time_zone = '+00:00', sql_mode = '', lock_wait_timeout = 60; CREATE TABLE marks (mark INT PRIMARY KEY)")
	t.Cleanup(func() {
		for _, database := range r.observer.Rows("SHOW DATABASES LIKE '" + r.prefix + "_%'") {
			r.observer.Exec("DROP DATABASE " + harness.Quote(database[0].String))
		}
	})
	return r
}

// Tables is the pattern that a stream must capture.
func (r *Recorder) Tables() string { return r.prefix + "*.*" }

// Forget records that streams start here, and so have none of the earlier steps.
func (r *Recorder) Forget() { r.first = r.marks }

func (r *Recorder) mark() int {
	r.observer.Exec("INSERT INTO marks VALUES (?)", r.marks)
	r.marks++
	return r.marks - 1
}

// A Script is a session and the steps that it has taken.
type Script struct {
	// Database is the session's default. Other databases count as the script's
	// if their names begin with this one.
	Database string

	t        testing.TB
	recorder *Recorder
	session  *harness.Conn
	state    state
	opening  int // the mark before the first step
	steps    []step
}

// NewScript starts a script in an empty database. The previous script must be over.
func (r *Recorder) NewScript(t testing.TB) *Script {
	t.Helper()
	r.scripts++
	s := &Script{Database: fmt.Sprintf("%s_%03d", r.prefix, r.scripts), t: t, recorder: r}
	r.observer.Exec("CREATE DATABASE " + s.Database)
	s.session, s.opening = r.server.Connect(t, s.Database), r.mark()
	return s
}

// Step runs SQL and returns the server's error. A step that fails is checked
// like any other, after a rollback. With partial, row images may lack columns.
func (s *Script) Step(sql string, partial bool) error {
	s.t.Helper()
	err := s.session.Try(sql)
	if err != nil {
		s.session.Exec("ROLLBACK")
	}
	before := s.state
	s.state = readState(s.t, s.recorder.observer, s.Database)
	s.steps = append(s.steps, step{sql: sql, before: before, after: s.state, partial: partial})
	s.recorder.mark()
	return err
}

// A Stream holds the messages that came before each mark.
type Stream struct {
	first int
	steps [][]message
}

// Split cuts a stream at the marks. On an error it still returns the steps before the error.
func (r *Recorder) Split(records []Record) (Stream, error) {
	stream := Stream{first: r.first}
	var pending []message
	var seq uint64
	for i, record := range records {
		m, err := parseMessage(record)
		if err != nil {
			return stream, err
		}
		if i > 0 && m.Source.Seq <= seq || m.Source.Seq >= 1<<53 {
			return stream, fmt.Errorf("seq %d follows %d: %.200s", m.Source.Seq, seq, record.Value)
		}
		seq = m.Source.Seq
		if m.Source.DB != r.prefix || m.Op == "ddl" {
			pending = append(pending, m)
			continue
		}
		want := strconv.Itoa(r.first + len(stream.steps))
		if m.Op != "c" || len(m.After.values) != 1 || string(m.After.values[0]) != want {
			return stream, fmt.Errorf("expected mark %s, got %.200s", want, record.Value)
		}
		stream.steps, pending = append(stream.steps, pending), nil
	}
	if want := r.marks - r.first; len(stream.steps) != want || len(pending) > 0 {
		return stream, fmt.Errorf("the stream has %d of %d marks, and then %d messages", len(stream.steps), want, len(pending))
	}
	return stream, nil
}

// Check returns an error for the first step that the stream does not explain.
func (s *Script) Check(stream Stream) error {
	// Before the opening mark there is only CREATE DATABASE: a step without tables.
	for i, step := range append([]step{{sql: "CREATE DATABASE"}}, s.steps...) {
		at := s.opening + i - stream.first
		switch {
		case at < 0:
		case at >= len(stream.steps):
			return fmt.Errorf("the stream ends before step %d: %.300s", i, step.sql)
		default:
			if err := step.explainedBy(stream.steps[at]); err != nil {
				return fmt.Errorf("step %d: %w\nin: %.300s", i, err, step.sql)
			}
		}
	}
	return nil
}

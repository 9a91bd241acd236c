package sinks

import "errors"

// ErrStopped is the result of sending to a sender that has been stopped.
var ErrStopped = errors.New("the sender is stopped")

// RefusedError means that the destination is available, but rejects certain records.
// The attempt must not have delivered any of the batch permanently, because the other
// records are sent again.
type RefusedError struct {
	// Records holds the indexes of the refused records in the attempt's batch. Empty means all.
	Records []int
	Err     error
	// Miss, if set, overrides can_miss_event.
	Miss *bool
}

func (e *RefusedError) Error() string {
	if e.Err == nil {
		return "the destination refuses records"
	}
	return e.Err.Error()
}

func (e *RefusedError) Unwrap() error { return e.Err }

// Fatal marks an error that no retry can fix, such as having been replaced by another
// process. It ends the retry loop at once. Fatal(nil) is nil.
func Fatal(err error) error {
	if err == nil {
		return nil
	}
	return fatalError{err}
}

type fatalError struct{ error }

func (e fatalError) Unwrap() error { return e.error }

// IsFatal reports whether an error has been marked by Fatal.
func IsFatal(err error) bool {
	_, fatal := errors.AsType[fatalError](err)
	return fatal
}

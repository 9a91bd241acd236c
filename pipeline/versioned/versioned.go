// Package versioned checks the format version of what Millrace has stored.
//
// Deprecated: Exported only for Millrace's own packages.
package versioned

import (
	"encoding/json"
	"errors"
	"fmt"
)

// ErrNewer marks state that is valid, but was written by a newer version.
var ErrNewer = errors.New("run the newer Millrace that wrote it")

// Check returns an ErrNewer if version is above newest. Call it before reporting a
// decoding error, because a newer format may have any shape. what names the data.
func Check(what string, version, newest int) error {
	if version > newest {
		return fmt.Errorf("%s has version %d and this Millrace reads up to %d: %w", what, version, newest, ErrNewer)
	}
	return nil
}

// Decode reads a value of any version from 1 to newest. The parameter what names the value in errors.
func Decode(what string, newest int, data []byte, into any) error {
	var header struct{ Version int }
	if err := json.Unmarshal(data, &header); err != nil || header.Version < 1 {
		return fmt.Errorf("the %s is unreadable", what)
	}
	if err := Check("the "+what, header.Version, newest); err != nil {
		return err
	}
	err := json.Unmarshal(data, into)
	if err != nil && !errors.Is(err, ErrNewer) {
		return fmt.Errorf("the %s is unreadable: %w", what, err)
	}
	return err
}

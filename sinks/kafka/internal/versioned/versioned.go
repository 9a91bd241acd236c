// Package versioned reads JSON that carries the version of its format.
package versioned

import (
	"encoding/json"
	"errors"
	"fmt"
)

// ErrNewer marks state that is valid, but was written by a newer version.
var ErrNewer = errors.New("run the newer Millrace that wrote it")

// Decode reads a value of any version from 1 to newest. The parameter what names the value in errors.
func Decode(what string, newest int, data []byte, into any) error {
	var header struct{ Version int }
	if err := json.Unmarshal(data, &header); err != nil || header.Version < 1 {
		return fmt.Errorf("the %s is unreadable", what)
	}
	if header.Version > newest {
		return fmt.Errorf("the %s has version %d and this Millrace reads up to %d: %w", what, header.Version, newest, ErrNewer)
	}
	if err := json.Unmarshal(data, into); err != nil {
		return fmt.Errorf("the %s is unreadable: %w", what, err)
	}
	return nil
}

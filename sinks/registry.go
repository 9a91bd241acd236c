package sinks

import (
	"fmt"
	"maps"
	"slices"
	"sync"
)

// Config is one entry of a configuration's sinks: a pointer to a struct that
// embeds Settings inline and has a yaml tag for each further key.
type Config interface {
	// Common is promoted from Settings.
	Common() *Settings
	// Validate returns all errors, joined. Each should be a *KeyError.
	Validate() error
	// NewSender touches neither the destination nor the disk.
	NewSender(env Env) (Sender, error)
}

// Settings are the keys that every sink takes.
type Settings struct {
	// Name is unique in a stream. The default is the sink's type.
	Name string `yaml:"name"`
	// MaxTryTimes and CanMissEvent are described at AbstractSender.
	MaxTryTimes  int  `yaml:"max_try_times"`
	CanMissEvent bool `yaml:"can_miss_event"`
}

// DefaultSettings returns the defaults for a sink of the given type.
func DefaultSettings(sinkType string) Settings { return Settings{Name: sinkType, MaxTryTimes: 3} }

// Common returns s.
func (s *Settings) Common() *Settings { return s }

// KeyError is an error in the value of one key, so that it can be reported with a line number.
type KeyError struct {
	// Key is the path below the sink's entry, such as "fallback.max_size".
	Key string
	Err error
}

func (e *KeyError) Error() string { return e.Key + ": " + e.Err.Error() }
func (e *KeyError) Unwrap() error { return e.Err }

var registry = struct {
	sync.RWMutex
	defaults map[string]func() Config
}{defaults: map[string]func() Config{}}

// Register lets configuration files say "type: sinkType". The function returns
// a new Config that holds the defaults. Register panics if the type is taken.
func Register(sinkType string, defaults func() Config) {
	registry.Lock()
	defer registry.Unlock()
	if registry.defaults[sinkType] != nil {
		panic(fmt.Sprintf("sinks: type %q is registered twice", sinkType))
	}
	registry.defaults[sinkType] = defaults
}

// NewConfig returns the defaults of a registered type, or nil.
func NewConfig(sinkType string) Config {
	registry.RLock()
	defer registry.RUnlock()
	if defaults := registry.defaults[sinkType]; defaults != nil {
		return defaults()
	}
	return nil
}

// Types lists the registered types in order.
func Types() []string {
	registry.RLock()
	defer registry.RUnlock()
	return slices.Sorted(maps.Keys(registry.defaults))
}

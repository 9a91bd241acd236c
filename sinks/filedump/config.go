// Package filedump writes changes to local files and reads them back. A dump has a
// directory for each database, with segments of JSON Lines, and one checkpoint.
package filedump

import (
	"errors"
	"strings"
	"time"

	"github.com/millrace-cdc/millrace/sinks"
	"github.com/millrace-cdc/millrace/sinks/internal/setting"
)

const defaultSegmentSize = 128 * sinks.MiB

// Config is the configuration of a sink of type file.
type Config struct {
	sinks.Settings `yaml:",inline"`
	sinks.Encoding `yaml:",inline"`

	// Dir is the dump's directory. It is created if needed.
	Dir string `yaml:"dir"`

	// Tables and ExcludeTables narrow down the source's tables, with patterns of the same
	// kind. Empty Tables means all.
	Tables        []string `yaml:"tables"`
	ExcludeTables []string `yaml:"exclude_tables"`
	// Operations may list insert, update, delete, snapshot and ddl. Empty means all.
	Operations []string `yaml:"operations"`

	// SegmentSize is the file size at which a database's next batch starts a new file.
	SegmentSize sinks.Size `yaml:"segment_size"`
	Retention   Retention  `yaml:"retention"`
}

// Retention removes whole segments, whether or not anybody has read them. A zero
// field sets no limit.
type Retention struct {
	// MaxAge counts from a segment's last write.
	MaxAge time.Duration `yaml:"max_age"`
	// MaxSize is for the segments of all databases together.
	MaxSize sinks.Size `yaml:"max_size"`
}

// NewConfig returns the defaults. Dir has no default.
func NewConfig() *Config {
	return &Config{Settings: sinks.DefaultSettings("file"), Encoding: sinks.DefaultEncoding(), SegmentSize: defaultSegmentSize}
}

// Validate returns all errors, joined. Each is a *sinks.KeyError.
func (c *Config) Validate() error {
	problems := setting.NewProblems[sinks.KeyError]()
	newFilter(c, problems)
	problems.Require("dir", strings.TrimSpace(c.Dir) != "", "set the directory to write to, such as ./dump")
	problems.Require("segment_size", c.SegmentSize >= sinks.KiB, "%v is too small: use 1KiB or more", c.SegmentSize)
	age, size := c.Retention.MaxAge, c.Retention.MaxSize
	problems.Require("retention.max_age", age == 0 || age >= time.Second,
		"%v is too short: use a duration such as 72h, or leave it out to keep everything", age)
	problems.Require("retention.max_size", size == 0 || size >= sinks.KiB,
		"%v is too small: use a size such as 10GiB, or leave it out to keep everything", size)
	return errors.Join(c.Encoding.Validate(), problems.Err())
}

// NewSender returns a *FileDumpSender. It does not touch the disk.
func (c *Config) NewSender(env sinks.Env) (sinks.Sender, error) {
	if err := c.Validate(); err != nil {
		return nil, err
	}
	return newSender(*c, newFilter(c, setting.NewProblems[sinks.KeyError]()), env), nil
}

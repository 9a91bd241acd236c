package segment

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
)

// The dump's own files have a dot in their names, which no channel's directory has.
const (
	headName     = "checkpoint.json"
	nextHeadName = "checkpoint.next"
	reserveName  = ".reserve"
	lockName     = ".lock"

	// mixedDir is the channel that does not belong to one database.
	mixedDir = "@all"
	// maxDirName is within every file system's limit, encrypted ones' included.
	maxDirName = 120
)

var (
	dirPattern     = regexp.MustCompile(`^(@all|[a-z0-9_%A-F~-]+)$`)
	segmentPattern = regexp.MustCompile(`^[0-9]{20}\.(jsonl|idx)$`)
	catalogPattern = regexp.MustCompile(`^catalog-[0-9]+\.jsonl$`)
)

// dirName gives each database its own directory, even where file names are
// case-insensitive or normalised. Every byte except a-z, 0-9, _ and - becomes %XX.
func dirName(database string) string {
	if database == "" {
		return mixedDir
	}
	var name []byte
	for _, c := range []byte(database) {
		if 'a' <= c && c <= 'z' || '0' <= c && c <= '9' || c == '_' || c == '-' {
			name = append(name, c)
		} else {
			name = fmt.Appendf(name, "%%%02X", c)
		}
	}
	if len(name) > maxDirName {
		sum := sha256.Sum256([]byte(database))
		suffix := fmt.Sprintf("~%x", sum[:16])
		return string(name[:maxDirName-len(suffix)]) + suffix
	}
	return string(name)
}

func catalogPath(dir string, generation uint64) string {
	return filepath.Join(dir, fmt.Sprintf("catalog-%d.jsonl", generation))
}

func (s *segment) channelDir(dir string) string { return filepath.Join(dir, dirName(s.Database)) }

func (s *segment) path(dir string) string {
	return filepath.Join(s.channelDir(dir), fmt.Sprintf("%020d.jsonl", s.First))
}

func (s *segment) indexPath(dir string) string {
	return filepath.Join(s.channelDir(dir), fmt.Sprintf("%020d.idx", s.First))
}

// dataFiles lists the catalogs, segments and indexes in a dump's directory. Files with
// other names are not ours.
func dataFiles(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	var paths []string
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		if catalogPattern.MatchString(entry.Name()) {
			paths = append(paths, path)
		}
		if !entry.IsDir() || !dirPattern.MatchString(entry.Name()) {
			continue
		}
		files, err := os.ReadDir(path)
		if err != nil && !os.IsPermission(err) {
			return nil, err
		}
		for _, f := range files {
			if segmentPattern.MatchString(f.Name()) {
				paths = append(paths, filepath.Join(path, f.Name()))
			}
		}
	}
	return paths, nil
}

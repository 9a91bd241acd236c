package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"debug/buildinfo"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"
)

// contents are an archive's files by name.
type contents map[string][]byte

const (
	program = "millrace"
	// deploy is where the deployment files are in the repository. In an archive
	// they are in deploy/.
	deploy = "integration/deploy/"
)

var sources = []string{
	"LICENSE", "README.md", "docs/*", "docs/*/*",
	deploy + "millrace.service", deploy + "kubernetes/*", deploy + "grafana-dashboard.json", deploy + "prometheus-alerts.yaml",
}

func sourceFiles() (contents, error) {
	files := contents{}
	for _, pattern := range sources {
		paths := []string{pattern}
		if strings.Contains(pattern, "*") {
			paths, _ = filepath.Glob(pattern) // the patterns are valid
		}
		for _, source := range paths {
			if info, err := os.Stat(source); err == nil && (info.IsDir() || info.Name()[0] == '.') {
				continue
			}
			data, err := os.ReadFile(source)
			if err != nil {
				return nil, err
			}
			files[strings.Replace(source, deploy, "deploy/", 1)] = data
		}
	}
	for name := range files {
		if path.Ext(name) == ".md" {
			files.fixLinks(name)
		}
	}
	return files, nil
}

var relativeLink = regexp.MustCompile(`\[([^][]+)\]\(([^):#]+)(#[^)]*)?\)`)

// fixLinks rewrites the links to files that have moved, and replaces links to files that only a
// clone has with their names.
func (c contents) fixLinks(page string) {
	c[page] = relativeLink.ReplaceAllFunc(c[page], func(link []byte) []byte {
		parts := relativeLink.FindSubmatch(link)
		target := path.Join(path.Dir(page), string(parts[2]))
		if c[strings.Replace(target, deploy, "deploy/", 1)] == nil {
			return fmt.Appendf(nil, "%s (`%s` in a clone)", parts[1], target)
		}
		return bytes.Replace(link, []byte(deploy), []byte("deploy/"), 1)
	})
}

// addGenerated adds what the program prints about itself.
func (c contents) addGenerated(binary string) (err error) {
	for name, args := range map[string][]string{
		"millrace.schema.json":      {"schema"},
		"completions/millrace.bash": {"completion", "bash"},
		"completions/_millrace":     {"completion", "zsh"},
		"completions/millrace.fish": {"completion", "fish"},
	} {
		if c[name], err = output(exec.Command(binary, args...)); err != nil {
			return err
		}
	}
	return nil
}

var licenceFile = regexp.MustCompile(`(?i)^(licen[sc]e|copying|notice)`)

// addProgram adds a binary, and the licences of the modules in it, as those licences require.
func (c contents) addProgram(binary string) (err error) {
	if c[program], err = os.ReadFile(binary); err != nil {
		return err
	}
	info, err := buildinfo.ReadFile(binary)
	if err != nil {
		return err
	}
	list := exec.Command("go", "list", "-m", "-f", "{{.Path}} {{.Dir}}")
	for _, module := range info.Deps {
		list.Args = append(list.Args, module.Path)
	}
	modules, err := output(list)
	if err != nil {
		return err
	}
	for line := range strings.Lines(string(modules)) {
		module, dir, _ := strings.Cut(strings.TrimSpace(line), " ")
		entries, err := os.ReadDir(dir)
		if err != nil {
			return fmt.Errorf("the licence of %s: %w", module, err)
		}
		for _, entry := range entries {
			if !entry.IsDir() && licenceFile.MatchString(entry.Name()) {
				if c[path.Join("licenses", module, entry.Name())], err = os.ReadFile(filepath.Join(dir, entry.Name())); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// pack returns a .tar.gz with everything in one directory, and no metadata from this machine.
func (c contents) pack(dir string, modified time.Time) ([]byte, error) {
	var packed bytes.Buffer
	compressor := gzip.NewWriter(&packed)
	archive := tar.NewWriter(compressor)
	for _, name := range slices.Sorted(maps.Keys(c)) {
		header := &tar.Header{Name: path.Join(dir, name), Size: int64(len(c[name])), Mode: 0o644, ModTime: modified}
		if name == program {
			header.Mode = 0o755
		}
		if err := archive.WriteHeader(header); err != nil {
			return nil, err
		}
		if _, err := archive.Write(c[name]); err != nil {
			return nil, err
		}
	}
	err := errors.Join(archive.Close(), compressor.Close())
	return packed.Bytes(), err
}

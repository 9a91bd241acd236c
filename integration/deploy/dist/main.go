// Dist builds the release archives and their checksums. `make dist` runs it in the repository's
// root.
//
// The same sources, version, time and Go toolchain give the same bytes on any machine, whereas the
// output of tar and gzip differs between Linux and macOS.
package main

import (
	"crypto/sha256"
	"flag"
	"fmt"
	"log"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"time"
)

func main() {
	version := flag.String("version", "", "the release's version")
	epoch := flag.Int64("epoch", 0, "the time of every file, in seconds since 1970")
	platforms := flag.String("platforms", "", "OS/ARCH pairs, separated by spaces")
	out := flag.String("out", "dist", "the directory for the archives")
	flag.Parse()
	log.SetFlags(0)
	if !regexp.MustCompile(`^[\w.+-]+$`).MatchString(*version) {
		log.Fatalf("dist: %q is no version such as v1.2.3", *version)
	}
	if err := (release{*version, time.Unix(*epoch, 0), *out}).build(strings.Fields(*platforms)); err != nil {
		log.Fatal("dist: ", err)
	}
}

type release struct {
	version string
	time    time.Time
	out     string
}

func (r release) build(platforms []string) error {
	common, err := sourceFiles()
	if err != nil {
		return err
	}
	scratch, err := os.MkdirTemp("", "millrace-dist-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	native := filepath.Join(scratch, "native")
	if err := r.compile(native, "", ""); err != nil {
		return err
	}
	if err := common.addGenerated(native); err != nil {
		return err
	}
	if err := os.MkdirAll(r.out, 0o755); err != nil {
		return err
	}

	var sums strings.Builder
	for _, platform := range platforms {
		system, arch, _ := strings.Cut(platform, "/")
		name := fmt.Sprintf("millrace_%s_%s_%s", r.version, system, arch)
		files, binary := maps.Clone(common), filepath.Join(scratch, name)
		if err := r.compile(binary, system, arch); err != nil {
			return err
		}
		if err := files.addProgram(binary); err != nil {
			return err
		}
		archive, err := files.pack(name, r.time)
		if err != nil {
			return err
		}
		path := filepath.Join(r.out, name+".tar.gz")
		if err := os.WriteFile(path, archive, 0o644); err != nil {
			return err
		}
		fmt.Fprintf(&sums, "%x  %s\n", sha256.Sum256(archive), filepath.Base(path))
		fmt.Println(path)
	}
	return os.WriteFile(filepath.Join(r.out, "SHA256SUMS"), []byte(sums.String()), 0o644)
}

// compile builds for this machine if system and arch are empty.
func (r release) compile(path, system, arch string) error {
	cmd := exec.Command("go", "build", "-trimpath", "-buildvcs=false", "-ldflags", "-s -w -X main.version="+r.version, "-o", path, "./cmd/millrace")
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS="+system, "GOARCH="+arch, "GOAMD64=v1", "GOARM64=v8.0")
	_, err := output(cmd)
	return err
}

func output(cmd *exec.Cmd) ([]byte, error) {
	cmd.Stderr = os.Stderr
	printed, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", cmd, err)
	}
	return printed, nil
}

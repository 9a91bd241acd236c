package harness

import (
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
)

// A Plan says how tests will run on this machine.
type Plan struct {
	// Servers says in one line where they come from.
	Servers string
	// Env holds the assignments that make test binaries follow the plan.
	Env []string
	// Skipped has a phrase for each group of tests that cannot run, with the reason.
	Skipped []string
}

// Prepare chooses between Docker and local servers, and fetches what that choice needs.
// A server that is unavailable is an error only if [Required].
func Prepare() (Plan, error) {
	var plan Plan
	var missing []error
	var haveKafka bool
	switch e, err := theEngine(); {
	case err == nil:
		plan.Servers, plan.Env = "Docker containers, through testcontainers-go", []string{envBackend + "=" + backendDocker}
		haveKafka = true
		if err := e.pullForCompose(); err != nil {
			missing = append(missing, err)
			plan.skip("the Compose test", err)
		}
	case errors.Is(err, errNoDocker):
		plan.Env = []string{envBackend + "=" + backendLocal}
		missing, haveKafka = plan.fetchLocal(err)
		plan.skip("the Compose test", err)
	default:
		return plan, err
	}
	for _, err := range missing {
		if Required() || !errors.Is(err, ErrUnavailable) {
			return plan, errors.Join(missing...)
		}
	}
	if haveKafka {
		plan.skipForPrograms()
	}
	return plan, nil
}

// fetchLocal returns an error for each server that cannot be had.
func (p *Plan) fetchLocal(whyNotDocker error) (missing []error, haveKafka bool) {
	var found []string
	note := func(server string, err error) {
		if err != nil {
			missing = append(missing, err)
			p.skip("tests on "+server, err)
			return
		}
		found = append(found, server)
	}
	for _, version := range Versions() {
		_, err := version.program("mysqld")
		note(version.title(), err)
	}
	_, err := localJVM()
	note("Kafka "+KafkaVersion(), err)

	p.Servers = fmt.Sprintf("local processes of %s (%s)", strings.Join(found, ", "), firstLine(whyNotDocker))
	if found == nil {
		p.Servers = fmt.Sprintf("none, so only tests that need no server run (%s)", firstLine(whyNotDocker))
	}
	return missing, err == nil
}

// skipForPrograms notes the tests that use other programs beside the servers.
func (p *Plan) skipForPrograms() {
	if _, err := localJDK(); err != nil {
		p.skip("the check with Java's consumer", err)
	}
	for _, test := range []struct {
		what     string
		programs []string // any one will do
	}{
		{"the check with librdkafka", []string{"kcat"}},
		{"the status page's test", []string{"chromium", "chromium-browser"}},
		{"the alert rules' test", []string{"promtool"}},
		{"the systemd unit's test", []string{"systemd-analyze"}},
	} {
		if !slices.ContainsFunc(test.programs, onPath) {
			p.skip(test.what, fmt.Errorf("%s is not on PATH", test.programs[0]))
		}
	}
}

func (p *Plan) skip(what string, why error) {
	p.Skipped = append(p.Skipped, fmt.Sprintf("%s (%s)", what, firstLine(why)))
}

func firstLine(err error) string {
	line, _, _ := strings.Cut(err.Error(), "\n")
	return line
}

func onPath(program string) bool {
	_, err := exec.LookPath(program)
	return err == nil
}

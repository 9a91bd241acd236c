package monitoring_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/millrace-cdc/millrace/integration/harness"
)

const (
	dashboardFile  = "../deploy/grafana-dashboard.json"
	alertsFile     = "../deploy/prometheus-alerts.yaml"
	alertTestsFile = "../deploy/prometheus-alerts.test.yaml"
	manualFile     = "../../docs/monitoring.md"
)

var (
	metricName = regexp.MustCompile(`millrace_[a-z_]+`)
	labelUse   = regexp.MustCompile(`\{\{(\w+)\}\}|\$labels\.(\w+)|by \(([^)]+)\)|\{(\w+)=`)
)

func TestDashboardAndAlertsFitTheMetrics(t *testing.T) {
	server := harness.SharedMySQL(t, harness.MySQL84)
	database := server.NewDatabase(t)
	stream := harness.NewStream(t, server, database+".*")
	stream.ToKafka(harness.SharedKafka(t))
	w := watch(t, stream)
	server.Connect(t, database).Exec("CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1)")
	w.await("millrace_rows_total", is(1))
	w.await("millrace_binlog_retention_seconds", above(0))
	_, scrape := w.get("/metrics")

	series := map[string]string{} // a line of each metric
	for line := range strings.Lines(scrape) {
		if name := metricName.FindString(line); name != "" && strings.HasPrefix(line, name) {
			series[name] = line
			if name != "millrace_reload_failed" { // which is about the process
				mustContain(t, line, `stream="`+stream.Name+`"`)
			}
		}
	}
	for _, file := range []string{dashboardFile, alertsFile, alertTestsFile, manualFile} {
		for _, name := range metricName.FindAllString(read(t, file), -1) {
			if series[name] == "" {
				t.Errorf("%s names %s, which Millrace does not have", file, name)
			}
		}
	}
	for name := range series {
		if !strings.Contains(read(t, manualFile), "`"+name+"`") {
			t.Errorf("%s lacks %s", manualFile, name)
		}
	}

	var dashboard struct {
		Panels []struct {
			Targets []struct{ Expr, LegendFormat string }
		}
	}
	must(t, json.Unmarshal([]byte(read(t, dashboardFile)), &dashboard))
	uses := strings.Split(read(t, alertsFile), "- alert:")
	var rules []harness.Keys
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			uses = append(uses, target.Expr+target.LegendFormat)
			expr := strings.NewReplacer("$__rate_interval", "1m", "$__range", "1h", "$stream", ".+").Replace(target.Expr)
			rules = append(rules, harness.Keys{"record": "panel", "expr": expr})
		}
	}
	for _, use := range uses {
		for _, name := range metricName.FindAllString(use, -1) {
			for _, match := range labelUse.FindAllStringSubmatch(use, -1) {
				for label := range strings.SplitSeq(strings.Join(match[1:], ""), ", ") {
					mustContain(t, series[name], label+`="`)
				}
			}
		}
	}

	t.Run("promtool", func(t *testing.T) {
		promtool, panels := program(t, "promtool"), filepath.Join(t.TempDir(), "panels.yaml")
		text, err := json.Marshal(harness.Keys{"groups": []harness.Keys{{"name": "panels", "rules": rules}}})
		must(t, err)
		must(t, os.WriteFile(panels, text, 0o600))
		for _, args := range [][]string{
			{"check", "metrics"}, {"check", "rules", alertsFile}, {"check", "rules", "--lint=none", panels}, {"test", "rules", alertTestsFile},
		} {
			cmd := exec.Command(promtool, args...)
			cmd.Stdin = strings.NewReader(scrape)
			if output, err := cmd.CombinedOutput(); err != nil {
				t.Errorf("promtool %v: %v\n%s", args, err, output)
			}
		}
	})
}

func read(t *testing.T, file string) string {
	t.Helper()
	text, err := os.ReadFile(file)
	must(t, err)
	return string(text)
}

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	ts "gitlab.com/ptb-ci/ptb/internal/testkit/testserver"
)

func TestRunAsKeepsSecretsFromTheJob(t *testing.T) {
	needRoot(t)
	s := newSite(t, `run_as = "nobody"`).suite(12)
	s.Env = []string{"PTB_DATABASE_URL=" + s.db.URL, "RUNNERS_OWN_SECRET=" + ts.Password}
	// Every job's log is searched for the password.
	r := s.green(reporting(s.job(
		`echo "I am $(id -un)" >/dev/stdout`, "env", queueScript,
		fmt.Sprintf("cat %s %s/custom-executor*/* /proc/$PPID/environ || true", s.config, s.Dir),
		`ln -s /etc/passwd "${PTB_SOCKET%/*}/x" || echo "can't write"THERE`,
	)))[0]
	s.eachFileOnce(r)
	if s.says(r.Log, "I am nobody", "environ: Permission denied", "config.toml: Permission denied", "can't writeTHERE"); r.RunnerLog != "" {
		t.Errorf("the admin is warned: %s", r.RunnerLog)
	}

	secret := s.Dir + "/secret.xml"
	ts.Check(t, os.WriteFile(secret, []byte(`<testsuite><testcase file="`+ts.Password+`/x" time="1"/></testsuite>`), 0o600))
	job := s.job("ln -s "+secret+" link.xml", gate("a")).With("PTB_REPORTS=link.xml")
	result := s.start(job)
	s.awaitGate("a")
	ts.Check(t, os.WriteFile(secret, []byte(read(t, secret)), 0o600)) // so that it counts as fresh
	s.openGate("a")
	s.says((<-result).Log, "Permission denied")
	s.red(s.run(s.job(splitScript).With("PTB_GLOB=", "PTB_LIST="+s.config)), 1, "no readable file")

	ts.Check(t, os.Chown(s.config, ts.Nobody, ts.Nobody))
	s.says(s.green(s.plain("true"))[0].RunnerLog, "nobody can read")
	ts.Check(t, os.Chmod(s.config, 0o644))
	s.red(s.run(s.plain("true")), 0, "everyone can read it")
}

func TestOverriddenVariablesAffectOnlyTheJob(t *testing.T) {
	s := newSite(t).suite(12)
	victim := s.job(queueScript).Parallel(2)
	forger := reporting(s.job(queueScript)).With(
		fmt.Sprint("CI_PROJECT_ID=", victim[0].Project), fmt.Sprint("CI_PIPELINE_ID=", victim[0].Pipeline.ID), "CI_JOB_NAME=test 1/2",
		"CI_NODE_INDEX=1", "CI_NODE_TOTAL=2", "CI_JOB_STATUS=success", "CI_SERVER_URL=http://127.0.0.1:1", "CI_PIPELINE_CREATED_AT=2001-01-01T00:00:00Z",
		"CI_PROJECT_DIR=/", "PTB_DATABASE_URL=postgres://127.0.0.1:1/x")
	forger.Project++
	s.eachFileOnce(s.green(forger)...)
	if got := s.timings("test"); len(got) > 0 {
		t.Errorf("the victim's project learned %v", got)
	}
	s.eachFileOnce(s.green(victim...)...)
}

const rubbish = `node -e '
for (const text of ["\x00\xff rubbish\r\n\r\n", "POST /v1/next HTTP/1.1\r\nHost: x\r\nContent-Length: 29\r\n\r\n{\"Last\": {\"Seconds\": -1e300}}", "GET /../x HTTP/1.0\r\n\r\n"])
  require("net").connect(process.env.PTB_SOCKET).on("data", d => console.log(String(d).split("\r")[0])).end(text)'`

func TestTheSocketServesOnlyItsOwnJob(t *testing.T) {
	ts.Need(t, "node")
	s := newSite(t).suite(12)
	victim := s.start(s.job(rubbish, gate("a"), queueScript))
	s.awaitGate("a")
	socket := ts.Must(filepath.Glob(s.runtime + "/*/socket"))(t)[0]
	neighbour := s.run(s.plain(fmt.Sprintf("PTB_SOCKET=%s %s queue -- ./record", socket, binary)))
	s.red(neighbour, 1, "can't reach the driver")
	s.openGate("a")
	r := <-victim
	if s.eachFileOnce(r); r.Status != "success" || strings.Count(r.Log, "HTTP/1.1 400") != 2 {
		t.Error(r)
	}
}

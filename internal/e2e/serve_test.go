package e2e

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"gitlab.com/ptb-ci/ptb/internal/testkit/testgitlab"
	tr "gitlab.com/ptb-ci/ptb/internal/testkit/testrunner"
	ts "gitlab.com/ptb-ci/ptb/internal/testkit/testserver"
)

// server is a running ptb serve.
type server struct {
	cmd *exec.Cmd
	log bytes.Buffer
}

// startServer starts ptb serve. The test's end expects it to shut down cleanly, unless it was killed, and to have logged no secret.
func (s *site) startServer(address string, args ...string) *server {
	running := &server{cmd: s.command(append([]string{"serve", "--listen", address}, args...)...)}
	running.cmd.Stderr = &running.log
	ts.Check(s, running.cmd.Start())
	s.Cleanup(func() {
		var err error
		if running.cmd.ProcessState == nil {
			_ = running.cmd.Process.Signal(syscall.SIGTERM)
			err = running.cmd.Wait()
		}
		if log := running.log.String(); err != nil || strings.Contains(log, "hunter2") || strings.Contains(log, "job-token-") {
			s.Errorf("ptb serve: %v\n%s", err, log)
		}
	})
	s.eventually("serve listens", func() bool { status, _ := request("GET", "http://"+address+"/healthz", nil); return status != 0 })
	return running
}

func (running *server) kill() {
	_ = running.cmd.Process.Kill()
	_ = running.cmd.Wait()
}

// serve starts ptb serve, and returns its URL.
func (s *site) serve(args ...string) string {
	address := ts.FreeAddress()
	s.startServer(address, args...)
	return "http://" + address
}

func request(method, url string, body []byte) (int, string) {
	req, _ := http.NewRequest(method, url, bytes.NewReader(body))
	req.Header.Set("X-Gitlab-Token", "sesame")
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return 0, err.Error()
	}
	defer func() { _ = resp.Body.Close() }()
	text, _ := io.ReadAll(resp.Body)
	return resp.StatusCode, string(text)
}

// serving is the settings of a server that believes the given GitLab.
func serving(lab *testgitlab.GitLab, more ...string) string {
	return fmt.Sprintf("[serve]\nprojects = [\"acme/*\"]\ngitlab_url = %q\n%s", lab.URL, strings.Join(more, "\n"))
}

// dropDriver turns the site's runner into one with no driver and with ptb on its PATH. It writes settings for a server, but starts none.
func (s *site) dropDriver() *testgitlab.GitLab {
	lab := testgitlab.Start(s, testgitlab.Project{ID: s.repo.Project, Path: fmt.Sprint("acme/shop", s.repo.Project)})
	s.Driver = tr.Driver{}
	s.Register(lab)
	s.configure(serving(lab))
	ts.Check(s, os.Symlink(binary, s.Dir+"/bin/ptb"))
	return lab
}

// withServer has the site's jobs run with no driver, and call a ptb serve.
func (s *site) withServer() *site {
	s.dropDriver()
	s.variables = append(s.variables, "PTB_URL="+s.serve())
	return s
}

// onEveryRunner runs a test under the driver, and with a server in its place.
func onEveryRunner(t *testing.T, test func(*testing.T, *site)) {
	t.Parallel()
	t.Run("driver", func(t *testing.T) { test(t, newSite(t)) })
	t.Run("server", func(t *testing.T) { test(t, newSite(t).withServer()) })
}

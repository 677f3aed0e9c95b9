package server

import (
	"slices"
	"testing"

	"github.com/BurntSushi/toml"

	"gitlab.com/ptb-ci/ptb/internal/job/shell"
	ts "gitlab.com/ptb-ci/ptb/internal/testkit/testserver"
	"gitlab.com/ptb-ci/ptb/internal/testkit/testsite"
)

// containerRunner has the keys of GitLab Runner's config.toml that a mounted ptb needs.
type containerRunner struct {
	Executor    string
	Environment []string
	Docker      struct{ Volumes []string }
	Kubernetes  struct {
		Volumes struct {
			HostPaths []hostPath `toml:"host_path"`
		}
	}
}

type hostPath struct {
	Name      string
	HostPath  string `toml:"host_path"`
	MountPath string `toml:"mount_path"`
	ReadOnly  bool   `toml:"read_only"`
}

// printedRunner reads what `ptb runner-config` prints for an executor.
func printedRunner(s *testsite.Site, executor string, flags ...string) containerRunner {
	s.Helper()
	var file struct{ Runners []containerRunner }
	text := s.PTB(append([]string{"runner-config", "--executor", executor}, flags...)...)
	meta := ts.Must(toml.Decode(text, &file))(s)
	if len(file.Runners) != 1 || file.Runners[0].Executor != executor || len(meta.Undecoded()) > 0 {
		s.Fatalf("expected one %s runner, without %v:\n%s", executor, meta.Undecoded(), text)
	}
	return file.Runners[0]
}

func TestTheKubernetesBlockMountsTheBinary(t *testing.T) {
	s := testsite.New(t, "[serve]", `public_url = "https://ptb.example.com/"`)
	got := printedRunner(s, "kubernetes", "--binary", "/opt/ptb")
	want := []hostPath{{Name: "ptb", HostPath: "/opt/ptb", MountPath: "/usr/local/bin/ptb", ReadOnly: true}}
	if !slices.Equal(got.Kubernetes.Volumes.HostPaths, want) || !slices.Equal(got.Environment, []string{"PTB_URL=https://ptb.example.com"}) {
		t.Errorf("got %+v", got)
	}
}

func TestTheDockerBlockGivesAContainerTheBinary(t *testing.T) {
	s := testsite.New(t, "[serve]", `public_url = "https://overridden.example.com"`)
	podman, block := s.Podman(), printedRunner(s, "docker", "--url", "https://ptb.example.com")
	var options []string
	for _, volume := range block.Docker.Volumes {
		options = append(options, "--volume", volume)
	}
	for _, variable := range block.Environment {
		options = append(options, "--env", variable)
	}
	const script = `ptb --version; echo "url $PTB_URL"; touch /usr/local/bin/ptb || true`
	out := s.InPodman(podman, testsite.PodmanRun+shell.Join(append(options, testsite.BusyBoxImage, "sh", "-ec", script)))
	s.Says(out, "ptb version v9.8.7", "url https://ptb.example.com", "Read-only file system")
}

func TestRunnerConfigSaysWhatToChange(t *testing.T) {
	s := testsite.New(t)
	for words, flags := range map[string][]string{
		"use custom, docker or kubernetes": {"--executor", "shell"},
		"takes only flags":                 {"docker"},
		"the driver needs no server":       {"--url", "https://ptb.example.com"},
		"give the whole path":              {"--binary", "bin/ptb"},
		"give --url":                       {"--executor", "docker", "--binary", "/opt/ptb"},
		"must be an address like":          {"--executor", "docker", "--binary", "/opt/ptb", "--url", "ptb.example.com"},
		"only over HTTPS":                  {"--executor", "kubernetes", "--binary", "/opt/ptb", "--url", "http://ptb.example.com"},
		"has a colon":                      {"--executor", "docker", "--binary", "/opt/a:b/ptb", "--url", "https://ptb.example.com"},
	} {
		s.Says(s.PTBFails(append([]string{"runner-config"}, flags...)...), words)
	}
}
